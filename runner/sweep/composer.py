"""Composing conf/ with Hydra. Each file is composed once, however many jobs use it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from runner.config.options import merged
from runner.errors import InputError, suggestion
from runner.paths import CONF
from runner.plugins.registry import WORKLOADS
from runner.sweep.experiment import read_yaml
from runner.sweep.overrides import flattened, nested


class Composer:
    def __init__(self, config_folders: Sequence[Path] = ()) -> None:
        setup_globals()
        search_path = create_config_search_path(f"file://{CONF}")
        plugin_folders = [g.folder for w in WORKLOADS.values() for g in w.groups.values() if g.folder]
        for folder in [*config_folders, *plugin_folders]:
            if not Path(folder).is_dir():
                raise InputError(f"The config folder {folder} does not exist.")
            search_path.append("runner", f"file://{Path(folder).absolute()}", anchor=SearchPathQuery("main"))
        self.loader = ConfigLoaderImpl(search_path)
        self._searchpath_lines: list[str] = []
        self._composed: dict[tuple[str, str], dict[str, Any]] = {}

    def root(self, overrides: list[str]) -> DictConfig:
        """config.yaml with Hydra's own settings and the cluster preset."""
        self._searchpath_lines = [
            line for line in overrides if line.lstrip("+").startswith("hydra.searchpath=")
        ]
        return self._compose("config", overrides)

    def choices(self, group: str) -> list[str]:
        config = self._compose("config", self._searchpath_lines) if self._searchpath_lines else None
        extra = [path.removeprefix("file://") for path in config.hydra.searchpath] if config else []
        found = {file.stem for folder in extra for file in Path(folder, group).glob("*.yaml")}
        return sorted(found.union(self.loader.get_group_options(group)))

    def group(self, group: str, choice: str) -> dict[str, Any]:
        """The values of `group/choice.yaml`, or of the file that `choice` names, by dotted key."""
        if (group, choice) not in self._composed:
            read = self._user_file if is_file_choice(choice) else self._named
            with hydra_errors():
                self._composed[group, choice] = flattened(read(group, choice))
        return self._composed[group, choice]

    def _named(self, group: str, choice: str) -> dict[str, Any]:
        if choice not in (known := self.choices(group)):
            raise InputError(f"There is no {group} {choice!r}. {suggestion(choice, known)}")
        found = self.loader.repository.load_config(f"{group}/{choice}")
        if found and not found.defaults_list and isinstance(found.config, DictConfig):
            return plain(found.config)  # nothing to compose, which takes Hydra a tenth of a second
        content = plain(self._compose(f"{group}/{choice}", self._searchpath_lines))
        return dict(content.get(group) or content)

    def _user_file(self, group: str, choice: str) -> dict[str, Any]:
        content = read_yaml(Path(choice).expanduser())
        inherited: dict[str, Any] = {}
        bases = content.pop("defaults", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if base != "_self_":
                inherited = merged(inherited, self._named(group, str(base)))
        return merged(inherited, content)

    def _compose(self, name: str, overrides: list[str]) -> DictConfig:
        with hydra_errors():
            return self.loader.load_configuration(name, overrides, RunMode.RUN, from_shell=True)


def is_file_choice(choice: str) -> bool:
    return choice.endswith((".yaml", ".yml")) or "/" in choice


def plain(config: DictConfig) -> dict[str, Any]:
    """The config as a dict, without Hydra's own node and with interpolations left for later."""
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    content = OmegaConf.to_container(own, resolve=False)
    assert isinstance(content, dict)
    return {str(key): value for key, value in content.items()}


def interpolated(values: dict[str, Any]) -> dict[str, Any]:
    """Resolve `${key}` and `${oc.env:NAME}` in dotted-key values."""
    pending = [key for key, value in values.items() if "${" in str(value)]
    if not pending:
        return values
    with hydra_errors():
        config = OmegaConf.create(nested(values))
        resolved = {key: OmegaConf.select(config, key, default=values[key]) for key in pending}
        lists = {
            key: OmegaConf.to_object(value) for key, value in resolved.items() if OmegaConf.is_config(value)
        }
    return values | resolved | lists


@contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        text = "\n".join(str(part) for part in (error, error.__cause__) if part and str(part))
        raise InputError(text.split("Config search path")[0].split("    full_key")[0].strip()) from None

"""Composing conf/ with Hydra. Each file is composed once, however many jobs use it.

Hydra takes longer to start than a small job takes to run, so the plain files of conf/ do without it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from runner.config.options import merged
from runner.config.yaml_files import read_yaml, with_sections, with_types
from runner.errors import InputError, suggestion
from runner.paths import CONF
from runner.plugins.registry import WORKLOADS
from runner.sweep.overrides import flattened, nested

if TYPE_CHECKING:
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from omegaconf import DictConfig


class Composer:
    def __init__(self, config_folders: Sequence[Path] = ()) -> None:
        plugin_folders = [g.folder for w in WORKLOADS.values() for g in w.groups.values() if g.folder]
        self._folders = [*config_folders, *plugin_folders]
        for folder in self._folders:
            if not Path(folder).is_dir():
                raise InputError(f"The config folder {folder} does not exist.")
        self._searchpath_lines: list[str] = []
        self._composed: dict[tuple[str, str], dict[str, Any]] = {}

    @cached_property
    def loader(self) -> "ConfigLoaderImpl":
        from hydra._internal.config_loader_impl import ConfigLoaderImpl
        from hydra._internal.utils import create_config_search_path
        from hydra.core.config_search_path import SearchPathQuery

        from runner.sweep.hydra_files import reading_files

        with hydra_errors():
            search_path = create_config_search_path(f"file://{CONF}")
        for folder in self._folders:
            search_path.append("runner", f"file://{Path(folder).absolute()}", anchor=SearchPathQuery("main"))
        with reading_files():
            return ConfigLoaderImpl(search_path)

    def root(self, overrides: list[str]) -> "DictConfig":
        """config.yaml with Hydra's own settings and the cluster preset."""
        self._searchpath_lines = [
            line for line in overrides if line.lstrip("+").startswith("hydra.searchpath=")
        ]
        return self._compose("config", overrides)

    def base(self, overrides: list[str]) -> tuple[dict[str, Any], "DictConfig | None"]:
        """The values of config.yaml, with `root` if anything concerns Hydra's own settings."""
        values, root = _shipped("config"), None
        entries = [entry for entry in values.pop("defaults", []) if entry != "_self_"]
        choices = {key: name for entry in entries if isinstance(entry, dict) for key, name in entry.items()}
        is_plain = choices.keys() == {"workload", "preset", "cluster"} and len(entries) == len(choices)
        own = values.pop("hydra", {}).keys() - {"output_subdir", "job"}
        if overrides or own or not is_plain or choices["preset"] or choices["cluster"]:
            root = self.root(overrides)
            values, choices = plain(root), root.hydra.runtime.choices
        values.pop("workload", None)
        return flattened(values) | {key: choices[key] for key in ("workload", "preset")}, root

    def has(self, group: str, choice: str) -> bool:
        return is_file_choice(choice) or bool(_shipped(f"{group}/{choice}")) or choice in self.choices(group)

    def choices(self, group: str) -> list[str]:
        config = self._compose("config", self._searchpath_lines) if self._searchpath_lines else None
        extra = [path.removeprefix("file://") for path in config.hydra.searchpath] if config else []
        found = {file.stem for folder in extra for file in Path(folder, group).glob("*.yaml")}
        return sorted(found.union(self.loader.repository.get_group_options(group)))

    def group(self, group: str, choice: str) -> dict[str, Any]:
        """The values of `group/choice.yaml`, or of the file that `choice` names, by dotted key."""
        if (group, choice) not in self._composed:
            if is_file_choice(choice):
                content = self._inheriting(group, read_yaml(Path(choice).expanduser()))
            else:
                content = self._named(group, choice)
            self._composed[group, choice] = flattened(content)
        return self._composed[group, choice]

    def _named(self, group: str, choice: str) -> dict[str, Any]:
        if content := _shipped(f"{group}/{choice}"):
            *bases, last = content.get("defaults") or ["_self_"]
            if last == "_self_" and all(isinstance(base, str) and base.isidentifier() for base in bases):
                return self._inheriting(group, content)
        elif choice not in (known := self.choices(group)):
            raise InputError(f"There is no {group} {choice!r}. {suggestion(choice, known)}")
        content = plain(self._compose(f"{group}/{choice}", self._searchpath_lines))
        return dict(content.get(group) or content)

    def _inheriting(self, group: str, content: dict[str, Any]) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        bases = content.pop("defaults", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if base != "_self_":
                inherited = merged(inherited, self._named(group, str(base)))
        return merged(inherited, with_sections(content))

    def _compose(self, name: str, overrides: list[str]) -> "DictConfig":
        from hydra.types import RunMode

        from runner.sweep.hydra_files import reading_files

        loader = self.loader
        with hydra_errors(), reading_files():
            return loader.load_configuration(name, overrides, RunMode.RUN, from_shell=True)


def _shipped(name: str) -> dict[str, Any]:
    """Empty if conf/ has no such file, or if it is one that Hydra must judge."""
    with suppress(ValueError):
        return dict(with_types(read_yaml(CONF / f"{name}.yaml")))
    return {}


def is_file_choice(choice: str) -> bool:
    return choice.endswith((".yaml", ".yml", ".config")) or "/" in choice


def plain(config: "DictConfig") -> dict[str, Any]:
    """The config as a dict, without Hydra's own node and with interpolations left for later."""
    from omegaconf import OmegaConf

    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    content = OmegaConf.to_container(own, resolve=False)
    assert isinstance(content, dict)
    return {str(key): value for key, value in content.items()}


def interpolated(values: dict[str, Any]) -> dict[str, Any]:
    """Resolve `${key}` and `${oc.env:NAME}` in dotted-key values."""
    pending = [key for key, value in values.items() if "${" in str(value)]
    if not pending:
        return values
    from omegaconf import OmegaConf

    with hydra_errors():
        config = OmegaConf.create(nested(values))
        resolved = {key: OmegaConf.select(config, key, default=values[key]) for key in pending}
        lists = {
            key: OmegaConf.to_object(value) for key, value in resolved.items() if OmegaConf.is_config(value)
        }
    return values | resolved | lists


@contextmanager
def hydra_errors() -> Iterator[None]:
    from hydra.core.utils import setup_globals
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    setup_globals()  # resolvers such as ${now:}
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        text = "\n".join(str(part) for part in (error, error.__cause__) if part and str(part))
        raise InputError(text.split("Config search path")[0].split("    full_key")[0].strip()) from None

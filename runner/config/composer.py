"""The one way to load a config: Hydra composes it, once for each choice of groups.

Starting Hydra takes longer than a small job. So where the defaults lists only name files, as those in
conf/ do, they are followed without it. Tests hold the two to the same result.
"""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.config.config_files import GLOBAL, ConfigFile, ConfigFiles, bases, locate, with_paths
from runner.config.interpolation import hydra_errors, interpolated
from runner.config.keys import flattened, nested, section
from runner.config.options import merged
from runner.errors import InputError, suggestion
from runner.paths import CONF

if TYPE_CHECKING:
    from hydra.core.config_loader import ConfigLoader
    from omegaconf import DictConfig

# A name, a path, a list of names or None, by `group`, `+group` or `group@package`.
Choices = Mapping[str, Any]

_EXTRAS = {"hydra/sweeper/optuna": "Install the `optuna` extra, as in: pip install '.[optuna]'"}


@dataclass(frozen=True)
class Composition:
    values: dict[str, Any]  # by dotted key, unresolved, and without Hydra's own
    origins: dict[str, ConfigFile]  # the last file to set each key
    choices: dict[str, Any]
    settings: dict[str, Any]  # the keys under `hydra` that are not left to Hydra
    config: "DictConfig | None"  # None if Hydra was not needed


class _NeedsHydra(Exception):
    pass


class Composer:
    """`open_groups` has, for each group whose choices need not be files, the names that are not."""

    def __init__(
        self,
        open_groups: Mapping[str, Collection[str]],
        folders: Sequence[Path] = (),
        primary: str = "config",
        hydra_lines: Sequence[str] = (),
    ) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"The config folder {folder} does not exist.")
        self.folders = list(dict.fromkeys([*(folder.absolute() for folder in folders), CONF]))
        self.files = ConfigFiles(self.folders, open_groups, primary)
        self.primary = primary
        self._open_groups = open_groups
        self._hydra_lines = list(hydra_lines)
        self._options: dict[str, list[str]] = {}
        self._groups: dict[tuple[str, str], dict[str, Any]] = {}

    def compose(self, choices: Choices, by_hydra: bool = False) -> Composition:
        return self._compose(self.primary, choices, by_hydra)

    def group(self, group: str, choice: str) -> dict[str, Any]:
        """What one choice sets under its group, unresolved."""
        if (group, choice) not in self._groups:
            values = self._compose(None, {group: choice}).values
            self._groups[group, choice] = {key: values[key] for key in values if key.startswith(f"{group}.")}
        return self._groups[group, choice]

    def options(self, group: str) -> list[str]:
        if group not in self._options:
            with self.reading():
                self._options[group] = self._loader.get_group_options(
                    group, config_name=self.primary, overrides=self._searchpath_lines
                )
        return self._options[group]

    def names(self, group: str) -> list[str]:
        """Its `options`, and the choices that are no files."""
        return sorted({*self.options(group), *self._open_groups.get(group, ())})

    def groups(self, parent: str = "") -> list[str]:
        with self.reading():
            return self._loader.list_groups(parent)

    def lines(self, choices: Choices, primary: str | None) -> list[str]:
        """The choices as overrides. The runner's own groups take a `+` or leave it, as Hydra needs."""
        lines = []
        for key, choice in choices.items():
            group = key.lstrip("+")
            if group in self.files.groups:
                key = group if primary and group in self._listed else f"+{group}"
            if choice is not None:
                names = [
                    f"'{self._name(group, one)}'"
                    for one in (choice if isinstance(choice, list) else [choice])
                ]
                lines.append(
                    f"{key}=[{','.join(names)}]" if isinstance(choice, list) else f"{key}={names[0]}"
                )
            elif key == group:
                lines.append(f"~{group}")
        return [*lines, *(self._hydra_lines if primary else self._searchpath_lines)]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Inside this, Hydra reads files as the runner does, and its errors are InputErrors."""
        from hydra.core.plugins import Plugins
        from hydra.errors import MissingConfigException

        from runner.config.hydra_private import reading_with
        from runner.config.sources import sources_over

        Plugins.instance()  # registers the sources that are replaced
        try:
            with hydra_errors(), reading_with(sources_over(self.files)), warnings.catch_warnings():
                warnings.filterwarnings("error", "provider=hydra.searchpath")
                try:
                    yield
                except MissingConfigException as error:
                    group, _, name = str(error.missing_cfg_file).rpartition("/")
                    if error.options is None:
                        raise
                    hint = _EXTRAS.get(f"{group}/{name}") or suggestion(name, error.options)
                    raise InputError(f"There is no {group} {name!r}. {hint}") from None
        except RecursionError:
            heirs = [str(file.path) for file in self.files.by_name.values() if bases(file.defaults)]
            raise InputError(f"{' or '.join(heirs)} inherits from itself.") from None
        except (ValueError, UserWarning) as error:  # a malformed defaults list gives a bare ValueError
            raise InputError(with_paths(str(error))) from None

    @cached_property
    def _loader(self) -> "ConfigLoader":
        from runner.config.hydra_private import new_loader

        main, *others = (f"file://{folder}" for folder in self.folders)
        return new_loader(main, others)

    @cached_property
    def _searchpath_lines(self) -> list[str]:
        """For a group composed alone, also the folders that the primary config adds."""
        lines = [line for line in self._hydra_lines if line.lstrip("+").startswith("hydra.searchpath=")]
        primaries = [self.files.read(self.primary, path) for path in self.files.find(self.primary)[:1]]
        paths = [file.content.get("hydra", {}).get("searchpath") for file in primaries]
        return lines or [f"hydra.searchpath={path}" for path in paths if path]

    @cached_property
    def _listed(self) -> set[str]:
        """The groups in the primary config's defaults list."""
        if self.files.find(self.primary)[:1] != [CONF / "config.yaml"]:
            # An entry such as `tuning: ${preset}` may need the choices. A real fault is met again with them.
            with suppress(InputError), self.reading():
                return {*self._defaults_list(self.primary, self._searchpath_lines).overrides.known_choices}
        return {*self.files.groups} - {"experiment"}

    def _name(self, group: str, choice: object) -> str:
        name = self.files.name_of(group.partition("@")[0], str(choice))
        if "'" in name or "\\" in name:
            raise InputError(f"There is no {group} {name!r}.")
        return name

    def _compose(self, primary: str | None, choices: Choices, by_hydra: bool = False) -> Composition:
        if not (by_hydra or self._hydra_lines or primary not in (None, "config")):
            try:
                return self._compose_plainly(primary, choices)
            except _NeedsHydra:
                pass
        from hydra.types import RunMode
        from omegaconf import OmegaConf

        with self.reading():
            lines = self.lines(choices, primary)
            try:
                # This mode lets a `???` wait for the sweep to choose it.
                config = self._loader.load_configuration(primary, lines, RunMode.MULTIRUN)
            except KeyError as error:
                raise InputError(f"hydra.job.env_copy names {error}, which is not set.") from None
            except AssertionError as error:  # as for a key below one that is null
                raise InputError(f"Hydra cannot apply {' '.join(lines)}: {error}") from None
            entries = self._defaults_list(primary, lines).defaults
        content: Any = OmegaConf.to_container(config, resolve=False)
        chosen = content.pop("hydra")["runtime"]["choices"]
        found = [
            (self.files.by_name.get(one.config_path) or _stored(one.config_path), one) for one in entries
        ]
        layers = [(file, entry.package) for file, entry in found if file]
        return _composition(content, layers, chosen, config, self._hydra_lines)

    def _defaults_list(self, primary: str | None, lines: list[str]) -> Any:
        from hydra.types import RunMode

        return self._loader.compute_defaults_list(primary, lines, RunMode.MULTIRUN)

    def _compose_plainly(self, primary: str | None, choices: Choices) -> Composition:
        if any(key not in self.files.groups or isinstance(one, list) for key, one in choices.items()):
            raise _NeedsHydra
        chosen = {key: one if one is None else self._name(key, one) for key, one in choices.items()}
        appended, layers = dict(chosen), []
        if primary:
            file = self._plain_file(primary)
            for entry in file.defaults:
                if entry == "_self_":
                    layers.append((file, ""))
                    continue
                ((key, default),) = entry.items() if isinstance(entry, dict) else [(entry, None)]
                if (group := key.removeprefix("optional ")) not in self.files.groups:
                    raise _NeedsHydra
                chosen[group] = name = appended.pop(group, default)
                is_fileless = name in self._open_groups.get(group, ()) and not self.files.find(
                    f"{group}/{name}"
                )
                layers += [] if name is None or is_fileless else self._plain_layers(group, name, ())
        layers += [
            one for group, name in appended.items() if name for one in self._plain_layers(group, name, ())
        ]
        content: dict[str, Any] = {}
        for file, package in layers:
            content = merged(content, {package: file.content} if package else file.content)
        return _composition(content, layers, chosen, None, ())

    def _plain_layers(self, group: str, name: str, heirs: tuple[str, ...]) -> list[tuple[ConfigFile, str]]:
        file, layers = self._plain_file(f"{group}/{name}"), []
        for entry in file.defaults or ["_self_"]:
            if entry == "_self_":
                layers.append((file, "" if file.package == GLOBAL else group))
            elif isinstance(entry, str) and not {*entry} & {*"/@$"} and entry not in heirs:
                layers += self._plain_layers(group, entry, (*heirs, name))
            else:
                raise _NeedsHydra
        if len({one.package for one, _ in layers}) > 1:
            raise _NeedsHydra
        return layers

    def _plain_file(self, name: str) -> ConfigFile:
        path = locate(CONF, name)
        if self.files.find(name)[:1] != [path]:
            raise _NeedsHydra
        file = self.files.read(name, path)
        if file.package not in (None, GLOBAL) or "hydra" in file.content or "???" in str(file.content):
            raise _NeedsHydra
        return file


def load_group(group: str, choice: str) -> dict[str, Any]:
    """The values that `group=choice` gives on the command line, in sections."""
    return nested(section(interpolated(Composer({group: ()}).group(group, choice)), group))


def _stored(name: str) -> ConfigFile | None:
    """A config that a plugin has put in Hydra's ConfigStore."""
    from hydra.core.config_store import ConfigStore
    from hydra.core.object_type import ObjectType
    from omegaconf import OmegaConf

    store, path = ConfigStore.instance(), f"{name.removesuffix('.yaml')}.yaml"
    if name.startswith(("hydra/", "_dummy")) or store.get_type(path) != ObjectType.CONFIG:
        return None
    content: Any = OmegaConf.to_container(store.load(path).node, resolve=False)
    content.pop("defaults", None)
    group, _, own = name.rpartition("/")
    return ConfigFile(Path(own), group, None, [], content, {})


def _composition(
    content: dict[str, Any],
    layers: Sequence[tuple[ConfigFile, str]],
    choices: Mapping[str, Any],
    config: "DictConfig | None",
    hydra_lines: Sequence[str],
) -> Composition:
    values = flattened(content)
    origins: dict[str, ConfigFile] = {}
    settings: dict[str, Any] = {}
    for file, package in layers:
        own = flattened(file.content, f"{package}." if package else "") | file.study
        origins |= {key: file for key, value in own.items() if value != "???" or key not in origins}
        values |= file.study
        if "/hydra/conf/hydra/" not in str(file.path):  # Hydra's own defaults
            settings |= section(own, "hydra")
    for group, name in choices.items():
        if group.startswith("hydra/") and name not in (None, "default", "basic"):
            settings[group.removeprefix("hydra/").replace("/", ".")] = name
    for key, _, text in (line.lstrip("+~").partition("=") for line in hydra_lines):
        settings |= section({key: text}, "hydra")
    chosen = {group: with_paths(name) if isinstance(name, str) else name for group, name in choices.items()}
    return Composition(values, origins, chosen, settings, config)

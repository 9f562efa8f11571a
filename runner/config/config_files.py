"""A config file as Hydra is to see it, whether it is named by its group or by its path."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from runner.config.interpolation import escaped, interpolated
from runner.config.keys import flattened, mapped, nested
from runner.config.options import merged
from runner.config.yaml_files import parse_yaml, read_text, with_sections, with_types
from runner.errors import InputError
from runner.paths import CONF, EXPERIMENTS

MAX_VALUES = 5_000  # Hydra copies each several times, slowly
GLOBAL = "_global_"
GLOBAL_GROUPS = ("cluster", "preset", "experiment")  # their files need no `# @package _global_`
STUDY_KEYS = ("title", "description", "grids")
_PACKAGE = re.compile(r"(?:\s*#\s*@.*\n)*?\s*#\s*@package +(\S+)")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    group: str
    package: str | None
    defaults: list[Any]
    content: dict[str, Any]
    study: dict[str, Any]  # free text and long lists, which Hydra need not see


def is_file_choice(choice: str) -> bool:
    return choice.endswith((".yaml", ".yml", ".config")) or "/" in choice


def name_of_file(path: Path) -> str:
    """The name under which Hydra finds a file from anywhere, in any group."""
    return quote(str(path.expanduser().absolute()), safe="", errors="surrogateescape").replace(".", "%2E")


def with_paths(text: str) -> str:
    """Undoes `name_of_file`, also inside a message."""
    return re.sub(r"(?:\w+/)?(%2F[\w~%-]*)", lambda name: unquote(name[1], errors="surrogateescape"), text)


def locate(folder: Path, name: str) -> Path:
    """Where the config `name`, such as `arch/h100`, would be in a folder of the search path."""
    if "%2F" in name:
        return Path(with_paths(name[name.index("%2F") :]))
    return within(folder, name if name.endswith(".yaml") else f"{name}.yaml")


def within(folder: Path, name: str) -> Path:
    group, _, rest = name.partition("/")
    return EXPERIMENTS / rest if (folder, group) == (CONF, "experiment") else folder / name


class ConfigFiles:
    """Reads each file once. In the `open_groups` a choice need not be a file, as `arch=auto` is not."""

    def __init__(self, folders: Sequence[Path], open_groups: Collection[str], primary: str) -> None:
        self.by_name: dict[str, ConfigFile] = {}
        self.groups = list(dict.fromkeys([*open_groups, *GLOBAL_GROUPS]))
        self.runs_here = False  # then what an experiment says of its cluster's launcher is left out
        self._folders = folders
        self._open_groups = open_groups
        self._primary = primary

    def find(self, name: str) -> list[Path]:
        return [path for folder in self._folders if (path := locate(folder, name)).is_file()]

    def read(self, name: str, path: Path) -> ConfigFile:
        if name not in self.by_name or self.by_name[name].path != path:
            self.by_name[name] = self._read(name, path)
        return self.by_name[name]

    def name_of(self, group: str, choice: str, beside: Path = Path()) -> str:
        """A choice that may be a path, as a name."""
        if not is_file_choice(choice):
            return choice
        for path in (beside / choice, Path(choice).expanduser()):
            if path.is_file():
                return name_of_file(path)
        if choice.startswith((".", "/", "~")) or not self.find(f"{group}/{choice}"):
            is_folder = Path(choice).expanduser().is_dir()
            cause = "this is a folder. Name a file in it" if is_folder else "there is no such file"
            raise InputError(f"{group}={choice}: {cause}.")
        return choice

    def _read(self, name: str, path: Path) -> ConfigFile:
        text, group = read_text(path), name.partition("/")[0] if "/" in name else ""
        content = parse_yaml(text, path, may_be_empty=True)
        if "${here}" in text:
            here = escaped(str(path.parent))
            content = mapped(
                lambda one: one.replace("${here}", here) if isinstance(one, str) else one, content
            )
        header = _PACKAGE.match(text)
        package = header[1] if header else GLOBAL if group in GLOBAL_GROUPS else None
        defaults = content.pop("defaults", None) or []
        listed = defaults if isinstance(defaults, list) else [defaults]
        entries = [self._entry(entry, group, path) for entry in listed]
        study: dict[str, Any] = {}
        if group == "hydra" and package != GLOBAL:
            content = with_types(content, yes_and_no=True)
        elif package == GLOBAL or not (package or group):
            study = {key: content.pop(key) for key in STUDY_KEYS if key in content}
            entries += self._take_choices(content, path)
            content = _typed(content)
            if (
                self.runs_here
                and isinstance(content.get("hydra"), dict)
                and "override /cluster" in str(entries)
            ):
                content["hydra"].pop("launcher", None)
        else:
            content = with_types(with_sections(content))
        if _count(content) > MAX_VALUES:
            raise InputError(f"{path} has more than {MAX_VALUES:,} values, the limit outside `grids`.")
        if name == self._primary or path == CONF / "config.yaml":
            entries = self._with_own_groups(entries)
        if entries and "_self_" not in entries:
            entries.append("_self_")
        return ConfigFile(path, group, package, entries, content, study)

    def _entry(self, entry: Any, group: str, path: Path) -> Any:
        """An entry of a defaults list. It may name a file beside this one."""
        if isinstance(entry, str) and entry != "_self_":
            places = (
                [path.parent / entry, Path(entry).expanduser()] if entry.endswith((".yaml", ".yml")) else []
            )
            if "/" not in entry and not self.find(f"{group}/{entry}".lstrip("/")):
                places.append(path.parent / f"{entry}.yaml")
            return next((name_of_file(place) for place in places if place.is_file()), entry)
        if isinstance(entry, dict) and len(entry) == 1:
            ((key, choice),) = entry.items()
            named = str(key).split(" ")[-1].lstrip("/")
            if named in self.groups and isinstance(choice, str):
                choice = self.name_of(named, choice, path.parent)
            return {f"optional {key}" if str(key).lstrip("/") in self._open_groups else key: choice}
        return entry

    def _take_choices(self, content: dict[str, Any], path: Path) -> list[Any]:
        """`workload: vmm` among the values is short for `override /workload: vmm` in the defaults list."""
        entries = []
        for key in [key for key in content if key in self.groups or str(key).startswith("hydra/")]:
            if not isinstance(content[key], dict):
                choice = interpolated({key: content.pop(key)})[key]
                entries.append(self._entry({f"override /{key}": choice}, "", path))
        return entries

    def _with_own_groups(self, entries: list[Any]) -> list[Any]:
        """A primary config lists the runner's groups, unless it extends another that does."""
        if bases(entries):
            return entries
        listed = {
            str(key).removeprefix("optional ") for entry in entries if entry != "_self_" for key in entry
        }
        absent = [group for group in self.groups if group not in {*listed, "experiment"}]
        return [*(self._entry({group: None}, "", CONF) for group in absent), *entries]


def _typed(content: dict[str, Any]) -> dict[str, Any]:
    """Under `hydra` a dotted key stays whole, as in `sweeper.params`, and `yes` is true."""
    own: dict[str, Any] = {}
    for key in [key for key in content if str(key).partition(".")[0] == "hydra"]:
        own = merged(own, nested({key: content.pop(key)}))
    content = with_sections(content)
    hydra = own["hydra"] if isinstance(own.get("hydra"), dict) else {}
    if isinstance(job := hydra.get("job"), dict) and "env_set" in job:
        content = merged({"env": job.pop("env_set") or {}}, content)
    if isinstance(sweeper := hydra.get("sweeper"), dict) and isinstance(sweeper.get("params"), dict):
        sweeper["params"] = flattened(sweeper["params"])
    return {**with_types(content), **with_types(own, yes_and_no=True)}


def bases(defaults: list[Any]) -> list[str]:
    """The configs that a defaults list names directly, and not as the choice of a group."""
    return [entry for entry in defaults if isinstance(entry, str) and entry != "_self_"]


def _count(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, items))

"""Finding experiment files, and the inputs that they name."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from runner.config.composer import Composer
from runner.config.config_files import ConfigFile, is_file_choice
from runner.config.options import leaf_annotations
from runner.errors import InputError, suggestion
from runner.paths import EXPERIMENTS
from runner.plugins.discovery import all_workloads
from runner.sweep.overrides import override
from runner.units import InputPath


@dataclass(frozen=True)
class Experiment:
    title: str | None
    values: dict[str, Any]  # with the choice of each group


def load_experiment(name: str) -> Experiment:
    composer = Composer(dict.fromkeys(["workload", "arch"], ()))
    composition = composer.compose({"experiment": experiment_choice(name, composer)})
    return Experiment(composition.values.get("title"), composition.values | composition.choices)


def experiment_choice(name: str, composer: Composer) -> str:
    """A shipped study, else a file, whose suffix may be left out, else one in a config folder."""
    if "/" not in name and (EXPERIMENTS / f"{name}.yaml").is_file():
        return name
    path = Path(name).expanduser()
    for place in (path, Path(f"{path}.yaml"), Path(f"{path}.yml")):
        if place.is_file():
            return str(place.absolute())
    if composer.files.find(f"experiment/{name}") or name in composer.options("experiment"):
        return name
    hint = suggestion(name, composer.options("experiment"))
    raise InputError(f"experiment={name} is neither a file nor a shipped study. {hint}")


def anchored(key: str, value: Any, file: ConfigFile | None) -> Any:
    """An experiment's relative input paths are taken from its own folder, where they exist there."""
    if not (file and file.group == "experiment"):
        return value
    if isinstance(value, list):
        return [anchored(key, item, file) for item in value]
    is_beside = isinstance(value, str) and _exists(str(file.path.parent / value)) and _takes_path(key, value)
    return str(file.path.parent / value) if is_beside else value


def with_path_quoted(line: str) -> str:
    """A comma in the name of an existing file makes no sweep, unless each part is a file too."""
    key, _, text = line.partition("=")
    names = [text, f"{text}.yaml"] if key.lstrip("+") == "experiment" else [text]
    is_one = "," in text and any(map(_exists, names)) and not all(map(_exists, text.split(",")))
    return override(key, text) if is_one and _takes_path(key.lstrip("+"), text) else line


def _exists(name: str) -> bool:
    return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 - they never raise


def _takes_path(key: str, value: str) -> bool:
    """Whether the key names an input file, or chooses a YAML file."""
    workloads = all_workloads()
    if key in {"preset", "workload", "cluster"}.union(*(workload.groups for workload in workloads)):
        return is_file_choice(value)
    annotations = (dict(leaf_annotations(workload.options, "workload")).get(key) for workload in workloads)
    return key == "experiment" or any(map(_mentions_input, annotations))


def _mentions_input(annotation: Any) -> bool:
    return annotation is InputPath or any(map(_mentions_input, get_args(annotation)))

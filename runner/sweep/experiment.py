"""Experiment files: overrides, plus grids that are joined."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.config.yaml_files import read_yaml
from runner.errors import InputError, suggestion
from runner.paths import EXPERIMENTS
from runner.sweep.overrides import Axis, Grid, flattened


@dataclass
class Experiment:
    title: str | None = None
    folder: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)
    for_hydra: list[str] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=lambda: [Grid()])


def shipped_experiments() -> dict[str, Path]:
    return {path.stem: path for path in sorted(EXPERIMENTS.glob("*.yaml"))}


def load_experiment(name: str) -> Experiment:
    """A shipped study by its name, or a file by its path."""
    shipped, path = shipped_experiments(), Path(name).expanduser()
    places = [
        shipped.get(name),
        path,
        Path(f"{path}.yaml"),
        Path(f"{path}.yml"),
        EXPERIMENTS / f"{name}.yaml",
    ]
    file = next((place for place in places if place and place.is_file()), None)
    if file is None:
        raise InputError(
            f"experiment={name} is neither a file nor a shipped study. {suggestion(name, shipped)}"
        )
    content = read_yaml(file)
    title, grids = content.pop("title", None), content.pop("grids", [{}])
    content.pop("description", None)
    grids = [grids] if isinstance(grids, Mapping) else grids
    if not (isinstance(grids, list) and grids and all(isinstance(grid, Mapping) for grid in grids)):
        raise InputError(f"{file}: grids must be a list such as `- {{workload: vmm, threads: [1, 4]}}`.")
    values = flattened(content)
    hydra_keys = [key for key in values if key.startswith(("hydra.", "hydra/"))]
    for_hydra = [_hydra_line(key, values.pop(key)) for key in hydra_keys]
    parsed = [_grid(grid, f"{file}, grid {number}") for number, grid in enumerate(grids, 1)]
    return Experiment(title and str(title), file.absolute().parent, values, for_hydra, parsed)


def _hydra_line(key: str, value: object) -> str:
    text = value if isinstance(value, str) and re.fullmatch(r"[\w.:/-]+", value) else json.dumps(value)
    return f"{key}={text}" if key.startswith("hydra/") else f"++{key}={text}"


def _grid(content: Mapping[str, Any], place: str) -> Grid:
    zips = content.get("zip", [])
    plain = flattened({key: value for key, value in content.items() if key != "zip"})
    axes = [
        _zipped({key: value if isinstance(value, list) else [value]}, place) for key, value in plain.items()
    ]
    axes += [_zipped(columns, place) for columns in (zips if isinstance(zips, list) else [zips])]
    keys = [key for axis in axes for key in axis[0]]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{place}: {repeated[0]} is set twice.")
    return Grid(axes)


def _zipped(content: object, place: str) -> Axis:
    columns = flattened(content) if isinstance(content, Mapping) else {}
    if not columns or not all(isinstance(column, list) for column in columns.values()):
        raise InputError(f"{place}: zip takes lists, as in `zip: {{threads: [1, 4], iters: [100, 25]}}`.")
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1 or 0 in lengths:
        found = ", ".join(f"{key} has {len(column)}" for key, column in columns.items())
        raise InputError(f"{place}: an axis needs values, and zipped ones the same number, but {found}.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

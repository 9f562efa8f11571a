"""The points of a sweep."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Self

from runner.config.keys import flattened
from runner.errors import InputError

Point = dict[str, Any]
Axis = list[Point]  # a zipped axis sets several keys at each of its points


@dataclass
class Grid:
    """The product of its axes."""

    axes: list[Axis] = field(default_factory=list)

    @classmethod
    def of(cls, values: Mapping[str, list[Any]]) -> Self:
        return cls([[flattened({key: value}) for value in listed] for key, listed in values.items()])

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for axis in self.axes for point in axis for key in point))

    def size(self) -> int:
        return math.prod(len(axis) for axis in self.axes)

    def points(self) -> Iterator[Point]:
        for combination in product(*self.axes):
            yield {key: value for point in combination for key, value in point.items()}

    def overridden_by(self, other: "Grid") -> "Grid":
        taken = set(other.keys)
        kept = [[{k: v for k, v in point.items() if k not in taken} for point in axis] for axis in self.axes]
        return Grid([axis for axis in kept if any(axis)] + other.axes)


def read_grids(grids: object, file: object) -> list[Grid]:
    """An experiment's `grids`, whose jobs are joined."""
    grids = [grids] if isinstance(grids, Mapping) else grids
    if not (isinstance(grids, list) and grids and all(isinstance(grid, Mapping) for grid in grids)):
        raise InputError(f"{file}: grids must be a list such as `- {{workload: vmm, threads: [1, 4]}}`.")
    return [_grid(grid, f"{file}, grid {number}") for number, grid in enumerate(grids, 1)]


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
    keys = [key.replace("hydra.job.env_set.", "env.") for key in columns]
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns.values(), strict=True)]

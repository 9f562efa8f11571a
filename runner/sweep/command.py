"""What a command asks for: its overrides, laid over the sweeps that its config files describe."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from runner.config.keys import flattened
from runner.errors import InputError
from runner.sweep.composer import Layers, SearchPath, Setup
from runner.sweep.experiment import anchored, with_path_quoted
from runner.sweep.grids import Grid, Point, read_grids
from runner.sweep.overrides import MAX_JOBS, Removal, Span, key_of, parse_overrides, too_many_jobs
from runner.sweep.shared_keys import RUN_KEYS, SINGLE_KEYS

if TYPE_CHECKING:
    from omegaconf import DictConfig


class Command:
    """`main` is the setup of the first job, which decides what applies to the whole run."""

    def __init__(self, lines: Sequence[str], multirun: bool, search_path: SearchPath) -> None:
        params = [param for param in map(_as_param, lines) if param]
        lines = [with_path_quoted(line) for line in [*params, *(one for one in lines if not _as_param(one))]]
        self.lines = [line for line in lines if key_of(line)]
        self.layers = Layers(search_path.composer([line for line in lines if not key_of(line)]))
        self.layers.composer.files.runs_here = bool({"cluster=null", "~cluster"} & {*lines})
        self.given = self.parse(self.lines)
        self.first = flattened({key: values[0] for key, values in self.given.items()})
        self.main = self.layers.setup(self.first)
        self.multirun = multirun or bool(params) or self.main.hydra.mode == "MULTIRUN"
        self._sweeps = self.multirun or self.main.hydra.mode != "RUN"  # a sweep in a file needs no -m
        self.is_search = self._sweeps and self.main.hydra.plugin("sweeper") != "BasicSweeper"

    def parse(self, lines: Iterable[str]) -> dict[str, list[Any]]:
        lines = list(lines)
        self.layers.appended |= {key_of(line) or "" for line in lines if line.startswith("+")}
        values, for_hydra = parse_overrides(lines, self._names, spans=True)
        for line in for_hydra:
            raise InputError(f"{line}: Hydra's own settings apply to the whole run and cannot be swept.")
        return values

    def study_of(self, point: Point) -> Setup:
        """The setup whose files describe the sweep that has this point."""
        return self.layers.setup(self.first | {key: point[key] for key in {"experiment"} & self.given.keys()})

    def grids_in(self, study: Setup) -> list[Grid]:
        """Its `grids`, under its `hydra.sweeper.params`."""
        file, grids = study.composition.origins.get("grids"), []
        params = Grid.of(self._listed(self.parse(study.hydra.params if self._sweeps else [])))
        for grid in read_grids(study.composition.values.get("grids", {}), file and file.path):
            if self.is_search and grid.size() > 1:
                raise InputError(f"{file and file.path}: a sweeper searches hydra.sweeper.params, not grids.")
            self.layers.appended |= {key.lstrip("+") for key in grid.keys if key.startswith("+")}
            axes = [
                [{key.lstrip("+"): anchored(key, value, file) for key, value in one.items()} for one in axis]
                for axis in grid.axes
            ]
            grids.append(Grid(axes).overridden_by(params))
            for key in {*grids[-1].keys} & {*SINGLE_KEYS}:
                raise InputError(
                    f"{key} applies to the whole run. Move it out of the grid, to the top level."
                )
        return grids

    @cached_property
    def grids(self) -> list[Grid]:
        may_sweep = self.multirun or self.is_search or self.main.composition.choices.get("experiment")
        for key in (key for key, values in self.given.items() if len(values) > 1):
            if key in SINGLE_KEYS:
                raise InputError(f"{key} applies to the whole run and cannot be swept. Give it one value.")
            if not may_sweep:
                raise InputError(
                    f"{key} has several values, which is a sweep: add -m. A list is [a,b], and "
                    f"one value with a comma is \"{key}='a,b'\"."
                )
        given = self._listed({key: values for key, values in self.given.items() if key not in RUN_KEYS})
        grids = []
        for choice in Grid.of({key: given[key] for key in {"experiment"} & given.keys()}).points():
            own = Grid.of(given | {key: [value] for key, value in choice.items()})
            grids += [grid.overridden_by(own) for grid in self.grids_in(self.study_of(choice))]
        if self.is_search and len(grids) > 1:
            raise InputError("A sweeper searches one experiment with one grid. Run a command for each.")
        return grids

    @cached_property
    def points(self) -> list[Point]:
        """Of a search, only the two ends and the middle."""
        if self.is_search:
            axes = self.grids[0].axes
            picks = (Grid([[axis[int((len(axis) - 1) * at)]] for axis in axes]) for at in (0, 0.5, 1))
            return [next(pick.points()) for pick in picks]
        if (count := sum(grid.size() for grid in self.grids)) > MAX_JOBS:
            raise too_many_jobs(f"{count:,}")
        return [point for grid in self.grids for point in grid.points()]

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """The different values of each key in the grids."""
        found: dict[str, dict[str, Any]] = {}
        for point in (point for grid in self.grids for axis in grid.axes for point in axis):
            for key, value in point.items():
                found.setdefault(key, {})[str(value)] = value
        return {key: list(values.values()) for key, values in found.items()}

    @cached_property
    def varied(self) -> list[str]:
        return [key for key, values in self.values.items() if len(values) > 1]

    @cached_property
    def searched(self) -> list[str]:
        """The overrides that a sweeper is to choose from. It cannot list a group for a `glob`."""
        lines = {key_of(line): line for line in [*self.main.hydra.params, *self.lines]}
        return [
            f"{key}={','.join(self.values[key])}" if "=glob(" in lines[key] else lines[key]
            for key in self.varied
        ]

    @cached_property
    def of_the_run(self) -> dict[str, Any]:
        """The values of the keys that apply to the whole run, unresolved."""
        values = self.layers.base | self.main.values
        values["output"] = values["output"] or self.main.hydra.output(self.multirun or self.is_search)
        values |= self.first
        return {
            key: self.layers.base[key] if isinstance(values[key], Removal) else values[key]
            for key in RUN_KEYS
        }

    @cached_property
    def hydra_config(self) -> "DictConfig":
        """A swept key is missing from it, so that a launcher's setting cannot refer to one."""
        given = {key: "???" if key in self.varied else values[0] for key, values in self.values.items()}
        values = self.layers.base | self.main.values | given | self.of_the_run
        kept = {k: v for k, v in values.items() if not (self.layers.is_group(k) or isinstance(v, Removal))}
        return self.main.hydra.config_with(kept, self.lines)

    def _names(self, group: str) -> list[str]:
        return [name for name in self.layers.composer.names(group) if name != "auto"]

    def _listed(self, values: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for listed in values.values():
            if isinstance(listed, Span) and not self.is_search:
                raise listed.refusal
        return values


def _as_param(line: str) -> str | None:
    """`hydra.sweeper.params.KEY='1,2'` as `KEY=1,2`. Hydra would take a dotted KEY for sections."""
    found = re.fullmatch(r"""(?:\+*|(~))hydra\.sweeper\.params\.([^=]+)(?:(=)(['"]?)(.*)\4)?""", line)
    return found and found.expand(r"\1\2\3\5")

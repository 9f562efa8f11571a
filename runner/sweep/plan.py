"""From a command line's overrides to the list of jobs, all validated before the first starts."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from runner.config.options import leaf_annotations
from runner.errors import InputError, suggestion
from runner.plugins.discovery import all_workloads
from runner.plugins.registry import WORKLOADS, Workload
from runner.sweep.composer import Composer, interpolated, is_file_choice, plain
from runner.sweep.experiment import Experiment, load_experiment
from runner.sweep.identity import job_id
from runner.sweep.overrides import (
    MAX_JOBS,
    Grid,
    as_typed,
    flattened,
    override,
    parse_overrides,
    too_many_jobs,
)
from runner.sweep.resolver import Resolved, Resolver, accepts, keys_of
from runner.sweep.shared_keys import RUN_KEYS, RunOptions, repeats, run_options
from runner.sweep.spec import JobSpec
from runner.units import InputPath

if TYPE_CHECKING:
    from omegaconf import DictConfig

_SINGLE_KEYS = (*RUN_KEYS, "experiment", "cluster")
_REFERENCE = re.compile(r"(?<!\\)\$\{\s*([\w.]+)\s*\}")


@dataclass(frozen=True)
class Plan:
    jobs: list[JobSpec]
    options: RunOptions
    title: str | None
    notices: list[str]
    composed: "DictConfig | None"
    composer: Composer

    @cached_property
    def hydra_config(self) -> "DictConfig":
        return self.composed or self.composer.root([])


def make_plan(lines: Sequence[str], multirun: bool = True, config_folders: Sequence[Path] = ()) -> Plan:
    given, for_hydra = parse_overrides(map(_with_path_quoted, lines))
    single = _take_single_values(given)
    experiment = load_experiment(single["experiment"]) if single.get("experiment") else Experiment()
    single = {key: experiment.values.pop(key) for key in _SINGLE_KEYS if key in experiment.values} | single
    for key, values in given.items():
        if len(values) > 1 and not (multirun or experiment.folder):
            raise InputError(
                f"{key} has {len(values)} values, which is a sweep: add -m. A list is [a,b], and "
                f"one value with a comma is \"{key}='a,b'\"."
            )

    composer = Composer(config_folders)
    cluster = [f"cluster={single['cluster']}"] if single.get("cluster") else []
    base, root = composer.base([*cluster, *experiment.for_hydra, *for_hydra])
    of_run = {key: value for key, value in (base | single).items() if key in RUN_KEYS}
    base = {
        key: value for key, value in base.items() if not (key in of_run and _REFERENCE.search(str(value)))
    }
    refers_to_keys = any(_REFERENCE.search(str(value)) for value in of_run.values())
    options = None if refers_to_keys else run_options(interpolated(base | single))

    command_line = Grid([[{key: value} for value in values] for key, values in given.items()])
    defaults = Grid([[{key: value}] for key, value in experiment.values.items()])
    own_grids = [_anchored(defaults.overridden_by(grid), experiment.folder) for grid in experiment.grids]
    grids = [grid.overridden_by(command_line) for grid in own_grids]
    _refuse_large(grids, base)

    resolver = Resolver(composer, base, _cluster_has_gpu(root), experiment.folder)
    chosen = [{w.name: w for w in _workloads(grid, resolver)}.values() for grid in grids]
    everyone = {workload.name: workload for workloads in chosen for workload in workloads}.values()
    _refuse_unused(given, everyone)
    if "workload" not in given:  # choosing other workloads leaves some of a study's keys without one
        _refuse_unused(experiment.values, everyone)
        for grid, workloads in zip(experiment.grids, chosen, strict=True):
            _refuse_unused(grid.keys(), workloads)
    if of_run["csv"] and not any(workload.api_metrics for workload in everyone):
        raise InputError("csv is set, but no chosen workload writes the classic CSV. Remove it.")

    points = [point for grid in grids for point in grid.points()]
    resolved = [resolver.resolve(point) for point in points]
    options = options or run_options(interpolated(_referred_to(of_run, resolved) | single | of_run))
    idle = [key for key in given if not any(_shapes(key, job) for job in resolved)]
    notices = [
        *resolver.notices,
        *(f"warning: {key} is set, but with these options no job uses it." for key in idle),
    ]
    jobs = _numbered(resolved, points, options.redo_stale)
    return Plan(jobs, options, experiment.title, notices, root, composer)


def launcher_of(config: "DictConfig | None") -> str:
    return str(config.hydra.launcher._target_).rpartition(".")[2] if config else "BasicLauncher"


def _cluster_has_gpu(config: "DictConfig | None") -> bool | None:
    if not config or launcher_of(config) != "SlurmLauncher":
        return None
    asked = flattened(plain(config.hydra.launcher)).items()
    return any(value and ("gpus" in key or ("gres" in key and "gpu" in str(value))) for key, value in asked)


def _take_single_values(given: dict[str, list[Any]]) -> dict[str, Any]:
    for key in _SINGLE_KEYS:
        if len(given.get(key, ())) > 1:
            raise InputError(f"{key} applies to the whole run and cannot be swept. Give it one value.")
    return {key: given.pop(key)[0] for key in _SINGLE_KEYS if key in given}


def _with_path_quoted(line: str) -> str:
    """A comma in the name of an existing file makes no sweep, unless each part is a file too."""
    key, _, text = line.partition("=")

    def exists(name: str) -> bool:
        return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 - they never raise

    is_one = "," in text and exists(text) and not all(map(exists, text.split(",")))
    return override(key, text) if is_one and _takes_path(key.lstrip("+"), text) else line


def _referred_to(of_run: dict[str, Any], resolved: list[Resolved]) -> dict[str, Any]:
    """The values that keys such as `csv=t${threads}.csv` name. All jobs must agree on them."""
    found: dict[str, Any] = {}
    for key, value in of_run.items():
        for name in set(_REFERENCE.findall(str(value))) - set(_SINGLE_KEYS):
            known = (job for job in resolved if name in job.values or name in job.spec.config)
            values = [job.values.get(name, job.spec.config.get(name)) for job in known]
            if len(set(map(str, values))) > 1:
                raise InputError(
                    f"{key}={value} depends on {name}, which differs between the jobs, but {key} applies to "
                    f"the whole run. Leave ${{{name}}} out, or run a command for each value."
                )
            found |= {name: values[0]} if values else {}
    return found


def _takes_path(key: str, value: str) -> bool:
    inputs, groups = _path_keys()
    return key in inputs or (key in groups and is_file_choice(value))


def _path_keys() -> tuple[set[str], set[str]]:
    """The options that name input files, and the keys that choose a YAML file."""
    options = [
        pair for workload in all_workloads() for pair in leaf_annotations(workload.options, "workload")
    ]
    inputs = {key for key, annotation in options if _mentions(annotation, InputPath)}
    return inputs, {"preset", "workload"}.union(*(workload.groups for workload in all_workloads()))


def _anchored(grid: Grid, folder: Path | None) -> Grid:
    """An experiment's relative input paths are taken from its own folder, where they exist there."""
    if folder is None:
        return grid
    inputs, groups = _path_keys()

    def anchor(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(key, item) for item in value]
        is_path = isinstance(value, str) and (key in inputs or (key in groups and is_file_choice(value)))
        return str(folder / value) if is_path and (folder / value).exists() else value

    return Grid(
        [[{key: anchor(key, value) for key, value in point.items()} for point in axis] for axis in grid.axes]
    )


def _mentions(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_mentions(member, kind) for member in get_args(annotation))


def _values_of(grid: Grid, key: str) -> list[dict[str, Any]]:
    return next((axis for axis in grid.axes if key in axis[0]), [{}])


def _workloads(grid: Grid, resolver: Resolver) -> list[Workload]:
    return [resolver.workload_of(point)[0] for point in _values_of(grid, "workload")]


def _refuse_large(grids: list[Grid], base: dict[str, Any]) -> None:
    count = 0
    for grid in grids:
        axis = _values_of(grid, "repeats")
        count += grid.size() // len(axis) * sum(repeats(interpolated(base | point)) for point in axis)
    if count > MAX_JOBS:
        raise too_many_jobs(f"{count:,}")


def _refuse_unused(keys: Iterable[str], workloads: Iterable[Workload]) -> None:
    chosen = list(workloads)
    for key in keys:
        if any(accepts(workload, key) for workload in chosen):
            continue
        names = ", ".join(workload.name for workload in chosen)
        if key in _SINGLE_KEYS:
            raise InputError(
                f"{key} applies to the whole run. Move it out of the grid, to the file's top level."
            )
        if users := [workload.name for workload in all_workloads() if accepts(workload, key)]:
            raise InputError(
                f"{key} is set, but {names} does not use it ({', '.join(users)} would). Remove it."
            )
        known = {*_SINGLE_KEYS, "grids", "title"}.union(*map(keys_of, chosen))
        hint = f"Did you mean workload.{key}?" if f"workload.{key}" in known else suggestion(key, known)
        raise InputError(f"Unknown key {key} for {names}. {hint}")


def _shapes(key: str, job: Resolved) -> bool:
    return accepts(WORKLOADS[job.spec.workload], key) and key not in job.ignored


def _numbered(resolved: list[Resolved], points: list[dict[str, Any]], redo_stale: bool) -> list[JobSpec]:
    """Collapse equal jobs, label them, and interleave their repeats so that drift hits all alike."""
    ordinals = {job.spec.device for job in resolved if isinstance(job.spec.device, int)}
    seen: dict[str, set[str]] = {}
    for point in points:
        for key, value in point.items():
            seen.setdefault(key, set()).add(str(value))
    unique: dict[str, tuple[Resolved, str]] = {}
    for job, point in zip(resolved, points, strict=True):
        if len(ordinals) > 1 and job.spec.device in ordinals - {0}:
            job.identity["ordinal"] = job.spec.device  # `device=0,1` asks for each
        key = job_id(job.identity, 0)
        if key not in unique or job.repeats > unique[key][0].repeats:
            unique[key] = job, _label(job, point, seen)
    return [
        replace(job.spec, id=job_id(job.identity, repeat), repeat=repeat, label=label, redo_stale=redo_stale)
        for repeat in range(max(job.repeats for job in resolved))
        for job, label in unique.values()
        if repeat < job.repeats
    ]


def _label(job: Resolved, point: dict[str, Any], seen: dict[str, set[str]]) -> str:
    shown = [key for key in point if len(seen[key]) > 1 and key != "workload" and _shapes(key, job)]
    return " ".join([f"workload={job.spec.workload}", *(f"{key}={as_typed(point[key])}" for key in shown)])

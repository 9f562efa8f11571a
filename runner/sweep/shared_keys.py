"""Validating the keys that workloads share, and the keys of the run itself."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

from runner.config.options import build, convert, leaf_annotations, open_sections
from runner.errors import InputError, prefixed
from runner.plugins.registry import Workload
from runner.stopping import Goal
from runner.sweep.overrides import MAX_JOBS
from runner.units import parse_share, parse_sizes

MAX_THREADS = 1024
MAX_SAMPLES = 100_000_000
AUTO_ROUND = 100  # the iterations that a workload sees with iters=auto
_GOALS = {key: (f"{key}_precision", f"{key}_seconds") for key in ("iters", "repeats")}
_JOB_KEYS = ("env.*", "preset", "repeats", *_GOALS["repeats"], "timeout")  # every workload takes them
_MAX_CPU = 1023  # what a cpu_set_t holds


@dataclass(frozen=True)
class RunOptions:
    output: Path | None
    csv: Path | None
    jobs: int
    fail_fast: bool
    dry_run: bool
    wait: bool
    redo_stale: bool = False
    jobs_per_task: int = 1
    objective: str | None = None
    paired: str | None = None
    label: str | None = None


RUN_KEYS = tuple(field.name for field in fields(RunOptions))
SINGLE_KEYS = (*RUN_KEYS, "cluster")


def run_options(values: Mapping[str, Any]) -> RunOptions:
    if str(values["objective"]).startswith("[") or "," in str(values["objective"]):
        raise InputError(f"objective={values['objective']}: name one metric. Several are not supported.")
    for key in ("output", "csv"):
        if values[key] is not None and not str(values[key]).strip():
            raise InputError(f"{key}= is empty. Name a path, or leave the key out.")
    for key in values.keys() & {"jobs", "jobs_per_task"}:
        _integer(values, key, 1, MAX_THREADS if key == "jobs" else MAX_SAMPLES)
    return build(RunOptions, values)


def accepts(workload: Workload, key: str) -> bool:
    """Whether setting `key` means anything to the workload."""
    return key in keys_of(workload) or key.rpartition(".")[0] + ".*" in keys_of(workload)


@cache
def keys_of(workload: Workload) -> frozenset[str]:
    schemas = {"workload": workload.options} | {key: one.schema for key, one in workload.groups.items()}
    keys = [key for prefix, schema in schemas.items() for key, _ in leaf_annotations(schema, prefix)]
    keys += [*schemas, *open_sections(workload.options, "workload"), *keys_used(workload)]
    return frozenset([*keys, *_JOB_KEYS])


def keys_used(workload: Workload) -> set[str]:
    """Pinning is for timed loops, so it comes with `iters`."""
    return {*workload.uses, *(["pin", *_GOALS["iters"]] if "iters" in workload.uses else [])}


def shared_values(used: Collection[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """The normalised values of the shared keys in use, but for `device` and `pin`."""
    readers: dict[str, Callable[[], Any]] = {
        "sizes": lambda: _sizes(values["sizes"]),
        "threads": lambda: _integer(values, "threads", 1, MAX_THREADS),
        "granularity": lambda: convert(
            values["granularity"], Literal["recommended", "minimum"], "granularity"
        ),
        "iters": lambda: "auto" if values["iters"] == "auto" else _integer(values, "iters", 1, MAX_SAMPLES),
        "warmup": lambda: _integer(values, "warmup", 0, MAX_SAMPLES),
    }
    shared: dict[str, Any] = {key: read() for key, read in readers.items() if key in used}
    iters = AUTO_ROUND if shared.get("iters") == "auto" else shared.get("iters", 1)
    samples = iters * shared.get("threads", 1) * len(shared.get("sizes", [0]))
    if samples > MAX_SAMPLES:
        raise InputError(
            f"iters times threads times sizes is {samples:,} samples of each metric, and the limit is "
            f"{MAX_SAMPLES:,}. Lower iters, and use repeats for more evidence."
        )
    return shared


def sampling(shared: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that stand for `iters=auto`."""
    return {"iters": AUTO_ROUND, "goal": goal("iters", values)} if shared.get("iters") == "auto" else {}


def idle_goals(values: Mapping[str, Any]) -> set[str]:
    return {name for key, names in _GOALS.items() if values[key] != "auto" for name in names}


def goal(key: str, values: Mapping[str, Any]) -> Goal:
    precision, seconds = _GOALS[key]
    with prefixed(precision):
        share = parse_share(str(values[precision]))
    if (limit := convert(values[seconds], float, seconds)) <= 0:
        raise InputError(f"{seconds}={values[seconds]} must be above 0.")
    return Goal(share, limit)


def repeats(values: Mapping[str, Any]) -> int:
    """With `auto`, the first: the others are added as the sweep goes."""
    return 1 if values["repeats"] == "auto" else _integer(values, "repeats", 1, MAX_JOBS)


def timeout(values: Mapping[str, Any]) -> float | None:
    seconds: float | None = convert(values["timeout"], float | None, "timeout")
    if seconds is not None and seconds <= 0:
        raise InputError(f"timeout={values['timeout']} must be above 0 seconds, or null for no limit.")
    return seconds


def parse_pin(value: Any) -> bool | tuple[int, ...]:
    """`true`, `false`, or CPUs as `3`, `[2,3]` or `2-5`."""
    if value is None or str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    cpus: list[int] = []
    for item in value if isinstance(value, list) else str(value).split(","):
        match = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", str(item).strip())
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or span[-1] > _MAX_CPU:
            raise InputError(f"pin={value} names no CPUs. Use true, false, a list such as [2,3], or 2-5.")
        cpus += span
    return tuple(dict.fromkeys(cpus)) or False


def pinned_cpus(pin: bool | tuple[int, ...], threads: int) -> tuple[int, ...]:
    allowed = sorted(os.sched_getaffinity(0))
    if isinstance(pin, bool):
        # The last ones, because the first CPU serves most interrupts.
        return tuple(allowed[-threads:]) if pin else ()
    if refused := [cpu for cpu in pin if cpu not in allowed]:
        raise InputError(f"pin names CPU {refused[0]}, which this process may not use. It may use {allowed}.")
    return pin


def _sizes(value: Any) -> tuple[int, ...]:
    with prefixed("sizes"):
        sizes = tuple(dict.fromkeys(parse_sizes(value)))
    if not sizes or 0 in sizes:
        raise InputError(f"sizes={value}: give at least one size, each above 0, as in sizes=64m.")
    return sizes


def _integer(values: Mapping[str, Any], key: str, lowest: int, highest: int) -> int:
    number: int = convert(values[key], int, key)
    if not lowest <= number <= highest:
        raise InputError(f"{key}={values[key]} is out of range. Use {lowest} to {highest:,}.")
    return number

"""`repeats=auto`: a round of fresh processes at a time, for the jobs that are not yet precise.

Each decision follows from the stored jobs alone, so the same command replays them and carries on.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from runner.results.compare.statistics import own_half_width, trimmed
from runner.results.display import counted
from runner.results.parquet import read_parts
from runner.results.schema import format_case, parse_case
from runner.stopping import Goal
from runner.sweep.keeper import stored_status
from runner.sweep.order import balanced, partners
from runner.sweep.overrides import MAX_JOBS
from runner.sweep.spec import JobSpec

FEWEST = 5
_LISTED = 10


class Result(NamedTuple):
    seconds: float
    medians: dict[tuple[str, str], float]  # by metric and case


@dataclass
class Group:
    """A job, or jobs that are compared in pairs and so repeat together."""

    jobs: list[JobSpec]
    goal: Goal
    rounds: list[list[Result]] = field(default_factory=list)
    width: float = math.inf  # of its widest interval
    widest: str = ""  # that interval's metric
    cut_short_by: str = ""

    @property
    def is_open(self) -> bool:
        return not self.cut_short_by and self.width > self.goal.precision

    def logarithms(self) -> dict[tuple[int, str, str], list[float]]:
        """Of each median through the repeats. In pairs, of its ratio to the first job's."""
        series: dict[tuple[int, str, str], list[float]] = {}
        for first, *others in self.rounds:
            for place, result in enumerate(others or [first]):
                for key, value in result.medians.items():
                    base = first.medians.get(key, 1) if others else 1
                    series.setdefault((place, *key), []).append(math.log(value / base))
        return series


def repeat_until_sure(
    firsts: Sequence[JobSpec],
    paired: str | None,
    launch: Callable[[list[JobSpec]], bool],
    read: Callable[[JobSpec], Result | None],
    in_batches: bool = False,
) -> list[Group]:
    """`firsts` have run. `launch` runs those of some jobs that are missing, and returns whether to go on.

    `in_batches` launches several repeats at once, for a cluster, where each launch waits in the queue.
    """
    groups = [Group(jobs, jobs[0].repeats_goal) for jobs in partners(firsts, paired) if jobs[0].repeats_goal]
    active, specs, spent, count = groups, [job for group in groups for job in group.jobs], 0.0, 0
    while True:
        repeats, count = range(specs[0].repeat, specs[-1].repeat + 1), count + len(specs)
        for group, repeat in product(active, repeats):
            results = [result for job in group.jobs if (result := read(job.as_repeat(repeat)))]
            spent += sum(result.seconds for result in results)
            if len(results) == len(group.jobs):
                group.rounds.append(results)
            else:
                group.cut_short_by = "a failure"
        _measure([group for group in active if group.is_open])
        cost = sum(result.seconds for group in active if group.is_open for result in group.rounds[-1])
        for group in active:
            if group.is_open and spent + cost > group.goal.seconds:
                group.cut_short_by = f"the budget of {group.goal.seconds:g} s (repeats_seconds)"
        active = [group for group in active if group.is_open]
        size = _batch_size(active, spent, cost) if in_batches and active else 1
        specs = [
            spec
            for repeat in range(repeats.stop, repeats.stop + size)
            for spec in balanced([job.as_repeat(repeat) for group in active for job in group.jobs], repeat)
        ]
        is_too_many = count + len(specs) > MAX_JOBS
        if not specs or is_too_many or not launch(specs):
            for group in active:
                group.cut_short_by = f"the limit of {MAX_JOBS:,} jobs" if is_too_many else "fail_fast"
            return groups


def _batch_size(active: list[Group], spent: float, cost: float) -> int:
    done, left = len(active[0].rounds), min(group.goal.seconds for group in active) - spent
    wanted = max(FEWEST - done, done // 2)
    return wanted if wanted * cost <= left else max(1, int(left / cost))


def _measure(groups: list[Group]) -> None:
    names: list[tuple[Group, str]] = []
    values, places = [], []
    for group in groups:
        series = group.logarithms()
        if series and len(group.rounds) < FEWEST:
            continue
        group.width, group.widest = 0.0, ""
        for (_, metric, _), logs in series.items():
            if len(logs) >= FEWEST:
                values += logs
                places += [len(names)] * len(logs)
                names.append((group, metric))
    if names:
        widths = own_half_width(trimmed(pd.Series(values), pd.Series(places)), 0.05)
        for (group, metric), width in zip(names, widths, strict=True):
            group.width, group.widest = max((group.width, group.widest), (math.expm1(width), metric))


def stored_result(run: Path, paired: str | None, spec: JobSpec) -> Result | None:
    """Its noisy metrics that have a better direction: those that a comparison can fail on."""
    status = stored_status(run, spec)
    if not (status and spec.is_settled_by(status)):
        return None
    file, medians = run / "jobs" / spec.id / "results.parquet", {}
    apart = {paired, paired.removeprefix("workload.")} if paired else ()
    for part in read_parts(file, ("metric", "case", "better", "exact", "p50")) if file.exists() else ():
        for row in part.to_pylist():
            if row["better"] and not row["exact"] and row["p50"] > 0:
                case = {key: value for key, value in parse_case(row["case"]).items() if key not in apart}
                medians[row["metric"], format_case(case)] = row["p50"]
    return Result(status.seconds, medians)


def endings(groups: Sequence[Group]) -> list[str]:
    """What ended the repeats of each job."""
    finished: dict[str, list[Group]] = {}
    for group in groups:
        if not group.cut_short_by:
            reached = f"reached a precision of {group.goal.precision * 100:g}%"
            why = reached if group.widest else "had no noisy metric with a better direction"
            finished.setdefault(why, []).append(group)
    lines = []
    for why, alike in finished.items():
        counts = sorted({len(group.rounds) for group in alike})
        extent = f"{counts[0]} to " * (len(counts) > 1) + counted(counts[-1], "repeat")
        jobs = counted(sum(len(group.jobs) for group in alike), "job")
        lines.append(f"repeats=auto: {jobs} {why}, in {extent}.")
    short = [group for group in groups if group.cut_short_by]
    for group in short[:_LISTED]:
        name = group.jobs[0].label + " and its partners" * (len(group.jobs) > 1)
        reached = f", with {group.widest} within {group.width:.1%}" * bool(group.widest)
        extent = counted(len(group.rounds), "repeat")
        lines.append(f"repeats=auto: {group.cut_short_by} ended {name} after {extent}{reached}.")
    return lines + [f"... and {len(short) - _LISTED} more."] * (len(short) > _LISTED)

"""Between two simulated GPUs, hit rates do not say which is faster. Nor do cycles, if the clocks differ."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from runner.results.compare.matching import Matched
from runner.results.run import Run

_CLOCKS = ("arch.clock_mhz", "arch.sm.clock_scale", "arch.board.tensor_clock_mhz")
_EXPLANATIONS = (
    "ipc",
    "l1_hit_rate",
    "l2_hit_rate",
    "dram_row_hit_rate",
    "dram_read_bytes",
    "dram_write_bytes",
)


def judged_by_time(matched: Matched, base: Run, new: Run) -> Matched:
    """Such metrics lose their better direction in those cases, if there are durations to go by."""
    keys = [key for key in base.columns if key.startswith("arch.") and key in new.columns]
    unlike = _differing_cases(matched, base, new, keys)
    if unlike.empty:
        return matched
    clocked = _differing_cases(matched, base, new, [key for key in keys if key in _CLOCKS])

    def in_cycles(rows: pd.DataFrame) -> "pd.Series[bool]":
        return rows["case"].isin(clocked) & ((rows["unit"] == "cycles") | (rows["metric"] == "ipc"))

    def only_explains(rows: pd.DataFrame) -> "pd.Series[bool]":
        return rows["case"].isin(unlike) & rows["metric"].isin(_EXPLANATIONS)

    def cannot_decide(rows: pd.DataFrame) -> "pd.Series[bool]":
        return in_cycles(rows) | only_explains(rows)

    rows, set_aside = matched.base, cannot_decide(matched.base)
    has_durations = (rows["better"].notna() & rows["unit"].isin(["us", "cycles"]) & ~set_aside).any()
    if in_cycles(rows).any():
        said = "The two sides have different clocks, so their cycles are not equally long."
        said += " Times decide." if has_durations else " Compare times."
        matched = replace(matched, warnings=[*matched.warnings, said])
    if not has_durations:
        return matched
    first, second = (
        side.assign(better=side["better"].mask(cannot_decide(side))) for side in (matched.base, matched.new)
    )
    # A GPU that reads no DRAM has no hit rate for it.
    lost = matched.lost - int(only_explains(matched.only_base).sum())
    return replace(matched, base=first, new=second, lost=lost)


def _differing_cases(matched: Matched, base: Run, new: Run, keys: Sequence[str]) -> "pd.Index[str]":
    first, second = _by_job(base, keys), _by_job(new, keys)
    both = pd.concat([first, second])
    varied = [key for key in keys if both[key].nunique() > 1]
    if not varied:
        return pd.Index([], dtype=object)
    before, after = _by_case(matched.base, first[varied]), _by_case(matched.new, second[varied])
    return before.index[(before != after.reindex(before.index)).any(axis="columns")]


def _by_job(run: Run, keys: Sequence[str]) -> pd.DataFrame:
    """0 where a job has no such key."""
    jobs = run.rows.drop_duplicates("job_id")
    values = pd.DataFrame({key: run.column(key, jobs) for key in keys}, index=jobs.index, dtype=object)
    return values.set_axis(jobs["job_id"].astype(object)).where(lambda table: table.notna(), 0)


def _by_case(rows: pd.DataFrame, by_job: pd.DataFrame) -> pd.DataFrame:
    firsts = rows.drop_duplicates("case")
    return by_job.reindex(firsts["job_id"].astype(object)).set_axis(firsts["case"].astype(object))

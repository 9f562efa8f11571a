"""One row for each metric of each case, from the rows of its processes."""

from collections.abc import Sequence

import pandas as pd

from runner.results import schema
from runner.results.run import Run

# Rows that differ in any of these are never pooled, although they share a case.
CONDITIONS = ("run", "gpu_name", "driver_version", "timer", "had_company")
DESCRIPTION = ("metric", "unit", "better", "exact")
STATISTICS = ("repeats", "samples", "p50", "p50_min", "p50_max", "mean", "p95", "p99")
_NOT_CONFIG = {"job_id", "repeat", "run", "summary_row", *schema.TRAILING_COLUMNS}
# A workload may call its own columns what the summary calls its.
_RENAMED = {
    name: f"case_{name}" for name in ("run", "summary_row", *STATISTICS) if name not in schema.RESERVED
}


def combine(runs: Sequence[Run]) -> pd.DataFrame:
    """The runs' rows. `summary_row` says which row of the summary each one goes into."""
    names = [run.path.resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = [str(run.path) for run in runs]
    named = [
        run.rows.rename(columns=_RENAMED).assign(run=name) for run, name in zip(runs, names, strict=True)
    ]
    rows = pd.concat([frame for frame in named if len(frame)] or named[:1], ignore_index=True)
    keys = [name for name in (*CONDITIONS, "case", "metric", "unit") if name in rows]
    return rows.assign(
        device=rows["device"].str.replace(r"^cuda:\d+$", "cuda", regex=True),
        summary_row=rows.groupby(keys, sort=False, dropna=False).ngroup(),
    )


def config_columns(table: pd.DataFrame) -> list[str]:
    """The columns that say what was measured."""
    return [name for name in table.columns if name not in _NOT_CONFIG and name not in STATISTICS]


def summarize(rows: pd.DataFrame) -> pd.DataFrame:
    """Each statistic is the median over the processes. `p50_min` and `p50_max` show how those differ."""
    groups = rows.groupby("summary_row")
    labels = [*config_columns(rows), *(name for name in CONDITIONS if name in rows), "case", *DESCRIPTION]
    firsts = rows.drop_duplicates("summary_row").set_index("summary_row")[labels]
    statistics = groups.agg(
        repeats=("job_id", "size"),
        samples=("count", "sum"),
        p50=("p50", "median"),
        p50_min=("p50", "min"),
        p50_max=("p50", "max"),
        mean=("mean", "median"),
        p95=("p95", "median"),
        p99=("p99", "median"),
    )
    return firsts.join(statistics)

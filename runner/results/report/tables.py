"""A part's figures as tables for people."""

from itertools import accumulate
from typing import Any

import pandas as pd

from runner.results.display import format_value
from runner.results.rates import TAIL_NOTE
from runner.results.report.axes import Part, column_title
from runner.results.report.charts import spread
from runner.results.report.planning import PYTHON_MARK
from runner.results.schema import parse_case

TIMER_NOTE = (
    f"{PYTHON_MARK.strip()} Timed through Python, which adds its own cost to each call. "
    "The other times were taken natively, or by the GPU's events."
)
_CELL_WIDTH = 9
_MAX_DEPENDENT = 3
_UNSAID = ("case", "timer", "had_company", "requested_bytes", "sizes")


def mixes_timers(part: Part) -> bool:
    return bool(part.table.loc[part.table["unit"] == "us", "timer"].nunique() > 1)


def tail_note(part: Part) -> str:
    return TAIL_NOTE if (part.table["p95"] < part.table["p50"]).any() else ""


def medians(part: Part, limit: int, width: int = 200) -> tuple[pd.DataFrame, int, bool]:
    """Cases against metrics, in `width` characters.

    Also gives how many leading columns are labels, and whether it is complete.
    """
    axes = part.independent_axes()
    every_case = part.groups(axes)
    cases = spread(every_case, limit)
    metrics = list(part.table.sort_values("better", key=pd.isna, kind="stable")["metric"].unique())
    names = [label for label, _ in cases]
    fitting = _fitting(metrics, width - max(map(len, names)) - 8 * len(axes))
    cases_fit = _fitting(names, width - max(map(len, metrics))) == len(cases)
    across = cases_fit and (len(metrics) > len(cases) or fitting < len(metrics))
    shown = metrics[: 2 * limit if across else fitting]
    mixed = mixes_timers(part)
    lines = []
    for _, rows in cases:
        table: list[Any] = list(part.table.loc[rows].itertuples())
        cells = {row.metric: _median(row, mixed) for row in table}
        lines.append([cells.get(metric, "") for metric in shown])
    complete = len(shown) == len(metrics) and len(cases) == len(every_case)
    if across:
        header = ["metric", *(label or "median" for label, _ in cases)]
        return pd.DataFrame(zip(shown, *lines, strict=True), columns=header), 1, complete
    places = [part.codes.loc[rows[0]] for _, rows in cases]
    labels = [[axis.labels[place[axis.name]] for axis in axes] for place in places]
    body = [[*cells, *line] for cells, line in zip(labels, lines, strict=True)]
    return pd.DataFrame(body, columns=[*(axis.title for axis in axes), *shown]), len(axes), complete


def details(part: Part, limit: int | None = None) -> tuple[pd.DataFrame, int]:
    """A line for each metric of each case. Also gives how many leading columns are labels."""
    axes = part.independent_axes()
    dependent = [axis for axis in part.axes.values() if axis not in axes and axis.name not in _UNSAID]
    dependent = [axis for axis in dependent if not axis.is_implied]
    order = part.codes.sort_values([axis.name for axis in axes], kind="stable").index[:limit]
    axes += dependent if len(dependent) <= _MAX_DEPENDENT else []
    mixed = mixes_timers(part)
    rows: list[Any] = list(part.table.loc[order].itertuples())
    places = part.codes.loc[order, [axis.name for axis in axes]].to_numpy().tolist()
    body = [
        [*(axis.labels[code] for axis, code in zip(axes, place, strict=True)), *_line(row, mixed)]
        for place, row in zip(places, rows, strict=True)
    ]
    header = ["metric", "median", "processes' medians", "mean", "p95", "p99", "processes", "samples"]
    titles = [axis.title for axis in axes]
    titles = [column_title(axis.name) if titles.count(axis.title) > 1 else axis.title for axis in axes]
    return pd.DataFrame(body, columns=[*titles, *header]), len(axes) + 1


def settings(part: Part) -> dict[str, str]:
    """What is the same in every row. Of a config group's many parameters, only those that were set."""
    overridden = parse_case(part.table["case"].iloc[0])
    hidden = ("workload", "run", "gpu_name", "driver_version", *_UNSAID)
    return {
        column_title(name): label
        for name, label in part.fixed.items()
        if name not in hidden and ("." not in name or name.startswith("workload.") or name in overridden)
    }


def _fitting(headings: list[str], width: int) -> int:
    """How many of these columns fit, and at least one."""
    widths = accumulate(max(len(heading), _CELL_WIDTH) + 2 for heading in headings)
    return max(sum(total <= width for total in widths), 1)


def _median(row: Any, mixed: bool) -> str:
    return format_value(row.p50, row.unit, row.metric) + (
        PYTHON_MARK if mixed and row.timer == "python" else ""
    )


def _line(row: Any, mixed: bool) -> list[str]:
    extent = " to ".join(format_value(value, row.unit, row.metric) for value in (row.p50_min, row.p50_max))
    single = row.samples == row.repeats
    others = [
        "" if single else format_value(value, row.unit, row.metric) for value in (row.mean, row.p95, row.p99)
    ]
    counts = [f"{row.repeats:,}", f"{row.samples:,.0f}" if row.samples else ""]
    return [row.metric, _median(row, mixed), extent if row.p50_min < row.p50_max else "", *others, *counts]

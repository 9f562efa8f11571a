"""What a chart shows, in a sentence. It describes; only `compare` tests."""

from typing import Any

import numpy as np
import pandas as pd

from runner.results.display import format_number, format_value, shorten
from runner.results.report.axes import Axis
from runner.results.report.charts import Values

TIMES = "\N{MULTIPLICATION SIGN}"


def ranking(rows: pd.DataFrame) -> str:
    """The best and the worst `category`, and those that the processes cannot tell from the best."""
    ascending = rows["better"].iloc[0] != "higher"
    ranked: list[Any] = list(rows.sort_values("p50", ascending=ascending, kind="stable").itertuples())
    best, worst = ranked[0], ranked[-1]
    if best.p50 == worst.p50:
        return f"All are {format_value(best.p50, best.unit)}."
    first, last = ("Lowest", "Highest") if ascending else ("Highest", "Lowest")
    close = [row for row in ranked[1:] if _overlap(row, best)]
    names = (
        ", ".join(shorten(row.category, 40) for row in close) if len(close) < 3 else f"{len(close)} others"
    )
    tie = f" (level with {names})" if close else ""
    return f"{first}: {_named(best)}{tie}. {last}: {_named(worst)}{_factor(worst.p50, best.p50)}."


def against_the_first(series: dict[str, pd.DataFrame]) -> str:
    """Each series over the first, as the geometric mean of the categories that both have."""
    (first, reference), *others = ((name, rows.set_index("category")["p50"]) for name, rows in series.items())
    clauses = []
    for name, values in others:
        ratios = (values / reference).dropna()
        if len(ratios) and ((ratios > 0) & np.isfinite(ratios)).all():
            clauses.append(f"{shorten(name, 40)} is {format_number(np.exp(np.log(ratios).mean()))}{TIMES}")
    return f"{', '.join(clauses)} {shorten(first, 40)}, in the geometric mean." if clauses else ""


def trend(rows: pd.DataFrame, axis: Axis) -> str:
    """Both ends of a line, and its best point if that lies between them."""
    points: list[Any] = list(rows.itertuples())
    first, last = points[0], points[-1]

    def at(point: Any) -> str:
        return f"{format_value(point.p50, point.unit)} at {axis.describe(point.code)}"

    change = " (level)" if _overlap(first, last) else _factor(last.p50, first.p50)
    sentence = f"{at(first)}, {at(last)}{change}."
    if first.better == "lower":
        best = min(points, key=lambda point: point.p50)
        clear = best.p50_max < min(first.p50_min, last.p50_min)
    else:
        best = max(points, key=lambda point: point.p50)
        clear = first.better == "higher" and best.p50_min > max(first.p50_max, last.p50_max)
    return f"{sentence} Best: {at(best)}." if clear and axis.name != "size_bytes" else sentence


def error(labels: list[str], simulated: Values, measured: Values, unit: str) -> str:
    if unit == "ratio" and max(simulated.max(), measured.max()) <= 1:
        errors, suffix, kept = (simulated - measured) * 100, " points", np.arange(len(labels))
    else:
        kept = np.flatnonzero(measured)
        errors, suffix = (simulated[kept] / measured[kept] - 1) * 100, "%"
    if not len(kept):
        return "Every measured value is zero."
    worst = int(np.abs(errors).argmax())
    scope = f"{len(kept):,}" + (" that are not zero" if len(kept) < len(labels) else "")
    name = shorten(labels[kept[worst]], 50)
    return f"Mean absolute error {np.abs(errors).mean():.1f}{suffix}" + (
        f" over {scope}. Worst: {name}, {errors[worst]:+.1f}{suffix}." if len(labels) > 1 else "."
    )


def _overlap(one: Any, other: Any) -> bool:
    """Whether the ranges of their processes' medians meet."""
    return bool(one.p50_min <= other.p50_max and other.p50_min <= one.p50_max)


def _named(row: Any) -> str:
    return f"{shorten(row.category, 50)}, {format_value(row.p50, row.unit)}"


def _factor(value: float, reference: float) -> str:
    return f" ({format_number(value / reference)}{TIMES})" if value > 0 and reference > 0 else ""

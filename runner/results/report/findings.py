"""What a chart shows, in a sentence. It describes; only `compare` tests."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from runner.results.display import format_number, format_value, listed, shorten
from runner.results.report.axes import Axis
from runner.results.report.charts import Values, heavy_tailed

TIMES = "\N{MULTIPLICATION SIGN}"
NEAR = 0.02
_GROWS = 2


def ranking(rows: pd.DataFrame) -> str:
    """The best and the worst `category`, and those that the processes cannot tell from the best."""
    ascending = rows["better"].iloc[0] != "higher"
    ranked: list[Any] = list(rows.sort_values("p50", ascending=ascending, kind="stable").itertuples())
    best, worst = ranked[0], ranked[-1]
    if best.p50 == worst.p50:
        return f"All are {format_value(best.p50, best.unit)}."
    first, last = ("Lowest", "Highest") if ascending else ("Highest", "Lowest")
    close = [row for row in ranked[1:] if are_level(row, best)]
    names = (
        ", ".join(shorten(row.category, 40) for row in close) if len(close) < 3 else f"{len(close)} others"
    )
    tie = f" (level with {names})" if close else ""
    return f"{first}: {_named(best)}{tie}. {last}: {_named(worst)}{factor(worst.p50, best.p50)}."


def against_the_first(series: dict[str, pd.DataFrame], things: str) -> str:
    """Each series over the first, as the geometric mean of the categories that both have."""
    (first, reference), *others = ((name, rows.set_index("category")["p50"]) for name, rows in series.items())
    clauses = []
    for name, values in others:
        ratios = (values / reference).dropna()
        if len(ratios) and ((ratios > 0) & np.isfinite(ratios)).all():
            clauses.append(f"{shorten(name, 40)} is {format_number(np.exp(np.log(ratios).mean()))}{TIMES}")
    mean = f"in the geometric mean over {things}, each of which counts the same"
    return f"{', '.join(clauses)} {shorten(first, 40)}, {mean}." if clauses else ""


def growth(series: dict[str, pd.DataFrame], axis: Axis) -> list[str]:
    """Which of several times grow along the axis, and which is then the largest."""
    ends = {name: line.iloc[[0, -1]] for name, line in series.items()}
    first, last = (pick(code for line in ends.values() for code in line["code"]) for pick in (min, max))
    values = {
        name: line["p50"].tolist() for name, line in ends.items() if list(line["code"]) == [first, last]
    }
    ratios = {name: end / start for name, (start, end) in values.items() if start > 0 and end > 0}
    if not ratios:
        return []
    growing = sorted((name for name in ratios if ratios[name] >= _GROWS), key=lambda name: -ratios[name])
    span = f"From {axis.describe(first)} to {axis.describe(last)}"
    texts = {name: " to ".join(format_value(value, "us") for value in pair) for name, pair in values.items()}
    changes = [f"{name} from {texts[name]} ({times(ratios[name])})" for name in growing[:3]]
    found = [f"{span}, these grow most: {listed(changes)}." if growing else f"{span}, no time doubles."]
    dearest = max(values, key=lambda name: values[name][1])
    said = (
        f"The dearest at {axis.describe(last)} is {dearest}, with {format_value(values[dearest][1], 'us')}."
    )
    flat = [name for name in ratios if name not in growing]
    return [*found, said + f" These do not double: {listed(flat)}." * bool(growing and flat)]


def trend(series: dict[str, pd.DataFrame], axis: Axis) -> str:
    """Both ends of the highest line, and where along the axis it pays to be."""
    label, line = max(series.items(), key=lambda item: (len(item[1]), item[1]["p50"].max()))
    points: list[Any] = list(line.itertuples())
    first, last = points[0], points[-1]
    if first is last:
        return ""

    def place(code: int) -> str:
        return axis.labels[code] if axis.is_size else axis.describe(code)

    def at(point: Any) -> str:
        return f"{format_value(point.p50, point.unit)} at {place(point.code)}"

    change = " (level)" if are_level(first, last) else factor(last.p50, first.p50)
    sentence = f"{f'For {shorten(label, 50)}, ' if label else ''}{at(first)}, {at(last)}{change}."
    if first.better not in ("lower", "higher") or axis.name == "size_bytes":  # a size is given, not chosen
        return sentence
    enough = _good_from(series.values())
    if first.code < enough < last.code:
        return f"{sentence} From {place(int(enough))} on, each line is within {NEAR:.0%} of its best."
    best = (min if first.better == "lower" else max)(points, key=lambda point: point.p50)
    clear = not any(
        are_level(best, end) or abs(end.p50 - best.p50) <= NEAR * abs(best.p50) for end in (first, last)
    )
    return f"{sentence} Best: {at(best)}." if clear else sentence


def tail(rows: pd.DataFrame) -> str:
    """A caution about the row whose mean is furthest above its median. `category` names the rows."""
    if (heavy := heavy_tailed(rows)).empty:
        return ""
    row = heavy.iloc[int((heavy["mean"] / heavy["p50"]).argmax())]
    mean = format_value(row["mean"], row["unit"])
    return f"Heavy tail: the mean is {mean} for {shorten(row['category'], 60)}."


def plateau(costs: pd.Series) -> pd.Series:
    """Which of a line's costs stay near the lowest until its end."""
    near: pd.Series = costs - costs.min() <= NEAR * abs(costs.min())
    return near[::-1].cummin()[::-1]


def has_knee(costs: pd.Series) -> bool:
    """On a gentle slope, the start of the plateau is no better than the worst."""
    flat = costs[plateau(costs)]
    return bool(len(flat) and costs.max() - flat.iloc[0] > NEAR * abs(costs.min()))


def _good_from(lines: Collection[pd.DataFrame]) -> float:
    """The position from which every line stays near its best, if that gains something; else infinity."""
    costs = [
        line.set_index("code")["p50"] * (1 if line["better"].iloc[0] == "lower" else -1) for line in lines
    ]
    if not any(map(has_knee, costs)):
        return np.inf
    return float(max(min(line.index[plateau(line)], default=np.inf) for line in costs))


def error(metric: str, labels: list[str], simulated: Values, measured: Values) -> str:
    if (simulated == measured).all():
        return "All are equal."
    if metric.endswith("_rate") and max(simulated.max(), measured.max()) <= 1:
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


def are_level(one: Any, other: Any) -> bool:
    """Whether the ranges of their processes' medians meet."""
    return bool(one.p50_min <= other.p50_max and other.p50_min <= one.p50_max)


def _named(row: Any) -> str:
    return f"{shorten(row.category, 50)}, {format_value(row.p50, row.unit)}"


def times(ratio: float) -> str:
    """With the digits that tell a small change from none."""
    is_small = 0.0005 <= abs(ratio - 1) < 0.0095
    return (
        f"{ratio:.3f}" if is_small else f"{ratio:.2f}" if 0.1 <= ratio < 10 else format_number(ratio)
    ) + TIMES


def factor(value: float, reference: float) -> str:
    return f" ({format_number(value / reference)}{TIMES})" if value > 0 and reference > 0 else ""

"""Choosing the charts that suit a part's axes."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from runner.results.report import findings
from runner.results.report.axes import Axis, Part
from runner.results.report.charts import Bars, Chart, Gallery, Lines, Parity, Shares, spread

MAX_SERIES = 8
PYTHON_MARK = " \N{DAGGER}"
_MAX_BARS = 24
_MAX_FACETS = 6
_MAX_METRICS = 48
_MAX_GROUPED = 4
_STALL, _HARDWARE = "stall_", "hardware_"

_LINES = "Lines join medians. Bands reach up to p95. Whiskers span the medians of the separate processes."
_BARS = "Medians. Whiskers span the medians of the separate processes."
_OVERVIEW = "Medians."

Placed = tuple[str, str, Chart]  # with the heading and explanation of its gallery


def plan(part: Part) -> list[Gallery]:
    metrics = by_metric(part)
    stalls = [name for name in metrics if name.startswith(_STALL)]
    stalls = stalls if len(stalls) > 1 else []
    paired = [name for name in metrics if _HARDWARE + name in metrics]
    folded = {*stalls, *(_HARDWARE + name for name in paired)}
    plain = [metrics[name] for name in metrics if name not in folded][:_MAX_METRICS]
    # A flat line says no more than the table, unless there is nothing else to draw.
    varying = [one for one in plain if one.table["p50"].nunique() > 1]
    drawn = [placed for one in varying or plain for placed in _by_axes(one)]
    placed = [
        *(placed for name in paired for placed in _parity(metrics[name], metrics[_HARDWARE + name])),
        *_overviews(drawn),
        *drawn,
        *_side_by_side([one for one in plain if len(one.table) == 1]),
        *(_stalls(part.select(part.table.index[part.table["metric"].isin(stalls)])) if stalls else ()),
    ]
    galleries: dict[str, Gallery] = {}
    for heading, explanation, chart in placed:
        galleries.setdefault(heading, Gallery(heading, explanation)).charts.append(chart)
    return list(galleries.values())


def by_metric(part: Part) -> dict[str, Part]:
    """In the order of recording, but those with a better direction first."""
    groups = part.table.groupby(["metric", "unit"], sort=False)
    units = part.table.groupby("metric")["unit"].nunique()
    found = {
        f"{metric} ({unit})" if units[metric] > 1 else str(metric): part.select(table.index)
        for (metric, unit), table in groups
    }
    return dict(sorted(found.items(), key=lambda item: bool(item[1].table["better"].isna().all())))


def marked(label: str, rows: pd.DataFrame, among: pd.DataFrame) -> str:
    """Where native and Python timers meet, the latter carry a mark."""
    mixed = among["timer"].nunique() > 1
    return label + PYTHON_MARK if mixed and (rows["timer"] == "python").any() else label


def _by_axes(metric: Part) -> Iterator[Placed]:
    axes = metric.independent_axes()
    if not axes:
        return
    quantities = [axis for axis in axes if axis.is_numeric and not metric.has_nulls(axis)]
    names = [axis for axis in axes if axis not in quantities]
    longest = max(quantities, key=metric.count, default=None)
    x = longest if longest and (metric.count(longest) > 2 or not names) else None
    others = [axis for axis in axes if axis is not x]
    compared = _compared(metric, [axis for axis in others if axis in names] or others)
    rest = [axis for axis in others if axis not in compared]
    if x is None and compared[0].is_identifier and rest and metric.count(rest[0]) <= _MAX_GROUPED:
        grouped, rest = rest[:1], rest[1:]
    else:
        grouped = []
    facets = metric.groups(rest)
    for facet, index in spread(facets, _MAX_FACETS):
        one = metric.select(index)
        where = f" at {facet}" if facet else ""
        charts = _with_lines(one, x, compared, where) if x else [_bars(one, compared, grouped, where)]
        for heading, explanation, chart in charts:
            if len(facets) > _MAX_FACETS:
                explanation += f" Drawn for {_MAX_FACETS} of {len(facets):,} values of {_titles(rest)}."
            yield heading, explanation, chart


def _compared(metric: Part, candidates: list[Axis]) -> list[Axis]:
    """The axis whose values share a chart, with the options that only some of those values have."""
    if not candidates:
        return []
    complete = [axis for axis in candidates if not metric.has_nulls(axis)] or candidates
    main = max(complete, key=lambda axis: (axis.name == "run", metric.count(axis)))
    joined = [main, *(axis for axis in candidates if axis is not main and metric.has_nulls(axis))]
    return joined if len(metric.groups(joined)) <= 2 * MAX_SERIES else [main]


def _with_lines(metric: Part, x: Axis, compared: list[Axis], where: str) -> Iterator[Placed]:
    groups = metric.groups(compared)
    kept = _most_telling(metric, groups, compared, MAX_SERIES)
    table = metric.table.assign(code=metric.codes[x.name])
    series = {
        marked(label, table.loc[rows], table): table.loc[rows].sort_values("code") for label, rows in kept
    }
    chart = Lines(**_described(metric), axis=x, series=series, omitted=_omitted(kept, groups))
    label, line = max(series.items(), key=lambda item: (len(item[1]), item[1]["p50"].iloc[-1]))
    if len(line) > 1:
        chart.finding = (f"{label}: " if label else "") + findings.trend(line, x)
    each = f", for each {_titles(compared)}" if compared else ""
    yield f"Against {x.title}{where}{each}", _LINES, chart

    last = metric.select(table.index[table["code"] == table["code"].max()])
    is_choice = compared and not (compared[0].is_numeric or compared[0].is_identifier)
    if is_choice and chart.better and len(last.table) > 2:
        chart.finding = ""
        place = x.describe(int(table["code"].max()))
        yield _bars(last, compared, [], f"{where}, {place}" if where else f" at {place}")


def _bars(metric: Part, compared: list[Axis], grouped: list[Axis], where: str) -> Placed:
    groups = metric.groups(compared)
    series_rows = metric.groups(grouped)
    kept = _most_telling(metric, groups, compared, _MAX_BARS // len(series_rows))
    table = metric.table.assign(category="")
    for label, rows in groups[: 50 * _MAX_BARS] + kept:
        table.loc[rows, "category"] = marked(label, table.loc[rows], table)
    categories = [str(table.loc[rows[0], "category"]) for _, rows in kept]
    shown = table["category"].isin(categories)
    series = {label: table.loc[rows][shown[rows]] for label, rows in series_rows}
    chart = Bars(**_described(metric), categories=categories, series=series, omitted=_omitted(kept, groups))
    if not grouped and len(table) > 1 and table["category"].ne("").all():
        chart.finding = findings.ranking(table)
    return f"By {_titles([*compared, *grouped])}{where}", _BARS, chart


def _most_telling(
    metric: Part, groups: list[tuple[str, Any]], axes: list[Axis], limit: int
) -> list[tuple[str, Any]]:
    """All if they fit. Otherwise a spread of quantities, or the largest of named things."""
    if len(groups) <= limit or axes[0].is_numeric:
        return spread(groups, limit)
    largest = metric.table["p50"].groupby([metric.codes[axis.name] for axis in axes]).max()
    return [groups[place] for place in sorted(largest.reset_index(drop=True).nlargest(limit).index)]


def _overviews(drawn: list[Placed]) -> Iterator[Placed]:
    """Single lines of times over one axis also go into one chart, where the dear calls stand out."""
    alike: dict[str, list[Lines]] = {}
    for heading, _, chart in drawn:
        if (
            isinstance(chart, Lines)
            and list(chart.series) == [""]
            and (chart.unit, chart.better) == ("us", "lower")
        ):
            alike.setdefault(heading, []).append(chart)
    for heading, charts in alike.items():
        if 3 <= len(charts) <= 10:
            everything = pd.concat([chart.series[""] for chart in charts])
            series = {marked(chart.title, chart.series[""], everything): chart.series[""] for chart in charts}
            overview = Lines(title="", unit="us", axis=charts[0].axis, series=series, is_overview=True)
            yield f"All times a{heading[1:]}", _OVERVIEW, overview


def _side_by_side(singles: list[Part]) -> Iterator[Placed]:
    """Where nothing varies, the metrics themselves are compared."""
    if not singles:
        return
    table = pd.concat([one.table for one in singles])
    for unit, rows in table.groupby("unit", sort=False):
        if len(rows) > 1 and unit not in ("count", "ratio"):
            names = [marked(rows["metric"].iloc[n], rows.iloc[[n]], rows) for n in range(len(rows))]
            shown = rows.assign(category=names)[:_MAX_BARS]
            title = {"us": "times", "B": "bytes", "B/s": "bandwidths", "1/s": "rates"}.get(
                str(unit), str(unit)
            )
            chart = Bars(title=title, unit=str(unit), categories=names[:_MAX_BARS], series={"": shown})
            chart.omitted = _omitted(names[:_MAX_BARS], names)
            yield "By metric", _BARS, chart


def _parity(simulated: Part, measured: Part) -> Iterator[Placed]:
    keys = [name for name in ("run", "case") if name in simulated.table]
    labels = pd.Series("", index=simulated.table.index)
    for label, rows in simulated.groups(simulated.independent_axes()):
        labels[rows] = label
    both = simulated.table.assign(label=labels).merge(measured.table[[*keys, "p50"]], on=keys)
    if len(both):
        ours, theirs = both["p50_x"].to_numpy(float), both["p50_y"].to_numpy(float)
        title, unit, names = both["metric"].iloc[0], both["unit"].iloc[0], both["label"].tolist()
        chart = Parity(title=title, unit=unit, labels=names, simulated=ours, measured=theirs)
        chart.finding = findings.error(names, ours, theirs, unit)
        yield "Simulated against measured", "A point on the diagonal is exact.", chart


def _stalls(part: Part) -> Iterator[Placed]:
    axes = part.independent_axes()
    case = part.codes.groupby([axis.name for axis in axes]).ngroup() if axes else 0
    wide = part.table.assign(place=case).pivot_table("p50", "place", "metric", fill_value=0.0)
    wide = wide.set_axis([label or "all" for label, _ in part.groups(axes)])
    wide = wide.rename(columns=lambda name: name.removeprefix(_STALL))[wide.sum(axis="columns") > 0]
    if wide.empty:
        return
    shares = wide.div(wide.sum(axis="columns"), axis="index")
    reasons = shares.mean().sort_values(ascending=False)
    main = list(reasons[reasons > 0].index[: MAX_SERIES - 1])
    rest = shares.drop(columns=main).sum(axis="columns")
    shares = shares[main].assign(**({"the rest": rest} if rest.any() else {}))
    places = spread(range(len(shares)), _MAX_BARS)
    chart = Shares(title="", unit="ratio", shares=shares.iloc[places], omitted=_omitted(places, shares.index))
    chart.finding = f"The largest stall reason is {main[0]}: {reasons.iloc[0]:.0%} on average."
    yield "Stalls", "Each reason's share of the case's stalls.", chart


def _described(metric: Part) -> dict[str, Any]:
    row = metric.table.iloc[0]
    better = row["better"] if isinstance(row["better"], str) else None
    return {"title": row["metric"], "unit": row["unit"], "better": better}


def _titles(axes: Sequence[Axis]) -> str:
    return " and ".join("thread count" if axis.name == "threads" else axis.title for axis in axes)


def _omitted(kept: Sequence[object], everything: Any) -> str:
    return f"{len(kept)} of {len(everything):,} are drawn." if len(kept) < len(everything) else ""

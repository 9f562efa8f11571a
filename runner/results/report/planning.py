"""Choosing the charts that suit a part's axes."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from runner.results.display import listed
from runner.results.report import findings
from runner.results.report.axes import Axis, Part
from runner.results.report.charts import (
    Bars,
    Chart,
    Gallery,
    Lines,
    Parity,
    Shares,
    has_tail,
    heavy_tailed,
    spread,
)
from runner.results.schema import PROGRAMS

ONE_PROCESS = "One process each: small differences may be noise. Add repeats=5 to see."
_MAX_LINES = 10
_MAX_REASONS = 7
PYTHON_MARK = " \N{DAGGER}"
_MAX_BARS = 32
_MAX_UNFOLDED = 6
_CHARTS_OF_A_KIND = 24
MAX_METRICS = 48
_MAX_GROUPED = 4
_STALL, _HARDWARE = "stall_", "hardware_"
_UNLIKE_HARDWARE = ("kernel_time",)  # the measured one includes what the profiler adds
_QUANTITIES = {"us": "times", "B": "bytes", "B/s": "bandwidths", "1/s": "rates"}

Placed = tuple[str, str, Chart]  # with the heading and explanation of its gallery


def plan(part: Part) -> list[Gallery]:
    if "verdict" in part.axes and not part.axes["verdict"].is_numeric:  # sentences, which suit only a table
        return []
    metrics = by_metric(part)
    stalls = [name for name in metrics if name.startswith(_STALL)]
    stalls = stalls if len(stalls) > 1 else []
    paired = [name for name in metrics if _HARDWARE + name in metrics and name not in _UNLIKE_HARDWARE]
    special = {*stalls, *(_HARDWARE + name for name in paired)}
    plain = [metrics[name] for name in metrics if name not in special][:MAX_METRICS]
    # Flat lines are left to the table, but for the leading metric, where "no effect" is the answer.
    telling = plain[:1] + [one for one in plain[1:] if one.table["p50"].nunique() > 1]
    max_facets = min(max(_CHARTS_OF_A_KIND // max(len(telling), 1), 2), 6)
    drawn = [placed for one in telling for placed in by_axes(one, max_facets)]
    drawn.sort(key=lambda placed: not _shows_scaling(placed[2]))
    placed = [
        *(placed for name in paired for placed in _parity(metrics[name], metrics[_HARDWARE + name])),
        *overviews(drawn),
        *drawn,
        *_side_by_side([one for one in plain if len(one.table) == 1]),
        *(_stalls(part.select(part.table.index[part.table["metric"].isin(stalls)])) if stalls else ()),
    ]
    # A long list of counters would bury the few metrics that decide anything.
    undirected = {chart.title for *_, chart in drawn if not chart.better}
    fold = len(undirected) > _MAX_UNFOLDED and any(chart.better for *_, chart in drawn)
    galleries: dict[str, Gallery] = {}
    for heading, explanation, chart in placed:
        folded = fold and isinstance(chart, Lines | Bars) and chart.title in undirected
        key = f"{heading}: other metrics" if folded else heading
        galleries.setdefault(key, Gallery(key, explanation, is_folded=folded)).charts.append(chart)
    for gallery in galleries.values():
        gallery.explanation = " ".join(filter(None, [*marks(gallery), gallery.explanation.strip()]))
    return sorted(galleries.values(), key=lambda gallery: gallery.is_folded)


def _shows_scaling(chart: Chart) -> bool:
    return isinstance(chart, Lines) and chart.axis.name == "threads" and chart.better == "higher"


def marks(gallery: Gallery) -> Iterator[str]:
    """What the marks mean, of those that it has."""
    charts = [chart for chart in gallery.charts if isinstance(chart, Lines | Bars)]
    if not charts or (isinstance(charts[0], Lines) and charts[0].is_overview):
        return
    rows = pd.concat([rows for chart in charts for rows in chart.series.values()])
    if (rows["samples"] != 1).any():
        yield "Medians."
    if isinstance(charts[0], Lines) and has_tail(rows):
        is_low = (rows["p95"] < rows["p50"]).any()
        yield "Bands reach to p95, on the slow side." if is_low else "Bands reach up to p95."
    if isinstance(charts[0], Lines) and len(heavy_tailed(rows)):
        yield "Dashed lines are means, where those reach twice the median."
    if (rows["p50_max"] > rows["p50_min"]).any():
        yield "Whiskers span the medians of the separate processes."
    elif caution := noise_caution(rows):
        yield caution


def noise_caution(rows: pd.DataFrame) -> str:
    is_unsure = (rows["repeats"] == 1).all() and (~rows["exact"] & rows["better"].notna()).any()
    return ONE_PROCESS * bool(is_unsure)


def by_metric(part: Part) -> dict[str, Part]:
    """In the order of recording, but those with a better direction first."""
    groups = part.table.groupby(["metric", "unit"], sort=False)
    units = part.table.groupby("metric")["unit"].nunique()
    found = {
        f"{metric} ({unit})" if units[str(metric)] > 1 else str(metric): part.select(table.index)
        for (metric, unit), table in groups
    }
    return dict(sorted(found.items(), key=lambda item: bool(item[1].table["better"].isna().all())))


def marked(label: str, rows: pd.DataFrame, among: pd.DataFrame) -> str:
    """Where native and Python timers meet, the latter carry a mark."""
    mixed = among["timer"].nunique() > 1
    return label + PYTHON_MARK if mixed and (rows["timer"] == "python").any() else label


def by_axes(metric: Part, max_facets: int) -> Iterator[Placed]:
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
    for facet, index in spread(facets, max_facets):
        one = metric.select(index)
        where = f" at {facet}" if facet else ""
        if x is None:
            charts = [_bars(one, compared, grouped, where)]
        else:
            charts = [_lines(one, x, compared, where)]
            charts += _bars_at_the_end(one, x, compared, facet) if facet == facets[-1][0] else []
        for heading, explanation, chart in charts:
            if len(facets) > max_facets:
                explanation += f" Drawn for {max_facets} of {len(facets):,} values of {_titles(rest)}."
            yield heading, explanation, chart


def _compared(metric: Part, candidates: list[Axis]) -> list[Axis]:
    """The axis whose values share a chart, with the options that only some of them have."""
    if not candidates:
        return []
    complete = [axis for axis in candidates if not metric.has_nulls(axis)] or candidates
    main = max(complete, key=lambda axis: (axis.name == "run", metric.count(axis)))
    joined = [
        axis
        for axis in candidates
        if axis is main or metric.has_nulls(axis) or (axis.is_identifier and main.is_identifier)
    ]
    joined.sort(key=metric.has_nulls)
    combinations = metric.codes[[axis.name for axis in joined]].drop_duplicates()
    return joined if len(combinations) <= _MAX_BARS else [main]


def _lines(metric: Part, x: Axis, compared: list[Axis], where: str) -> Placed:
    groups = metric.groups(compared)
    kept = _most_telling(metric, groups, compared, _MAX_LINES)
    table = metric.table.assign(code=metric.codes[x.name])
    series = {
        marked(label, table.loc[rows], table): table.loc[rows].sort_values("code") for label, rows in kept
    }
    chart = Lines(**_described(metric), axis=x, series=series, omitted=_omitted(kept, groups))
    if not _are_choices(compared):
        caution = findings.tail(table.assign(category=metric.labels([*compared, x])))
        chart.finding = f"{findings.trend(series, x)} {caution}".strip()
    each = f", for each {_titles(compared)}" if compared else ""
    return f"Against {x.title}{where}{each}", "", chart


def _bars_at_the_end(metric: Part, x: Axis, compared: list[Axis], facet: str) -> list[Placed]:
    """Lines show how choices scale. Bars at their end say which wins."""
    end = int(metric.codes[x.name].max())
    last = metric.select(metric.table.index[metric.codes[x.name] == end])
    if not (_are_choices(compared) and last.table["better"].notna().all() and len(last.table) > 1):
        return []
    return [_bars(last, compared, [], f" at {', '.join(filter(None, [facet, x.describe(end)]))}")]


def _are_choices(axes: list[Axis]) -> bool:
    return bool(axes) and not (axes[0].is_numeric or axes[0].is_identifier)


def _bars(metric: Part, compared: list[Axis], grouped: list[Axis], where: str) -> Placed:
    groups = metric.groups(compared)
    series_rows = metric.groups(grouped)
    kept = _most_telling(metric, groups, compared, _MAX_BARS // len(series_rows))
    table = metric.table.assign(category=metric.labels(compared))
    if table["timer"].nunique() > 1:
        through_python = (table["timer"] == "python").groupby(table["category"]).transform("any")
        table.loc[through_python, "category"] += PYTHON_MARK
    categories = [str(table.at[rows[0], "category"]) for _, rows in kept]
    shown = table["category"].isin(categories)
    series = {label: table.loc[rows][shown[rows]] for label, rows in series_rows}
    chart = Bars(**_described(metric), categories=categories, series=series, omitted=_omitted(kept, groups))
    chart.marks_best = not any(axis.name in PROGRAMS for axis in compared)
    if grouped:
        every = {label: table.loc[rows] for label, rows in series_rows}
        chart.finding = findings.against_the_first(every, f"every {_titles(compared)}")
    elif len(table) > 1:
        chart.finding = f"{findings.ranking(table)} {findings.tail(table)}".strip()
    return f"By {_titles([*compared, *grouped])}{where}", "", chart


def _most_telling(
    metric: Part, groups: list[tuple[str, Any]], axes: list[Axis], limit: int
) -> list[tuple[str, Any]]:
    """All if they fit. Otherwise a spread of quantities, the best of choices, or the largest of things."""
    if len(groups) <= limit or axes[0].is_numeric:
        return spread(groups, limit)
    typical = metric.table["p50"].groupby([metric.codes[axis.name] for axis in axes]).median()
    smallest = _are_choices(axes) and metric.table["better"].iloc[0] == "lower"
    ranked = typical.reset_index(drop=True).sort_values(ascending=smallest)
    return [groups[place] for place in sorted(ranked.index[:limit])]


def overviews(drawn: list[Placed]) -> Iterator[tuple[str, str, Lines]]:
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
            caution = " Means can be far higher." if len(heavy_tailed(everything)) else ""
            series = {marked(chart.title, chart.series[""], everything): chart.series[""] for chart in charts}
            overview = Lines(title="", unit="us", axis=charts[0].axis, series=series, is_overview=True)
            yield f"All times a{heading[1:]}", f"Medians.{caution}", overview


def _side_by_side(singles: list[Part]) -> Iterator[Placed]:
    """Where nothing varies, the metrics themselves are compared."""
    if not singles:
        return
    table = pd.concat([one.table for one in singles])
    for unit, rows in table.groupby("unit", sort=False):
        if len(rows) > 1 and unit not in ("count", "ratio"):
            names = [marked(rows["metric"].iloc[n], rows.iloc[[n]], rows) for n in range(len(rows))]
            shown = rows.assign(category=names)[:_MAX_BARS]
            title = _QUANTITIES.get(str(unit), str(unit))
            chart = Bars(title=title, unit=str(unit), categories=names[:_MAX_BARS], series={"": shown})
            chart.omitted = _omitted(names[:_MAX_BARS], names)
            yield "By metric", "", chart


def _parity(simulated: Part, measured: Part) -> Iterator[Placed]:
    keys = ["run", "case"]
    labels = simulated.labels(simulated.independent_axes())
    both = simulated.table.assign(label=labels).merge(measured.table[[*keys, "p50"]], on=keys)
    if len(both):
        ours, theirs = both["p50_x"].to_numpy(float), both["p50_y"].to_numpy(float)
        title, unit, names = both["metric"].iloc[0], both["unit"].iloc[0], both["label"].tolist()
        chart = Parity(title=title, unit=unit, labels=names, simulated=ours, measured=theirs)
        chart.finding = findings.error(title, names, ours, theirs)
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
    main = list(reasons[reasons > 0].index[:_MAX_REASONS])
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
    titles = ("thread count" if axis.name == "threads" else axis.title for axis in axes)
    return listed(list(dict.fromkeys(titles)))


def _omitted(kept: Sequence[object], everything: Any) -> str:
    return f"{len(kept)} of {len(everything):,} are drawn." if len(kept) < len(everything) else ""

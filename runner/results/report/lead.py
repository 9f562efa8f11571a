"""What a report starts with: the headline metrics along the swept keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from runner.errors import InputError, suggestion
from runner.results.answer import Table
from runner.results.display import shorten
from runner.results.report import findings, planning, winners
from runner.results.report.axes import Part, column_title
from runner.results.report.charts import Chart, Gallery, Lines
from runner.results.report.contest import Contest
from runner.results.report.speedups import Study
from runner.results.schema import PROGRAMS, parse_case
from runner.results.terminal import Terminal

MAX_LEADS = 6
_MAX_METRICS = 3


@dataclass
class Lead:
    sentences: list[str]
    gallery: Gallery
    table: Table | None = None
    caption: str = ""  # what its charts need where they stand alone

    def show(self, terminal: Terminal, heading: bool) -> None:
        terminal.say(f"\n{self.gallery.heading}" if heading else "")
        for sentence in self.sentences:
            terminal.say(sentence, "bold")
        if self.gallery.explanation:
            terminal.say(self.gallery.explanation)
        if self.table:
            self.table.show(terminal)


@dataclass(frozen=True)
class Question:
    """What the user and the workloads have said about what matters."""

    headlines: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by workload
    baseline: Mapping[str, str] = field(default_factory=dict)  # values as typed, by key


def plan_leads(parts: Sequence[Part], question: Question, objective: tuple[str, str | None]) -> list[Lead]:
    """One for each kind of job in which something varies. `objective` is a metric and a direction."""
    kinds: dict[tuple[str, str], list[Part]] = {}
    for part in parts:
        kinds.setdefault((part.workload, part.kind), []).append(part)
    chosen = [
        metrics
        for (workload, _), alike in kinds.items()
        for metrics in _leading(alike, question.headlines.get(workload, ()), *objective)
        if len(metrics[0].table) > 1
    ][:MAX_LEADS]
    contests = [Contest(metrics[0], question.baseline) for metrics in chosen]
    for key, text in question.baseline.items():
        if not any(key in contest.named and _has_ratios(contest) for contest in contests):
            keys = {axis.name for one in contests if _has_ratios(one) for axis in one.choices}
            raise InputError(
                f"--baseline {key}={text}: that is no key to compare by. {suggestion(key, keys)}"
            )
    return [
        _lead(contest, metrics[1:], bool(question.headlines.get(contest.metric.workload)))
        for contest, metrics in zip(contests, chosen, strict=True)
    ]


def _leading(
    parts: Sequence[Part], headline: Sequence[str], objective: str, direction: str | None
) -> Iterator[list[Part]]:
    """The metrics to show, for each part that has the first of them."""
    directed = [_directed(part, objective, direction) for part in parts]
    present = {name for part in directed for name in part.table["metric"].unique()}
    # An objective that is recorded for each kernel is added up, which the headline's total has done.
    first = [objective] * bool((directed[0].table["metric"] == objective).any())
    names = [name for name in dict.fromkeys([*first, *headline]) if name in present]
    if not names:
        for part in [part for part in directed if len(part.table)][:1]:
            yield _dearest_first(list(planning.by_metric(part).values()))
        return
    for part in directed:
        if (part.table["metric"] == names[0]).any():
            wanted = part.select(part.table.index[part.table["metric"].isin(names)])
            metrics = planning.by_metric(wanted).values()
            yield sorted(metrics, key=lambda one: names.index(one.table["metric"].iloc[0]))


def _directed(part: Part, objective: str, direction: str | None) -> Part:
    """The rows that say which way is better."""
    better = part.table["better"]
    better = (better.mask(part.table["metric"] == objective, direction) if direction else better).dropna()
    kept = part.select(better.index)
    return replace(kept, table=kept.table.assign(better=better))


def _dearest_first(metrics: list[Part]) -> list[Part]:
    """For a workload that names no headline. Against threads, a rate says more than any time."""
    threads = metrics[0].axes.get("threads")
    scaling = threads is not None and metrics[0].count(threads) > 1

    def rank(metric: Part) -> tuple[int, float]:
        first = metric.table.iloc[0]
        if first["unit"] == "us":
            return 1, -metric.table["p50"].median()
        return 0 if scaling and first["better"] == "higher" else 2, 0

    return sorted(metrics, key=rank)


def _has_ratios(contest: Contest) -> bool:
    return bool(contest.choices) and bool((contest.rows["p50"] > 0).all())


def _lead(contest: Contest, others: list[Part], has_headline: bool) -> Lead:
    metric = contest.metric
    has_programs = any(axis.name in PROGRAMS for axis in contest.cases)
    is_study = _has_ratios(contest) and bool(has_programs or len(contest.choices) > 1 or contest.named)
    study = Study(contest) if is_study else None
    gallery = Gallery(": ".join(filter(None, [metric.workload, metric.title])), "")
    notes, caption = study.notes() if study else [], ""
    if study and len(study.means) > 1:
        sentences, gallery.charts = study.sentences(), study.charts()
        if len(contest.choices) > 1:
            caption = f"{_subject(metric)} The baseline is {study.label(study.baseline)}.".strip()
        notes.append(planning.noise_caution(metric.table))
    elif not (contest.choices or has_headline) and (overview := _overview([metric, *others])):
        _, explanation, chart = overview
        sentences, notes, gallery.charts = findings.growth(chart.series, chart.axis), [explanation], [chart]
    else:
        shown = _telling([metric, *others], has_headline)
        gallery.charts = [chart for one in shown for chart in _charts(one, contest.origin, len(shown))]
        notes += planning.marks(gallery)
        if contest.choices:
            # With no headline, a second metric is worth a sentence only as the first one's like.
            second = [one for one in shown[1:2] if has_headline or one.table["unit"].iloc[0] == contest.unit]
            contests = [contest, *(Contest(one, {}) for one in second)]
            sentences = [winners.sentence(one) for one in contests if one.choices]
        else:
            sentences = [f"{chart.title}: {chart.finding}" for chart in gallery.charts[:1] if chart.finding]
    gallery.explanation = " ".join(filter(None, _captioned(contest, notes)))
    is_tabulated = contest.choices and len(contest.case_labels) > 1
    return Lead(sentences, gallery, winners.table(contest, study) if is_tabulated else None, caption)


def _captioned(contest: Contest, notes: list[str]) -> Iterator[str]:
    """What was run, how to read the charts, and how far to trust them."""
    metric = contest.metric
    yield _subject(metric)
    # A prediction's repeats share one recording.
    yield from (note for note in notes if contest.origin != "predicted" or note != planning.ONE_PROCESS)
    if contest.origin == "simulated":
        if "arch.validated" in metric.axes:
            yield "Not all of these archs have been validated against hardware."
        elif metric.fixed.get("arch.validated") == "false":
            yield "No arch here has been validated against hardware."


def _subject(metric: Part) -> str:
    """With what every job changed in the arch, or the figures would be taken for the preset's."""
    case = parse_case(str(metric.table["case"].iloc[0]))
    changed = [key for key in case if key.startswith("arch.") and key != "arch.validated"]
    words = [
        f"{column_title(key)}={shorten(metric.fixed[key], 80)}"
        for key in (*PROGRAMS, "workload.kernels", "arch", *changed, "size_bytes")
        if key in metric.fixed
    ]
    return f"{shorten(', '.join(words), 400)}." * bool(words)


def _telling(metrics: list[Part], has_headline: bool) -> list[Part]:
    """The first, and others that vary but not in step with those shown. Memory goes before a second time."""
    shown, units = metrics[:1], [metric.table["unit"].iloc[0] for metric in metrics]
    for place in sorted(
        range(1, len(metrics)), key=lambda place: has_headline and units[place] in units[:place]
    ):
        metric = metrics[place]
        is_a_time_again = (units[0], units[place]) == ("us", "cycles")
        if len(shown) < _MAX_METRICS and not is_a_time_again and _varies(metric.table["p50"]):
            shown += [metric] * all(_varies(_ratios(metric, other)) for other in shown)
    return shown


def _ratios(one: Part, other: Part) -> "pd.Series[float]":
    both = one.table.merge(other.table, on=["run", "case"], how="outer")
    return both["p50_x"] / both["p50_y"]


def _varies(values: "pd.Series[float]") -> bool:
    return not np.allclose(values, values.iloc[0], rtol=1e-9, atol=0)


def _charts(metric: Part, origin: str, among: int) -> Iterator[Chart]:
    """Of several facets, the last has the largest values of the other keys."""
    placed = list(planning.by_axes(metric, max_facets=1))
    for heading, explanation, chart in placed[:1]:
        where = heading.partition(", for each ")[0]  # the legend says the rest
        chart.title = " ".join(filter(None, [origin, chart.title, where[0].lower() + where[1:]]))
        chart.omitted = f"{explanation} {chart.omitted}".strip()
        chart.width = {1: "most", 2: "half"}.get(among, "")
        yield chart


def _overview(metrics: list[Part]) -> tuple[str, str, Lines] | None:
    in_order = sorted(metrics[: planning.MAX_METRICS], key=lambda metric: metric.table.index[0])
    drawn = [placed for metric in in_order for placed in planning.by_axes(metric, max_facets=1)]
    return next(planning.overviews(drawn), None)

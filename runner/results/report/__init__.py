"""Reports: what varies in a run, drawn and tabulated. docs/report.md describes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from runner.results.display import counted, shorten
from runner.results.export import to_csv
from runner.results.report.axes import Part, find_parts
from runner.results.report.charts import Bars, Gallery
from runner.results.report.distributions import plan_distributions
from runner.results.report.lead import Lead, Question, plan_leads
from runner.results.report.markdown import row_blocks, summary_blocks
from runner.results.report.planning import plan
from runner.results.report.summary import by_name, combine, config_columns, summarize
from runner.results.run import Run
from runner.results.schema import PROGRAMS, split_objective

MAX_CHARTS = 60
MAX_SECTIONS = 24
_CSV_ROWS = 10_000
_DEVICES = {"host": "on the host", "simulated": "simulated", "predicted": "predicted"}


@dataclass(frozen=True)
class Section:
    part: Part
    galleries: list[Gallery]
    charts_left_out: int

    @property
    def title(self) -> str:
        return ": ".join(filter(None, [self.part.workload, self.part.title]))


class Report:
    def __init__(
        self, runs: Sequence[Run], history: Gallery | None = None, question: Question | None = None
    ) -> None:
        self.runs = runs
        self.history = history
        rows, self._settings = combine(by_name(runs))
        self.summary = summarize(rows)
        self.parts = find_parts(
            self.summary, self._settings, [status for run in runs for status in run.statuses]
        )
        self.leads = self._leads(question or Question())
        folders = {name: run.folder for name, run in by_name(runs).items()}
        shown = self.parts[:MAX_SECTIONS]
        planned = [plan(part) + plan_distributions(part, rows, folders) for part in shown]
        # An answer weighs the metrics together, and the best bar of just one would contradict it.
        answered = {status.workload for run in runs for status in run.statuses if status.answer}
        for part, galleries in zip(shown, planned, strict=True):
            for chart in (chart for gallery in galleries for chart in gallery.charts):
                if isinstance(chart, Bars):
                    chart.marks_best &= part.workload not in answered
        limit = _fair_limit([sum(len(gallery.charts) for gallery in galleries) for galleries in planned])
        self.sections = [
            _section(part, galleries, limit) for part, galleries in zip(shown, planned, strict=True)
        ]

    @property
    def title(self) -> str:
        workloads = ", ".join(dict.fromkeys(part.workload for part in self.parts))
        return self._shared("title") or (f"Results of {workloads}" if workloads else "No results")

    @property
    def description(self) -> str:
        return self._shared("description")

    @property
    def answers_come_first(self) -> bool:
        """A job's answer knows nothing of the other jobs of a sweep, so there it follows the leads."""
        labels = {(number, status.label) for number, run in enumerate(self.runs) for status in run.statuses}
        return not self.leads or len(labels) <= 1

    @property
    def answers_are_folded(self) -> bool:
        """After the leads, a long one would only bury what follows."""
        return not self.answers_come_first and any(run.answer.is_long for run in self.runs)

    @property
    def subtitle(self) -> str:
        """Where it ran, and how its jobs ended."""
        statuses = [status for run in self.runs for status in run.statuses]
        states = {state: sum(s.state == state for s in statuses) for state in ("done", "skipped", "failed")}
        states["unfinished"] = sum(run.unfinished for run in self.runs)
        jobs = ", ".join(f"{counted(count, 'job')} {state}" for state, count in states.items() if count)
        machine = [
            prefix + ", ".join(values[:3])
            for prefix, name in (("", "gpu_name"), ("driver ", "driver_version"))
            if name in self.summary and (values := self.summary[name].dropna().unique().tolist())
        ]
        devices = set(self.summary["device"].dropna())
        kinds = [text for name, text in _DEVICES.items() if name in devices]
        programs = {part.fixed[key] for part in self.parts for key in PROGRAMS if key in part.fixed}
        is_one = len(programs) == 1 and not any(key in part.axes for part in self.parts for key in PROGRAMS)
        program = [shorten(name, 80) for name in programs if is_one]
        started = sorted(status.started_at[:10] for status in statuses if status.started_at)
        return " \N{MIDDLE DOT} ".join(filter(None, [*program, *machine, *kinds, *started[:1], jobs]))

    def failures(self) -> list[tuple[str, str]]:
        """Each failed job, by its label and folder, with what went wrong."""
        return [
            (f"{status.label or status.workload} (jobs/{status.job_id})", "\n".join(status.errors))
            for run in self.runs
            for status in run.failed
        ]

    @cached_property
    def warnings(self) -> list[str]:
        return [doubt for run in self.runs for doubt in run.doubts()]

    def messages(self, kind: Literal["skipped", "notes"]) -> list[str]:
        return [message for run in self.runs for message in run.messages(kind)]

    def csv(self) -> Iterator[str]:
        """Every row of the summary, with plain numbers in the unit that the row names, in pieces."""
        filled = {name for table in (self.summary, self._settings) for name in table if table[name].count()}
        order = dict.fromkeys([*(name for run in self.runs for name in run.columns), *self.summary])
        config = {*config_columns(self.summary), *self._settings}
        names = [*(name for name in order if name in config), *(n for n in self.summary if n not in config)]
        names = [name for name in names if name != "settings_row" and (name in filled or not filled)]
        for start in range(0, len(self.summary) or 1, _CSV_ROWS):
            rows = self.summary[start : start + _CSV_ROWS].join(self._settings, on="settings_row")
            yield to_csv(rows[names], header=not start)

    def markdown(self, brief: bool = False) -> str:
        return "\n".join([*summary_blocks(self), *([] if brief else row_blocks(self))])

    def _shared(self, key: str) -> str:
        """One run's title would mislabel the others."""
        texts = {_last([run], key) for run in self.runs}
        return texts.pop() if len(texts) == 1 else ""

    def _leads(self, question: Question) -> list[Lead]:
        if not question.baseline:
            if self.history and self.history.charts:
                return []
            if len(self.runs) == 2:
                from runner.results.report.changes import plan_changes  # SciPy is slow to import

                if changes := plan_changes(by_name(self.runs)):
                    return changes
        return plan_leads(self.parts, question, split_objective(_last(self.runs, "objective")))


def _last(runs: Sequence[Run], key: str) -> str:
    """What the latest command that has this key stored under it."""
    stored = [command[key] for run in runs for command in run.commands if command.get(key)]
    return str(stored[-1]) if stored else ""


def leads_of(run: Run, question: Question) -> list[Lead]:
    """Without the cost of planning the rest of a report."""
    rows, settings = combine(by_name([run]))
    parts = find_parts(summarize(rows), settings, run.statuses)
    return plan_leads(parts, question, ("", None))


def _fair_limit(counts: list[int]) -> int:
    """The most charts that any section may have, so that the page has no more than MAX_CHARTS."""
    fitting = (
        limit for limit in range(MAX_CHARTS, 0, -1) if sum(min(n, limit) for n in counts) <= MAX_CHARTS
    )
    return next(fitting, 1)


def _section(part: Part, galleries: list[Gallery], limit: int) -> Section:
    """Too many charts are taken from the ends of the folded galleries, then of the largest."""
    excess = max(sum(len(gallery.charts) for gallery in galleries) - limit, 0)
    for _ in range(excess):
        max(
            reversed([gallery for gallery in galleries if gallery.charts]),
            key=lambda gallery: (gallery.is_folded, len(gallery.charts)),
        ).charts.pop()
    return Section(part, [gallery for gallery in galleries if gallery.charts], excess)

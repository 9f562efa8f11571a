"""Reports: what varies in a run, drawn and tabulated. docs/report.md describes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from runner.results.display import counted
from runner.results.export import to_csv, to_markdown
from runner.results.report import tables
from runner.results.report.axes import Part, find_parts
from runner.results.report.charts import Bars, Gallery
from runner.results.report.distributions import plan_distributions
from runner.results.report.planning import plan
from runner.results.report.summary import by_name, combine, config_columns, summarize
from runner.results.run import Run

MAX_CHARTS = 60
MAX_SECTIONS = 24
_CSV_ROWS = 10_000


@dataclass(frozen=True)
class Section:
    part: Part
    galleries: list[Gallery]
    charts_left_out: int

    @property
    def title(self) -> str:
        return ": ".join(filter(None, [self.part.workload, self.part.title]))


class Report:
    def __init__(self, runs: Sequence[Run], history: Gallery | None = None) -> None:
        self.runs = runs
        self.history = history
        rows, self._settings = combine(by_name(runs))
        self.summary = summarize(rows)
        size_keys = {key for run in runs for status in run.statuses for key in status.size_keys}
        self.parts = find_parts(self.summary, self._settings, size_keys)
        folders = {name: run.folder for name, run in by_name(runs).items()}
        shown = self.parts[:MAX_SECTIONS]
        planned = [plan(part) + plan_distributions(part, rows, folders) for part in shown]
        # An answer weighs the metrics together, and the best bar of just one would contradict it.
        answered = {status.workload for run in runs for status in run.statuses if status.answer}
        for part, galleries in zip(shown, planned, strict=True):
            for chart in (chart for gallery in galleries for chart in gallery.charts):
                if isinstance(chart, Bars):
                    chart.marks_best = part.workload not in answered
        limit = _fair_limit([sum(len(gallery.charts) for gallery in galleries) for galleries in planned])
        self.sections = [
            _section(part, galleries, limit) for part, galleries in zip(shown, planned, strict=True)
        ]

    @property
    def title(self) -> str:
        titles = [command["title"] for run in self.runs for command in run.commands if command.get("title")]
        workloads = ", ".join(dict.fromkeys(part.workload for part in self.parts))
        return str(titles[-1]) if titles else f"Results of {workloads}" if workloads else "No results"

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
        kinds = [
            text for name, text in (("host", "on the host"), ("simulated", "simulated")) if name in devices
        ]
        started = sorted(status.started_at[:10] for status in statuses if status.started_at)
        return " \N{MIDDLE DOT} ".join(filter(None, [*machine, *kinds, *started[:1], jobs]))

    def failures(self) -> list[tuple[str, str]]:
        """Each failed job, by its label and folder, with what went wrong."""
        return [
            (f"{status.label or status.workload} (jobs/{status.job_id})", "\n".join(status.errors))
            for run in self.runs
            for status in run.failed
        ]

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

    def markdown(self) -> str:
        changed = [chart for chart in self.history.charts if chart.finding] if self.history else []
        changes = pd.DataFrame(
            [(chart.title, chart.finding) for chart in changed], columns=["history", "change"]
        )
        blocks = [to_markdown(changes)] if changed else []
        for part in self.parts:
            table, _ = tables.details(part)
            names = pd.DataFrame({"workload": part.workload, **tables.settings(part)}, index=[0])
            note = [tables.TIMER_NOTE + "\n"] if tables.mixes_timers(part) else []
            blocks += [to_markdown(names), to_markdown(table), *note]
        return "\n".join(blocks)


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

"""A report as Markdown: the answer and its caveats first, as the rows may be very many."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from runner.results.answer import Table
from runner.results.export import as_markdown_text, to_markdown
from runner.results.report import tables

if TYPE_CHECKING:
    from runner.results.report import Report


def summary_blocks(report: "Report") -> Iterator[str]:
    charts = report.history.charts if report.history else []
    if changes := [(chart.title, chart.finding) for chart in charts if chart.finding]:
        yield to_markdown(pd.DataFrame(changes, columns=["history", "change"]))
    for lead in report.leads:
        for block in filter(None, [*lead.sentences, lead.gallery.explanation, lead.table]):
            yield from _block(block)
    yield from _block(report.subtitle)
    yield from _items("Failed", [f"{job}: {errors}" for job, errors in report.failures()])
    yield from _items("Warnings", report.warnings)
    yield from _items("Skipped", report.messages("skipped"))
    for run in report.runs:
        if run.answer.blocks and len(report.runs) > 1:
            yield _heading(run.path.resolve().name)
        for block in run.answer.blocks:
            yield from _block(block)
    yield from _items("Notes", report.messages("notes"))


def row_blocks(report: "Report") -> Iterator[str]:
    for part in report.parts:
        yield to_markdown(pd.DataFrame({"workload": part.workload, **tables.settings(part)}, index=[0]))
        yield to_markdown(tables.details(part)[0])
        notes = [tables.TIMER_NOTE * tables.mixes_timers(part), tables.tail_note(part)]
        yield from (f"{note}\n" for note in notes if note)


def _block(block: object) -> Iterator[str]:
    if not isinstance(block, Table):
        yield f"{as_markdown_text(block)}\n"
        return
    yield _heading(block.title)
    yield to_markdown(pd.DataFrame(block.rows, columns=block.header))
    if block.left_out:
        yield from _block(block.left_out)


def _items(heading: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield _heading(heading)
        yield "".join(f"- {as_markdown_text(item)}\n" for item in items)


def _heading(text: str) -> str:
    return f"### {as_markdown_text(text)}\n"

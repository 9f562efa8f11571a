"""A report as one HTML file, which has no script and loads nothing."""

import base64
from importlib import resources
from itertools import cycle
from typing import Any

import jinja2

from runner.results.answer import Picture
from runner.results.display import counted, printable, shorten
from runner.results.report import Report, Section, tables
from runner.results.report.charts import Gallery
from runner.results.report.drawing import draw, width_of
from runner.results.run import Run, join_values
from runner.results.svg import PALETTE

MAX_TABLE_ROWS = 3000  # on the whole page
_MAX_MEDIAN_ROWS = 40
_MAX_MESSAGES = 100
_MAX_DOWNLOAD_BYTES = 1 << 20


def render(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shorten": shorten, "counted": counted}
    template = environment.from_string((resources.files(__package__) / "page.html").read_text("utf-8"))
    rows_each = MAX_TABLE_ROWS // max(len(report.sections), 1)
    page = template.render(
        report=report,
        warnings=[doubt for run in report.runs for doubt in run.doubts()],
        skipped=[message for run in report.runs for message in run.messages("skipped")],
        notes=[message for run in report.runs for message in run.messages("notes")],
        sections=[
            _section(section, f"s{number}", rows_each) for number, section in enumerate(report.sections)
        ],
        runs=[_run(run) for run in report.runs],
        downloads=_downloads(report),
        max_messages=_MAX_MESSAGES,
    )
    return printable(page)


def _section(section: Section, name: str, max_rows: int) -> dict[str, Any]:
    part = section.part
    medians, median_labels, complete = tables.medians(part, _MAX_MEDIAN_ROWS)
    details, detail_labels = tables.details(part, max_rows)
    return {
        "name": name,
        "title": section.title,
        "settings": tables.settings(part),
        "galleries": [_gallery(gallery, f"{name}g{n}") for n, gallery in enumerate(section.galleries)],
        "charts_left_out": section.charts_left_out,
        "medians": (medians, median_labels),
        "medians_complete": complete,
        "details": (details, detail_labels),
        "rows": len(part.table),
        "timer_note": tables.TIMER_NOTE if tables.mixes_timers(part) else "",
    }


def _gallery(gallery: Gallery, name: str) -> dict[str, Any]:
    """One legend serves the gallery, unless its charts have more series in all than there are colours."""
    labels = list(dict.fromkeys(label for chart in gallery.charts for label in chart.legend))
    shared = len(labels) <= len(PALETTE)
    figures = []
    for number, chart in enumerate(gallery.charts):
        colors = dict(zip(labels if shared else chart.legend, cycle(PALETTE), strict=False))
        figures.append(
            {
                "chart": chart,
                "svg": draw(chart, colors, f"{name}c{number}"),
                "width": width_of(chart),
                "legend": {} if shared else colors,
            }
        )
    legend = dict(zip(labels, PALETTE, strict=False)) if shared else {}
    return {
        "heading": gallery.heading,
        "is_folded": gallery.is_folded,
        "explanation": gallery.explanation,
        "legend": legend,
        "figures": figures,
    }


def _run(run: Run) -> dict[str, Any]:
    facts = {name: join_values(values) for name, values in run.environment().items()}
    commands = [entry["command"] for entry in run.commands]
    return {
        "name": run.path.resolve().name,
        "commands": commands,
        "environment": facts,
        "answer": run.answer,
        "pictures": [(picture.title, _embedded(run, picture)) for picture in run.answer.pictures],
    }


def _embedded(run: Run, picture: Picture) -> str | None:
    """As the source of an <img>, in which an SVG can run and load nothing."""
    jobs = run.folder / "jobs"
    folder = (jobs / picture.job_id if jobs.is_dir() else run.folder).resolve()
    path = (folder / picture.file).resolve()
    if not (path.is_file() and path.is_relative_to(folder)):
        return None
    return f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"


def _downloads(report: Report) -> dict[str, str]:
    """Data URLs by file name. A large table is left to --csv and --markdown."""
    if not 0 < len(report.summary) <= MAX_TABLE_ROWS:
        return {}
    files = {
        "summary.csv": ("text/csv", "".join(report.csv())),
        "summary.md": ("text/markdown", report.markdown()),
    }
    return {
        name: f"data:{kind};charset=utf-8;base64,{base64.b64encode(data).decode()}"
        for name, (kind, text) in files.items()
        if len(data := text.encode()) <= _MAX_DOWNLOAD_BYTES
    }

"""A report as one HTML file, which has no script and loads nothing."""

import base64
from importlib import resources

import jinja2

from runner.results.answer import Picture
from runner.results.display import counted, printable, shorten
from runner.results.report import MAX_CHARTS, Report, tables
from runner.results.report.charts import Gallery
from runner.results.report.drawing import Colors, colored, draw, width_of
from runner.results.run import Run, join_values
from runner.results.svg import PALETTE

MAX_TABLE_ROWS = 3000  # on the whole page
_MAX_MEDIAN_ROWS = 40
_MAX_MESSAGES = 100
_MAX_TEXT_CHARACTERS = 400_000
_MAX_DOWNLOAD_BYTES = 1 << 20


def render(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shorten": shorten, "counted": counted, "join_values": join_values}
    environment.globals |= {"tables": tables, "draw": draw, "width_of": width_of, "embedded": _embedded}
    environment.globals |= {"colored": colored, "shared_legend": _shared_legend}
    template = environment.from_string((resources.files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(
        report=report,
        runs=report.runs,
        sections=report.sections,
        warnings=report.warnings,
        skipped=report.messages("skipped"),
        notes=report.messages("notes"),
        downloads=_downloads(report),
        max_history=MAX_CHARTS,
        max_messages=_MAX_MESSAGES,
        max_median_rows=_MAX_MEDIAN_ROWS,
        max_detail_rows=MAX_TABLE_ROWS // max(len(report.sections), 1),
    )
    return printable(page)


def _shared_legend(gallery: Gallery) -> Colors:
    """One legend serves the gallery, unless its charts have more series in all than there are colours."""
    labels = dict.fromkeys(label for chart in gallery.charts for label in chart.legend)
    return colored(labels) if len(labels) <= len(PALETTE) else {}


def _embedded(run: Run, picture: Picture) -> str | None:
    """As the source of an <img>, in which an SVG can run and load nothing. Text comes as it is."""
    if not (path := picture.path_in(run.folder)):
        return None
    if picture.is_text:
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(_MAX_TEXT_CHARACTERS)
            return text + f"\n... The rest is in {picture.file}, in the job's folder." * bool(file.read(1))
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

"""A report's charts as files for a paper."""

import re
from collections.abc import Iterator
from pathlib import Path

from runner.errors import InputError
from runner.files import replacing
from runner.results.report import MAX_CHARTS, Report
from runner.results.report.charts import Chart, Gallery
from runner.results.report.drawing import colored, standalone
from runner.results.svg import FOR_PAPER, UNDATED, styled

# The words for its file's name, its caption, and a chart or a job's own files.
_Figure = tuple[str, str, Chart | list[Path]]


def save_figures(report: Report, folder: Path) -> int:
    """The charts that the page shows unfolded and the jobs' own, in the page's order. Returns how many."""
    figures = list(_figures(report))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number, (name, caption, source) in enumerate(figures, 1):
            stem = folder / f"{number:02}-{'-'.join(re.findall('[a-z0-9]+', name.lower()))[:70]}"
            if isinstance(source, Chart):
                _save(source, caption, stem)
                continue
            for path in source:
                with replacing(stem.with_suffix(path.suffix)) as file:
                    file.write_bytes(path.read_bytes())
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Name another folder.") from None
    return len(figures)


def _figures(report: Report) -> Iterator[_Figure]:
    for lead in report.leads:
        yield from ((chart.title, lead.caption, chart) for chart in lead.gallery.charts[:MAX_CHARTS])
    for run in report.runs:
        for picture in run.answer.pictures:
            files = [path for suffix in UNDATED if (path := picture.path_in(run.folder, f".{suffix}"))]
            if len(files) == len(UNDATED):
                jobs, _, title = picture.title.rpartition(": ")
                yield f"{title} {jobs}", "", files
    if report.history:
        yield from _placed(report.history.heading, report.history)
    for section in report.sections:
        for gallery in section.galleries:
            if not gallery.is_folded:
                yield from _placed(f"{section.title}. {gallery.heading}", gallery)


def _placed(place: str, gallery: Gallery) -> Iterator[_Figure]:
    return ((f"{chart.title} {place}", place, chart) for chart in gallery.charts[:MAX_CHARTS])


def _save(chart: Chart, caption: str, stem: Path) -> None:
    with styled(FOR_PAPER):
        figure = standalone(chart, colored(chart.legend), caption)
        box = figure.get_tightbbox().padded(0.05)
        for suffix, metadata in UNDATED.items():
            with replacing(stem.with_suffix(f".{suffix}")) as file:
                figure.savefig(file, format=suffix, metadata=metadata, bbox_inches=box)

"""A report's charts as files for a paper."""

import re
from pathlib import Path

from runner.errors import InputError
from runner.files import replacing
from runner.results.report import MAX_CHARTS, Report
from runner.results.report.drawing import colored, standalone
from runner.results.svg import styled

# Type 42 embeds fonts as publishers ask. With no date, the same run gives the same file.
_SETTINGS = {"pdf.fonttype": 42, "svg.hashsalt": "figure"}
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def save_figures(report: Report, folder: Path) -> int:
    """Each chart that the page shows unfolded, numbered in the page's order. Returns how many."""
    placed = [("", lead.gallery) for lead in report.leads]
    placed += [(report.history.heading, report.history)] if report.history else []
    for section in report.sections:
        placed += [(f"{section.title}. {one.heading}", one) for one in section.galleries if not one.is_folded]
    charts = [(place, chart) for place, gallery in placed for chart in gallery.charts[:MAX_CHARTS]]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number, (place, chart) in enumerate(charts, 1):
            words = re.findall(r"[a-z0-9]+", f"{chart.title} {place}".lower())
            with styled(_SETTINGS):
                figure = standalone(chart, colored(chart.legend), place)
                box = figure.get_tightbbox().padded(0.05)
                for suffix, metadata in _METADATA.items():
                    with replacing(folder / f"{number:02}-{'-'.join(words)[:70]}.{suffix}") as file:
                        figure.savefig(file, format=suffix, metadata=metadata, bbox_inches=box)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Name another folder.") from None
    return len(charts)

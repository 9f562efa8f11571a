"""A job's figure, for the report and for a paper."""

from collections.abc import Callable

from matplotlib.figure import Figure

from runner import Job
from runner.results.svg import FOR_PAPER, UNDATED, styled


def draw(job: Job, title: str, stem: str, make_figure: Callable[[], Figure]) -> None:
    """The report has only the files, so the PDF for `report --figures` has to be made now."""
    job.draw(title, f"{stem}.svg", make_figure)
    with styled(FOR_PAPER):
        make_figure().savefig(job.folder / f"{stem}.pdf", metadata=UNDATED["pdf"])

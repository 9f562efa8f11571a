"""Tables as CSV and Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from runner.errors import InputError, failing_as
from runner.files import replacing
from runner.results.display import printable
from runner.results.status import is_job_id

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")


def to_csv(table: pd.DataFrame, header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    inert = table.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            inert[name] = table[name].astype(object).map(_inert)
    return inert.rename(columns=_inert).to_csv(index=False, header=header, lineterminator="\r\n")


def to_markdown(table: pd.DataFrame) -> str:
    def line(cells: object) -> str:
        return f"| {cells} |\n"

    rows = [tuple(table.columns), *table.itertuples(index=False, name=None)]
    header, *body = (line(" | ".join(map(as_markdown_text, row))) for row in rows)
    return "".join([header, line(" | ".join(["---"] * len(table.columns))), *body])


def check_destinations(destinations: Iterable[Path | None], sources: Iterable[Path]) -> None:
    read = {source.expanduser().resolve() for source in sources}
    for path in filter(None, destinations):
        if path.resolve() in read:
            raise InputError(f"{path} is an input, and writing there would destroy it. Name another file.")
        if _belongs_to_a_run(path.resolve()):
            raise InputError(
                f"{path} is part of a run, and writing there would destroy it. Name another file."
            )


def _belongs_to_a_run(path: Path) -> bool:
    if (path.parent / "jobs").is_dir():
        return path.name in ("results.parquet", "run.json")
    stored = ("results.parquet", "samples.parquet", "status.json", "config.yaml", "job.log")
    return is_job_id(path.parent.name) and path.name in stored


def write_text(path: Path, text: Iterable[str]) -> None:
    """A text, or its pieces."""
    with failing_as(f"{path} cannot be written", "Name another file."):
        path.parent.mkdir(parents=True, exist_ok=True)
        is_stream = path.exists() and not path.is_file()  # /dev/stdout or a pipe, which must not be replaced
        with nullcontext(path) if is_stream else replacing(path) as target, target.open("wb") as file:
            file.writelines(map(str.encode, [text] if isinstance(text, str) else text))


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def as_markdown_text(cell: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(cell).split()))

"""Appending to the classic VMM CSV."""

import codecs
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from runner.errors import InputError
from runner.files import lock, replacing
from runner.results.parquet import read_table

HEADER = "device,size_bytes,api,avg_us,p50_us,p95_us"
OWED = ".owed_to_csv.json"


def check(path: Path) -> None:
    """Refuse a file that appending would spoil, or that cannot be written."""
    existing = next(place for place in (path, *path.parents) if os.path.exists(place))  # noqa: PTH110
    usable = existing.is_file() if existing == path else existing.is_dir()
    if not (usable and os.access(existing, os.W_OK)):
        raise InputError(
            f"Cannot write to csv={path}: {existing} is in the way or read-only. Name another file."
        )
    if existing == path:
        with path.open("rb") as file:
            _check_header(file.readline(4096), path)


def lines_of(results: Path, api_metrics: Collection[str]) -> dict[tuple[str, str], list[str]]:
    """A job's CSV lines, by case and metric."""
    rows = read_table(results).to_pylist() if results.exists() else []
    return {
        (row["case"], row["metric"]): [
            (row["device"] or "").removeprefix("cuda:"),
            "" if row["size_bytes"] is None else str(row["size_bytes"]),
            row["metric"],
            *(f"{row[statistic]:.3f}" for statistic in ("mean", "p50", "p95")),
        ]
        for row in rows
        if row["metric"] in api_metrics
    }


def append(path: Path, lines: Iterable[list[str]]) -> None:
    """All of the lines or none, with the header if the file is new. Safe beside other writers."""
    with _locked(path) as file:
        _write(file, _text(file, lines, path))


def catch_up(path: Path, jobs: Mapping[Path, Iterable[list[str]]]) -> bool:
    """Appends what those jobs' folders owe. A new file gets their other lines too; returns whether it is."""
    with _locked(path) as file:  # a job that another command has just stored may append at any moment
        if is_new := not os.fstat(file.fileno()).st_size:
            lines = []
            for job, own in jobs.items():
                owed = json.loads((job / OWED).read_bytes()) if (job / OWED).exists() else {}
                coming = owed["lines"] if owed.get("csv") == str(path) else []
                lines += [line for line in own if line not in coming]
            _write(file, _text(file, lines, path))
    for job in jobs:
        append_owed(path, job)
    return is_new


def owe(path: Path, lines: list[list[str]], job: Path) -> None:
    """Note in a job's folder what `append_owed` has to append, so that a kill in between loses nothing."""
    if lines:
        (job / OWED).write_text(json.dumps({"csv": str(path), "lines": lines}))


def append_owed(path: Path, job: Path) -> None:
    """Appends once, however often it is called or cut short."""
    note = job / OWED
    if not note.exists():
        return
    with _locked(path) as file, suppress(FileNotFoundError):  # another command was quicker
        owed = json.loads(note.read_bytes())
        if owed["csv"] != str(path):
            return
        tried = owed.get("text", "").encode()
        if not tried or os.pread(file.fileno(), len(tried), owed["offset"]) != tried:
            owed |= {"text": _text(file, owed["lines"], path), "offset": os.fstat(file.fileno()).st_size}
            with replacing(note) as scratch:
                scratch.write_text(json.dumps(owed))
            _write(file, owed["text"])
        note.unlink()


@contextmanager
def _locked(path: Path) -> Iterator[FileIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        lock(file)
        yield file


def _text(file: FileIO, lines: Iterable[list[str]], path: Path) -> str:
    start = os.pread(file.fileno(), 4096, 0).removeprefix(codecs.BOM_UTF8)
    _check_header(start, path)
    newline = "\r\n" if b"\r\n" in start else "\n"
    text = "".join(",".join(line) + newline for line in lines)
    if not start:
        return HEADER + newline + text
    is_ended = os.pread(file.fileno(), 1, os.fstat(file.fileno()).st_size - 1) == b"\n"
    return text if is_ended else newline + text


def _write(file: FileIO, text: str) -> None:
    size = os.fstat(file.fileno()).st_size
    try:
        if file.write(text.encode()) != len(text.encode()):
            raise OSError("the disk is full")
    except OSError:
        file.truncate(size)
        raise


def _check_header(start: bytes, path: Path) -> None:
    text = start.decode("utf-8-sig", "replace")
    first = text.split("\n")[0].strip()
    if text and [name.strip(' "').lower() for name in first.split(",")] != HEADER.split(","):
        raise InputError(
            f"csv={path} starts with {first[:80]!r}, not the header {HEADER}. Name another file."
        )

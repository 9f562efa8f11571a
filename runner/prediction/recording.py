"""A recording: the folder with a program's timeline and the traces of its samples."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from runner.errors import InputError, check_not_newer, located
from runner.files import replacing
from runner.prediction.timeline import Timeline
from runner.traces import Trace, open_trace

FORMAT = "runner-recording"
VERSION = 1
INDEX_NAME = "recording.json"
MAX_INDEX_BYTES = 512 << 20
SAMPLES = "samples"


class _Head(msgspec.Struct, frozen=True):
    format: str
    version: int


class _Index(_Head, frozen=True):
    program: list[str]
    notes: list[str]
    planned: list[int]  # the launches that were to stand for their groups
    timeline: Timeline


class Recording(_Index, frozen=True):
    folder: Path
    trace: Trace  # its launch ids are the timeline's

    @property
    def samples(self) -> set[int]:
        return {launch.id for launch in self.trace.launches}.intersection(self.planned)


def index_of(folder: Path) -> Path:
    if not (path := folder / INDEX_NAME).is_file():
        raise InputError(
            f"{folder} is not a recording, which is a folder with a {INDEX_NAME}. Make one with "
            "`python -m runner predict --save FOLDER -- PROGRAM`. What `trace` writes has no measured "
            "times, and is for workload=simulation."
        )
    return path


def open_recording(folder: Path) -> Recording:
    path = index_of(folder)
    if path.stat().st_size > MAX_INDEX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_INDEX_BYTES >> 20} MiB.")
    try:
        data = path.read_bytes()
        head = msgspec.json.decode(data, type=_Head)
        if head.format != FORMAT or head.version < 1:
            raise InputError(f"{path} is version {head.version} of {head.format}, and no {FORMAT}.")
        with located(path):
            check_not_newer(head.version, VERSION)
        index = msgspec.json.decode(data, type=_Index)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}. Copy or record it again.") from None
    trace = open_trace(folder / SAMPLES)
    if strays := {launch.id for launch in trace.launches}.difference(index.timeline.launches):
        raise InputError(f"{trace.folder} is another recording's: {path} has no launch {min(strays)}.")
    return Recording(**msgspec.structs.asdict(index), folder=folder, trace=trace)


def write_recording(
    folder: Path, program: Sequence[str], notes: Sequence[str], planned: Sequence[int], timeline: Timeline
) -> None:
    """Call it once the samples are there: the index is what makes a folder a recording."""
    index = _Index(FORMAT, VERSION, list(program), list(notes), list(planned), timeline)
    with replacing(folder / INDEX_NAME) as scratch:
        scratch.write_bytes(msgspec.json.encode(index))


def save(recording: Recording, folder: Path) -> None:
    """The copy appears whole, and the jobs of a sweep may make it at the same time."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            copy = Path(scratch, "copy")
            shutil.copytree(recording.folder / SAMPLES, copy / SAMPLES)
            shutil.copyfile(recording.folder / INDEX_NAME, copy / INDEX_NAME)
            copy.rename(folder)
    except OSError as error:
        if not (folder / INDEX_NAME).exists():
            raise InputError(f"workload.save: cannot write {folder}: {error.strerror}.") from None

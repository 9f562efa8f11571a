"""Tells a log's format by its content, and reads it."""

from pathlib import Path
from typing import IO

from runner.errors import InputError, located
from runner.files import as_text, check_extent, unpacked
from runner.memory.logs.model import AllocationLog, LogBuilder
from runner.memory.logs.rmm import read_rmm_log
from runner.memory.logs.snapshot import read_snapshot

MAX_TEXT_BYTES = 1 << 30
MAX_TEXT_LINES = 11_000_000

_PICKLES = (b"\x80", b"(dp", b"}q")
_ARCHIVES = {
    b"PK\x03\x04": "a zip archive, such as a workbook or a file from torch.save",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh": "compressed with bzip2",
}


def read_log(path: Path, gpu: int | None = None) -> AllocationLog:
    """`gpu` is one of a snapshot's. Raises InputError with the cause. Nothing in the file is ever run."""
    with located(path):
        if path.is_dir() or path.name == "commands.json":
            log = _read_trace_folder(path)
        else:
            with unpacked(path) as file:
                log = _read_file(file, gpu)
    if gpu is not None and log.recording is None:
        raise InputError(f"workload.gpu={gpu} picks one of a PyTorch snapshot's GPUs, and {path} is not one.")
    return log


def _read_file(file: IO[bytes], gpu: int | None) -> AllocationLog:
    head = file.read(8)
    file.seek(0)
    if not head:
        raise ValueError("the file is empty")
    if head.startswith(_PICKLES):
        log = read_snapshot(file, gpu)
        file.read(1)  # reaching the end checks a gzip file's checksum
        return log
    for magic, kind in _ARCHIVES.items():
        if head.startswith(magic):
            raise ValueError(f"this is {kind}. Give a snapshot's pickle or a log's CSV, plain, gzip or xz")
    check_extent(file, MAX_TEXT_BYTES, MAX_TEXT_LINES)
    return read_rmm_log(as_text(file, table=True))


def _read_trace_folder(path: Path) -> AllocationLog:
    from runner.traces import Allocate, Free, open_trace

    builder = LogBuilder()
    for command in open_trace(path, wanted=lambda _: False).commands:
        if isinstance(command, Allocate):
            builder.allocate(command.address, command.size, command.stream)
        elif isinstance(command, Free):
            builder.free(command.address, None, command.stream)
    return builder.finish()

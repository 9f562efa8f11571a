"""Reading files however they were saved, writing so that a crash leaves the old or the new, and locking."""

import errno
import fcntl
import gzip
import io
import lzma
import math
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)  # the last is the kernel's own ENOTSUPP

_PACKERS: dict[bytes, tuple[str, Any]] = {b"\x1f\x8b": ("gzip", gzip.open), b"\xfd7": ("xz", lzma.open)}
# Judging one character leaves the choice to a byte-order mark and to what decodes: short prose is misjudged.
_ANY_TEXT: dict[str, Any] = {"cp_isolation": ["utf_8", "utf_16", "cp1252"], "steps": 1, "chunk_size": 1}
# A table starts with plain letters, so in UTF-16 without the mark one of its first two bytes is 0.
_UNMARKED_TABLE: dict[str, Any] = {"cp_isolation": ["utf_16_le", "utf_16_be"]}
_MIB = 1 << 20
_BATCH_CHARACTERS = 1 << 16


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that may be compressed with gzip or xz. Bad compressed data is a ValueError."""
    with path.open("rb") as file:
        kind, unpack = _PACKERS.get(file.peek(2)[:2], ("", nullcontext))
        try:
            with unpack(file) as content:
                yield content
        except EOFError:
            raise ValueError(f"the compressed data ends early: the {kind} file is truncated") from None
        except (lzma.LZMAError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"the compressed data is corrupt ({error})") from None


def as_text(file: IO[bytes], *, table: bool = False, sample: int = 1 << 16) -> IO[str]:
    """`file` from its start, in the encoding of its first `sample` bytes."""
    from charset_normalizer import from_bytes

    file.seek(0)
    start = file.read(sample) + file.readline(sample)  # It must not end inside a character,
    start += file.read(len(start) % 2)  # nor inside UTF-16's line feed.
    options = _UNMARKED_TABLE if table and 0 in start[:2] else _ANY_TEXT
    found = from_bytes(start, threshold=math.inf, preemptive_behaviour=False, **options).best()
    file.seek(0)
    encoding = found.encoding if found else "utf_8"
    return io.TextIOWrapper(file, "utf_8_sig" if encoding == "utf_8" else encoding, "replace")


def check_extent(file: IO[bytes], max_bytes: int, max_lines: int) -> None:
    """Raise ValueError for text past either limit. Counting is a hundred times faster than parsing."""
    file.seek(0)
    lines = 0
    while chunk := file.read(_MIB):
        ends = chunk.count(b"\n") or chunk.count(b"\r")
        if not ends and len(chunk) == _MIB:
            raise ValueError(f"line {lines + 1} is over a MiB long, so this is no table or list")
        if (lines := lines + ends) > max_lines:
            raise ValueError(f"it is past the limit of {max_lines:,} lines")
        if file.tell() > max_bytes:
            raise ValueError(f"it is past the limit of {max_bytes // _MIB:,} MiB of text")


def line_batches(file: IO[str], longest: int) -> Iterator[list[str]]:
    """Lines without their ends. Raises ValueError, after those before it, at one that is too long."""
    while text := file.read(min(longest, _BATCH_CHARACTERS)):
        *lines, last = text.split("\n")
        yield lines
        if last:
            last = (last + file.readline(longest + 1)).removesuffix("\n")
            if len(last) > longest:
                raise ValueError(f"the next line is past the limit of {longest:,} characters")
            yield [last]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` when the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for and hold an exclusive lock on `path`. The kernel drops it if the process dies."""
    with path.open("ab") as file:
        lock(file)
        yield


def lock(file: IO[bytes]) -> bool:
    """Wait for an exclusive lock. False, with none held, on a file system that has no locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        return False
    return True

"""Telling whether values and files are still the same. A job's identity has rules of its own."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """While this is the same, a file need not be read again."""

    inode: int
    size: int
    modified: int
    changed: int


def stamp_of(file: str | Path) -> Stamp | None:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return Stamp(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def file_digest(file: str | Path) -> str:
    digest = hashlib.sha256()
    with open(file, "rb", buffering=0) as content:
        while chunk := content.read(1 << 16):  # hashlib's own loop takes longer to set up than a small file
            digest.update(chunk)
    return digest.hexdigest()


def short_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]

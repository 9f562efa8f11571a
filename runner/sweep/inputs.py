"""Noticing that an input is no longer what its job's identity names."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from runner.errors import InputError
from runner.sweep.identity import content_digest, file_digest, members


class Stamp(NamedTuple):
    """While this is the same, a file need not be read again."""

    size: int
    modified: int
    changed: int


Stamps = dict[Path, Stamp]


@dataclass(frozen=True)
class Input:
    """A file or a folder as it was when the sweep was planned."""

    path: Path
    stamps: Stamps
    digests: dict[Path, str]
    logs: frozenset[Path]  # where the command's own output goes
    may_be_rewritten: bool  # with the same content, as a program does with the code that it generates

    @classmethod
    def of(cls, path: Path, may_be_rewritten: bool) -> Self:
        stamps = _stamps(path)  # first, so that a change while it is read is noticed
        logs = frozenset(filter(_is_own_output, stamps))
        return cls(path, stamps, {file: content_digest(file) for file in stamps}, logs, may_be_rewritten)

    def check(self, ignored: Path | None, earlier: Stamps | None) -> Stamps:
        now = _stamps(self.path)
        for file in sorted((now.keys() | self.stamps.keys()) - self.logs - {ignored}):
            stamp, known = now.get(file), (earlier or self.stamps).get(file)
            if stamp == known:
                continue
            if not (stamp and known) or file_digest(file) != self.digests[file]:
                raise _changed(file)
            # A change that was undone may have been read meanwhile.
            if earlier and stamp.modified != known.modified and not self.may_be_rewritten:
                raise _changed(file)
        return now


class Watch:
    """Raises InputError, when it is made and in `check_again`, if an input has changed."""

    def __init__(self, inputs: Iterable[Input], ignored: Path | None) -> None:
        self._ignored = ignored
        self._at_start = [(one, one.check(ignored, None)) for one in inputs]

    def check_again(self) -> None:
        for one, stamps in self._at_start:
            one.check(self._ignored, stamps)


def _changed(file: Path) -> InputError:
    return InputError(
        f"The input {file} changed after the sweep had started, so this attempt has no rows. "
        "Run the command again to use the new content."
    )


def _stamps(path: Path) -> Stamps:
    stamps = {}
    for file in members(path) if path.is_dir() else [path]:
        with suppress(OSError):
            found = file.stat()
            stamps[file] = Stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns)
    return stamps


def _is_own_output(file: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(file.stat(), os.fstat(descriptor)) for descriptor in (1, 2))
    return False

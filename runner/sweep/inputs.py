"""Noticing that an input is no longer what its job's identity names."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runner.digests import Stamp, file_digest, stamp_of
from runner.errors import InputError
from runner.sweep.identity import content_digest, members

Stamps = dict[str, Stamp]


@dataclass(frozen=True)
class Input:
    """A file or a folder as it was when the sweep was planned."""

    path: Path
    stamps: Stamps
    digests: dict[str, str]
    logs: frozenset[str]  # where the command's own output goes
    may_be_rewritten: bool  # with the same content, as a program does with the code that it generates

    @classmethod
    def of(cls, path: Path, may_be_rewritten: bool) -> Self:
        stamps = _stamps(path)  # first, so that a change while it is read is noticed
        logs = frozenset(_own_output(stamps))
        return cls(path, stamps, {file: content_digest(file) for file in stamps}, logs, may_be_rewritten)

    def check(self, ignored: Path | None, earlier: Stamps | None) -> Stamps:
        """Raises InputError if it has changed. `earlier` is what this returned when the job started."""
        now = _stamps(self.path)
        before = earlier or self.stamps
        for file in sorted({file for file, _ in now.items() ^ before.items()} - self.logs - {str(ignored)}):
            stamp, known = now.get(file), before.get(file)
            if not (stamp and known) or file_digest(file) != self.digests[file]:
                raise _changed(file)
            # A change that was undone may have been read meanwhile.
            if earlier and stamp.modified != known.modified and not self.may_be_rewritten:
                raise _changed(file)
        return now


def _changed(file: str) -> InputError:
    return InputError(
        f"The input {file} changed after the sweep had started, so this attempt has no rows. "
        "Run the command again to use the new content."
    )


def _stamps(path: Path) -> Stamps:
    files = members(path) if path.is_dir() else [str(path)]
    return {file: stamp for file in files if (stamp := stamp_of(file))}


def _own_output(stamps: Stamps) -> Iterator[str]:
    with suppress(OSError):
        for own in map(os.fstat, (1, 2)):
            alike = (file for file, stamp in stamps.items() if stamp.inode == own.st_ino)
            yield from (file for file in alike if os.path.samestat(os.stat(file), own))

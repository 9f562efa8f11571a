"""A program's history as the model takes it. native/replay.hpp has the same tables."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner.memory.caching.settings import DEFAULT, AllocatorSettings
from runner.memory.logs import AllocationLog
from runner.memory.logs.recording import Stack


class Kind(IntEnum):
    ALLOCATE = 0
    FREE = 1
    FREE_LATER = 2  # its FREE follows, unless the allocator runs short first and waits for it
    FATAL_REQUEST = 3  # the recording ended because this failed
    CAUGHT_FAILURE = 4  # the program took the path that follows a failure, so it fails under any settings
    EMPTY_CACHE = 5
    RELEASE_PRIVATE_POOL = 6
    RECORDED_RETRY = 7  # these two were the allocator's own doing
    RECORDED_RELEASE = 8


class Event(NamedTuple):
    kind: int
    block: int = 0
    size: int = 0
    stream: int = 0
    owner: int = 0  # 0, or the number of a private pool
    address: int = 0


class Piece(NamedTuple):
    """A part of a segment at the start of the history."""

    segment: int
    owner: int
    stream: int
    small: bool
    address: int
    size: int
    block: int  # or one of the two below
    requested: int = 0


FREE_PIECE, UNMAPPED_PIECE = -1, -2
KIND, BLOCK, SIZE, STREAM, OWNER, ADDRESS = range(len(Event._fields))


@dataclass(frozen=True)
class History:
    log: AllocationLog
    events: NDArray[np.int64]  # an Event in each row. The first `log.prelude` allocate what was live before.
    numbers: NDArray[np.int64]  # of each row, as the real replay counts events: from 1, and 0 in the prelude
    start: list[Piece] = field(
        default_factory=list
    )  # under the recording's settings, in place of the prelude
    settings: AllocatorSettings = DEFAULT  # the recording's
    stacks: list[Stack] = field(default_factory=list)  # by block, if the log has them
    recorded_peak: int | None = None  # of reserved bytes
    recorded_capacity: int | None = None  # if it ran out of memory: what it is known to have been allowed
    doubts: tuple[str, ...] = ()

    @cached_property
    def ends_in_failure(self) -> bool:
        return self.count(Kind.FATAL_REQUEST) > 0

    @cached_property
    def requests(self) -> NDArray[np.bool_]:
        return np.isin(self.events[:, KIND], (Kind.ALLOCATE, Kind.FATAL_REQUEST))

    @cached_property
    def freed_at(self) -> NDArray[np.int64]:
        """By block: the row at which the program let go of it, or the number of rows."""
        rows = np.flatnonzero(np.isin(self.events[:, KIND], (Kind.FREE, Kind.FREE_LATER)))
        freed_at = np.full(self.log.block_count + 1, len(self.events))
        np.minimum.at(freed_at, self.events[rows, BLOCK], rows)
        return freed_at

    @cached_property
    def live_bytes(self) -> NDArray[np.int64]:
        """After each row. A delayed free counts at once, since the allocator can wait for it."""
        requested = self.events[self.requests]
        changes = np.append(np.where(self.requests, self.events[:, SIZE], 0), 0)
        changes[self.freed_at[requested[:, BLOCK]]] = -requested[:, SIZE]
        return np.cumsum(changes[:-1])

    @property
    def peak_live_bytes(self) -> int:
        return int(self.live_bytes.max())

    def live_after(self, row: int) -> NDArray[np.int64]:
        """The requests that are live then."""
        requested = self.events[: row + 1][self.requests[: row + 1]]
        return requested[self.freed_at[requested[:, BLOCK]] > row]

    def count(self, kind: Kind) -> int:
        return int((self.events[:, KIND] == kind).sum())

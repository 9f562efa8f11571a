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
    # Under the recording's settings, in place of the prelude.
    start: list[Piece] = field(default_factory=list)
    settings: AllocatorSettings = DEFAULT  # the recording's
    stacks: list[Stack] = field(default_factory=list)  # by block, and last the fatal request's
    recorded_peak: int | None = None  # of reserved bytes
    recorded_capacity: int | None = None  # if it ran out of memory: what it is known to have been allowed
    capacity_is_exact: bool = False  # the card was full. A cap may lie anywhere below the failed request.
    doubts: tuple[str, ...] = ()

    @cached_property
    def ends_in_failure(self) -> bool:
        return self.count(Kind.FATAL_REQUEST) > 0

    @cached_property
    def requests(self) -> AllocationLog:
        """The log with its fatal request, which has to fit like any other."""
        return self.log.with_fatal_request()

    @cached_property
    def needed_bytes(self) -> NDArray[np.int64]:
        """After each row: the live bytes, less the delayed frees, which the allocator can wait for."""
        kinds, blocks, sizes = self.events[:, [KIND, BLOCK, SIZE]].T
        requests = np.isin(kinds, (Kind.ALLOCATE, Kind.FATAL_REQUEST))
        frees = np.flatnonzero(np.isin(kinds, (Kind.FREE, Kind.FREE_LATER)))
        freed_at = np.full(self.log.block_count + 1, len(kinds))
        np.minimum.at(freed_at, blocks[frees], frees)
        changes = np.append(np.where(requests, sizes, 0), 0)
        changes[freed_at[blocks[requests]]] = -sizes[requests]
        return np.cumsum(changes[:-1])

    @property
    def peak_needed_bytes(self) -> int:
        return int(self.needed_bytes.max())

    def event_number(self, row: int) -> int:
        """From 1, or 0 for what was live before the first event."""
        return int(self.numbers[row]) if row >= self.log.prelude else 0

    def count(self, kind: Kind) -> int:
        return int((self.events[:, KIND] == kind).sum())

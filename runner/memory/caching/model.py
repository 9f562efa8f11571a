"""Plays a history through the model of PyTorch's allocator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from runner import _memory
from runner.memory.caching.history import ADDRESS, KIND, History, Kind, Piece
from runner.memory.caching.settings import MIB, AllocatorSettings

UNLIMITED = _memory.UNLIMITED


@dataclass(frozen=True)
class Outcome:
    failed_row: int | None  # before the first row played, if what was held by then is too much
    retries: int
    peak_reserved: int
    reserved: int  # these three at the end, or at the failure
    used: int  # by live blocks, with their rounding
    cached_in_private_pools: int
    same_capacities: range  # every one of these gives this same outcome
    samples: NDArray[np.int64]  # if asked for: the reserved bytes after each row played, and its address

    @property
    def fits(self) -> bool:
        return self.failed_row is None


class Model:
    def __init__(self, history: History) -> None:
        self.history = history
        self._start = np.array(history.start, np.int64).reshape(-1, len(Piece._fields))
        self._block_count = history.log.block_count + 1

    def play(
        self, settings: AllocatorSettings, capacity: int | None = None, *, sampled: bool = False
    ) -> Outcome:
        return self._play(
            settings, UNLIMITED if capacity is None else capacity, False, sampled, self._oldest_first
        )

    @cached_property
    def as_recorded(self) -> Outcome:
        """The recording's settings, releasing the cache and failing where the recording did."""
        return self._play(self.history.settings, UNLIMITED, True, True, self._oldest_first)

    def starts_as_recorded(self, settings: AllocatorSettings) -> bool:
        return bool(self.history.start) and settings == self.history.settings

    @cached_property
    def _oldest_first(self) -> bool:
        """Of equal free blocks, PyTorch 2.11 takes the lowest, and later releases the oldest segment's."""
        history = self.history
        if history.log.recording is None or history.settings.expandable_segments:
            return False

        def first_misplaced(oldest_first: bool) -> int:
            samples = self._play(history.settings, UNLIMITED, True, True, oldest_first).samples
            events = history.events[history.log.prelude : len(samples)]
            wrong = (samples[history.log.prelude :, 1] != events[:, ADDRESS]) & (
                events[:, KIND] == Kind.ALLOCATE
            )
            return int(np.append(wrong, True).argmax())

        return first_misplaced(True) > first_misplaced(False)

    def _play(
        self, settings: AllocatorSettings, capacity: int, as_recorded: bool, sampled: bool, oldest_first: bool
    ) -> Outcome:
        inherits = self.starts_as_recorded(settings)
        events, skipped = self.history.events, self.history.log.prelude if inherits else 0
        samples = np.zeros((len(events) if sampled else 0, 2), np.int64)
        end = _memory.replay(
            events[skipped:],
            self._start if inherits else self._start[:0],
            self._block_count,
            _native(settings, oldest_first),
            capacity,
            as_recorded,
            samples[skipped:],
        )
        failed_row = skipped + end.failed_at if end.failed else None
        if failed_row is not None:
            samples = samples[: failed_row + 1]
        return Outcome(
            failed_row,
            end.retries,
            end.peak_reserved,
            end.reserved,
            end.used,
            end.cached_in_private_pools,
            range(end.same_from, end.same_to + 1),
            samples,
        )


def _native(settings: AllocatorSettings, oldest_first: bool) -> _memory.Settings:
    return _memory.Settings(
        expandable=settings.expandable_segments,
        max_split=settings.max_split_size_mb * MIB if settings.max_split_size_mb else UNLIMITED,
        max_unsplit_slack=settings.unsplit_slack,
        large_segment=settings.large_segment_size_mb * MIB,
        collection_threshold=settings.garbage_collection_threshold or 0.0,
        divisions=settings.roundup_power2_divisions,
        oldest_segment_first=oldest_first,
    )

"""Why a recorded program gave segments back, and which private pool each block came from.

A snapshot says neither. The program's own empty_cache() happens under any settings and capacity, whereas the
model must decide on a retry for itself. And PyTorch 2.11 names the pool only of the segments left at the end.
"""

from dataclasses import dataclass
from itertools import groupby

from runner.memory.caching.extents import AddressMap, Extent, SegmentHistory
from runner.memory.caching.history import Event, Kind
from runner.memory.caching.settings import MIB, AllocatorSettings
from runner.memory.caching.sites import frames_of
from runner.memory.logs import AllocationLog
from runner.memory.logs.recording import DEFAULT_POOL, PoolId, Recording

_INFERRED = -1  # in place of a pool id's first number


@dataclass
class _Run:
    """Changes in a row that gave memory back."""

    position: int
    changes: list[int]
    by_allocator: bool
    spared: list[Extent]  # idle, and yet kept


class Releases:
    def __init__(
        self, log: AllocationLog, recording: Recording, segments: SegmentHistory, settings: AllocatorSettings
    ) -> None:
        self._log, self._recording, self._segments, self._settings = log, recording, segments, settings
        self._peak = max(segments.reserved)
        self._has_stacks = any(change.stack for change in segments.changes)
        self._failed_at = {failure.position for failure in log.failures}
        self._owners: dict[PoolId | None, int] = {None: 0, DEFAULT_POOL: 0}
        self._homes: list[Extent | None] = [None] * log.block_count
        self._runs: list[_Run] = []
        pools = {segment.pool for segment in recording.segments}
        if pools - {DEFAULT_POOL} or not all(change.adds for change in segments.changes):
            self._walk()
            self._infer_private_pools()

    def owner(self, extent: Extent | None) -> int:
        return self._owners.setdefault(extent.pool, len(self._owners) - 1) if extent else 0

    def block_owners(self) -> list[int]:
        return list(map(self.owner, self._homes))

    def events(self) -> list[tuple[int, Event]]:
        """Each with its position."""
        return [(run.position, event) for run in self._runs for event in self._events_of(run)]

    def _events_of(self, run: _Run) -> list[Event]:
        owners = {at: self.owner(self._segments.spans[at][0].extent) for at in run.changes}
        events = [Event(Kind.RELEASE_PRIVATE_POOL, owner=owner) for owner in set(owners.values()) - {0}]
        own = [self._segments.changes[at] for at in run.changes if not owners[at]]
        if run.position in self._failed_at:
            return events  # the failure empties the cache itself
        if any(not self.owner(extent) for extent in run.spared) and not any(c.expandable for c in own):
            return events + [Event(Kind.RECORDED_RELEASE, 0, c.size, c.stream, 0, c.address) for c in own]
        return [*events, Event(Kind.RECORDED_RETRY if run.by_allocator else Kind.EMPTY_CACHE)]

    def _walk(self) -> None:
        log, segments, held = self._log, self._segments, AddressMap()
        for span in segments.at_start:
            held.add(span)
        allocates, blocks, addresses = log.allocates.tolist(), log.blocks.tolist(), log.addresses.tolist()
        played = era = 0

        def play(stop: int) -> int:
            for event in range(played, stop):
                block = blocks[event]
                if allocates[event]:
                    self._homes[block] = held.find(addresses[block])
                if home := self._homes[block]:
                    home.live_blocks += 1 if allocates[event] else -1
            return stop

        changes = segments.changes
        for (position, adds), group in groupby(range(len(changes)), lambda at: changes[at][:2]):
            played, run = play(log.prelude + position), list(group)
            for span in (span for at in run for span in segments.spans[at]):
                if adds:
                    span.extent.era = era
                    held.add(span)
                else:
                    held.remove(span.start, span.end)
            if not adds:
                idle = [extent for _, _, extent in held if not extent.live_blocks and not extent.expandable]
                self._runs.append(_Run(position, run, self._was_the_allocator(position, run), idle))
                era += not self._runs[-1].by_allocator
        play(len(log))

    def _was_the_allocator(self, position: int, run: list[int]) -> bool:
        changes, event = self._segments.changes, self._log.prelude + position
        if position in self._failed_at:
            return True
        if event == len(self._log) or not self._log.allocates[event]:
            return False
        if run[-1] + 1 == len(changes) or (added := changes[run[-1] + 1]).position != position:
            return False
        if self._has_stacks:  # the allocator releases under the stack of the request that it is serving
            return all(frames_of(changes[at].stack) == frames_of(added.stack) for at in (run[0], run[-1]))
        size, settings = int(self._log.sizes[event]), self._settings
        would_have_served = settings.max_split_size_mb is None and any(
            change.stream == added.stream and change.size >= max(added.size, size + MIB)
            for change in map(changes.__getitem__, run)
            if (change.size == 2 * MIB) == (size <= MIB)
        )
        if would_have_served and settings.garbage_collection_threshold is None:
            return False
        # A limit is no lower than the peak. That it lies within a small segment of the peak is unlikely.
        ran_short = self._segments.reserved[run[0]] + max(added.size, size) > self._peak
        return settings.garbage_collection_threshold is not None or (
            ran_short and (size > MIB or bool(self._failed_at))
        )

    def _infer_private_pools(self) -> None:
        """A segment that empty_cache() spares is private, as are those made with it on its stream."""
        extents = [
            span.extent for spans in (self._segments.at_start, *self._segments.spans) for span in spans
        ]
        private = set()
        for run in self._runs:
            if run.by_allocator:
                continue
            if any(extent.pool == DEFAULT_POOL for extent in run.spared):  # a MemPool was destroyed
                found = [self._segments.spans[at][0].extent for at in run.changes]
            else:
                found = run.spared
            private |= {(extent.stream, extent.era) for extent in found if extent.pool is None}
        numbers = {key: number for number, key in enumerate(sorted(private))}
        for extent in extents:
            if extent.pool is None and (extent.stream, extent.era) in numbers:
                extent.pool = _INFERRED, numbers[extent.stream, extent.era]

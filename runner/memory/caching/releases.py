"""Why a recorded program gave segments back, and which private pool each block came from.

A snapshot says neither. The program's own empty_cache() happens under any settings and capacity, whereas the
model must decide on a retry for itself. And PyTorch 2.11 names the pool only of the segments left at the end.
"""

import math
from dataclasses import dataclass
from itertools import groupby

from runner.memory.caching.extents import AddressMap, Extent, SegmentHistory
from runner.memory.caching.history import Event, Kind
from runner.memory.caching.settings import MIB, AllocatorSettings
from runner.memory.caching.sites import frames_of
from runner.memory.logs import AllocationLog
from runner.memory.logs.recording import DEFAULT_POOL, PoolId, Recording, SegmentChange

_INFERRED = -1  # in place of a pool id's first number


@dataclass
class _Run:
    """Changes in a row that gave memory back."""

    position: int
    changes: dict[Extent, SegmentChange]
    request_at: int | None  # the position of the request for which the allocator did it; None for the program
    spared: list[Extent]  # idle, and yet kept
    waited: bool  # whether no delayed free was left


class Releases:
    def __init__(
        self, log: AllocationLog, recording: Recording, segments: SegmentHistory, settings: AllocatorSettings
    ) -> None:
        self._log, self._segments, self._settings = log, segments, settings
        self._stacks = recording.stacks
        self._peak = max(segments.reserved)
        self._has_stacks = any(change.stack for change in segments.changes)
        self._failed_at = {failure.position for failure in log.failures}
        self._added_at = {change.position: change for change in segments.changes if change.adds}
        self._delayed_since = {free.block: free.position for free in recording.delayed_frees}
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
        """Each with its position. A failure is not among them, and empties the cache itself."""
        events, retries = [], set()
        for run in self._runs:
            owners = sorted(set(map(self.owner, run.changes)) - {0})
            events += [(run.position, Event(Kind.RELEASE_PRIVATE_POOL, owner=owner)) for owner in owners]
            own = [change for extent, change in run.changes.items() if not self.owner(extent)]
            if partial := self._was_partial(run, own):
                released = (Event(Kind.RECORDED_RELEASE, 0, c.size, c.stream, 0, c.address) for c in own)
                events += [(run.position, event) for event in released]
            elif run.request_at is None:
                events.append((run.position, Event(Kind.EMPTY_CACHE)))
            # If frees came between a release and its request, the allocator went on to wait for them.
            if run.request_at is not None and (not partial or run.request_at > run.position):
                retries.add(run.request_at)
        return events + [(at, Event(Kind.RECORDED_RETRY)) for at in sorted(retries - self._failed_at)]

    def _was_partial(self, run: _Run, own: list[SegmentChange]) -> bool:
        """As garbage collection is, and the release of unsplittable blocks, and the end of a MemPool."""
        if any(change.expandable for change in own):
            return False
        if not run.waited or any(not self.owner(extent) for extent in run.spared):
            return True
        if run.request_at not in self._added_at or run.request_at in self._failed_at:
            return False
        added, settings = self._added_at[run.request_at], self._settings
        if any(self._would_serve(change, added) for change in own):
            return False  # so it became idle only when the allocator waited
        if settings.garbage_collection_threshold:
            return all(change.size > 2 * MIB for change in own)
        oversize = (settings.max_split_size_mb or math.inf) * MIB
        return all(change.size >= oversize and change.stream == added.stream for change in own)

    def _walk(self) -> None:
        log, segments, held = self._log, self._segments, AddressMap()
        for span in segments.at_start:
            held.add(span)
        allocates, blocks, addresses = log.allocates.tolist(), log.blocks.tolist(), log.addresses.tolist()
        unfinished = dict(self._delayed_since)  # the oldest first
        played = era = 0

        def play(stop: int) -> int:
            for event in range(played, stop):
                block = blocks[event]
                if allocates[event]:
                    self._homes[block] = held.find(addresses[block])
                else:
                    unfinished.pop(block, None)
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
                released = {segments.spans[at][0].extent: changes[at] for at in run}
                request_at = self._request_served(
                    position, list(released.values()), segments.reserved[run[0]]
                )
                idle = [extent for _, _, extent in held if not extent.live_blocks and not extent.expandable]
                waited = next(iter(unfinished.values()), position) >= position
                self._runs.append(
                    _Run(position, released, request_at, idle if segments.complete else [], waited)
                )
                era += request_at is None
        play(len(log))

    def _request_served(self, position: int, released: list[SegmentChange], reserved: int) -> int | None:
        log, settings = self._log, self._settings
        threshold = settings.garbage_collection_threshold
        while (threshold or settings.max_split_size_mb) and self._ends_delay(position):
            position += 1
        if position in self._failed_at:
            return position
        event, added = log.prelude + position, self._added_at.get(position)
        if event == len(log) or not log.allocates[event]:
            return None
        if self._has_stacks:  # the allocator releases under the stack of the request that it is serving
            frames = frames_of(self._stacks[log.blocks[event]])
            same = all(frames_of(change.stack) == frames for change in (released[0], released[-1]))
            return position if same and (added or released[0].expandable) else None
        if added is None or any(self._would_serve(change, added) for change in released):
            return None
        # A limit is no lower than the peak. That it lies within a small segment of the peak is unlikely.
        size = int(log.sizes[event])
        ran_short = reserved + max(added.size, size) > self._peak and (size > MIB or bool(self._failed_at))
        return position if ran_short or reserved > (threshold or 1) * self._peak else None

    def _ends_delay(self, position: int) -> bool:
        log, event = self._log, self._log.prelude + position
        is_free = event < len(log) and not log.allocates[event] and position not in self._failed_at
        return is_free and int(log.blocks[event]) in self._delayed_since

    def _would_serve(self, released: SegmentChange, added: SegmentChange) -> bool:
        """Whether the request that needed `added` could have had `released` instead."""
        log, settings = self._log, self._settings
        size = int(log.sizes[min(log.prelude + added.position, len(log) - 1)])
        oversize = (settings.max_split_size_mb or math.inf) * MIB
        too_large = oversize if size < oversize else size + settings.unsplit_slack
        same_pool = released.stream == added.stream and (released.size == 2 * MIB) == (size <= MIB)
        return same_pool and max(size, added.size) <= released.size < too_large

    def _infer_private_pools(self) -> None:
        """A segment that empty_cache() spares is private, as are those made with it on its stream."""
        private = set()
        for run in self._runs:
            if run.request_at is None:
                ended_mempool = any(extent.pool == DEFAULT_POOL for extent in run.spared)
                found = run.changes if ended_mempool else run.spared
                private |= {(extent.stream, extent.era) for extent in found if extent.pool is None}
        numbers = {key: number for number, key in enumerate(sorted(private))}
        for spans in (self._segments.at_start, *self._segments.spans):
            for _, _, extent in spans:
                if extent.pool is None and (extent.stream, extent.era) in numbers:
                    extent.pool = _INFERRED, numbers[extent.stream, extent.era]

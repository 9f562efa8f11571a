"""The segments that a program held when its recording began, with the blocks that were live in them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from runner.memory.caching.extents import Extent, SegmentHistory, Span
from runner.memory.caching.history import FREE_PIECE, UNMAPPED_PIECE, Piece
from runner.memory.caching.settings import MIB, AllocatorSettings
from runner.memory.logs import AllocationLog
from runner.units import round_up

_SMALL_SEGMENT = 2 * MIB
_HIGHEST_ADDRESS = 1 << 60


class _Segment(NamedTuple):
    owner: int
    stream: int
    small: bool
    start: int
    mapped: list[tuple[int, int]]


class _Contradiction(Exception):
    pass


def starting_layout(
    log: AllocationLog, segments: SegmentHistory, settings: AllocatorSettings, owner: Callable[[Extent], int]
) -> list[Piece] | None:
    """None if the snapshot does not add up to one that these settings could have made."""
    expandable, spans = settings.expandable_segments, segments.at_start
    if any(span.extent.expandable != expandable or not 0 <= span.start < _HIGHEST_ADDRESS for span in spans):
        return None
    blocks = _Blocks(log)
    try:
        if expandable:
            found = list(_expandable_segments(segments, blocks, settings.large_segment_size_mb * MIB, owner))
        else:
            found = [
                _Segment(owner(extent), extent.stream, end - start == _SMALL_SEGMENT, start, [(start, end)])
                for start, end, extent in spans
            ]
        pieces = [
            # The model's expandable segments start at 0.
            Piece(number, *segment[:3], start - segment.start * expandable, end - start, block, requested)
            for number, segment in enumerate(found)
            for start, end, block, requested in _pieces(segment, blocks, expandable)
            if start < end
        ]
    except _Contradiction:
        return None
    return pieces if sum(piece.block >= 0 for piece in pieces) == log.prelude else None


class _Blocks:
    """The log's blocks by address."""

    def __init__(self, log: AllocationLog) -> None:
        self._log = log
        first = log.blocks[: log.prelude]
        self._live = sorted(
            zip(log.addresses[first].tolist(), first.tolist(), log.sizes.tolist(), strict=False)
        )
        events = np.flatnonzero(log.allocates)
        addresses, firsts = np.unique(log.addresses[log.blocks[events]], return_index=True)
        self._addresses: list[int] = addresses.tolist()
        self._first_events = events[firsts]
        self._freed_at = np.full(log.block_count, len(log))
        self._freed_at[log.blocks[~log.allocates]] = np.flatnonzero(~log.allocates)

    def live_in(self, start: int, end: int) -> list[tuple[int, int, int]]:
        """The address, number and requested size of each that is live at the start."""
        return self._live[bisect_left(self._live, (start,)) : bisect_left(self._live, (end,))]

    def ever_in(self, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
        """Each address that was handed out, with its stream and whether it was small."""
        for at in self._between(start, end):
            event = self._first_events[at]
            yield self._addresses[at], int(self._log.streams[event]), bool(self._log.sizes[event] <= MIB)

    def end_of(self, block: int, least: int, most: int) -> int:
        """A large block may have up to 1 MiB to spare. The next one placed behind it shows how much."""
        for at in self._between(least, min(most, least + MIB + 512)):
            if self._first_events[at] < self._freed_at[block]:
                return self._addresses[at]
        return most

    def _between(self, start: int, end: int) -> range:
        return range(bisect_left(self._addresses, start), bisect_left(self._addresses, end))


def _pieces(segment: _Segment, blocks: _Blocks, expandable: bool) -> Iterator[tuple[int, int, int, int]]:
    """The start, end, block and requested size of each, some of them empty."""
    reached = segment.start
    for start, end in segment.mapped:
        yield reached, start, UNMAPPED_PIECE, 0
        live = blocks.live_in(start, end)
        bounds = [*(address for address, _, _ in live), end]
        yield start, bounds[0], FREE_PIECE, 0
        for (address, block, size), bound in zip(live, bounds[1:], strict=True):
            if address + size > bound:
                raise _Contradiction
            stop = bound if segment.small or expandable else blocks.end_of(block, address + size, bound)
            yield address, stop, block, size
            yield stop, bound, FREE_PIECE, 0
        reached = end


def _expandable_segments(
    segments: SegmentHistory, blocks: _Blocks, large_page: int, owner: Callable[[Extent], int]
) -> Iterator[_Segment]:
    by_pool = defaultdict(list)
    for start, end, extent in _joined(segments.at_start):
        sizes = (small for _, _, small in blocks.ever_in(start, end))
        small = next(sizes, (end - start) % large_page != 0)
        by_pool[owner(extent), extent.stream, small].append((start, end))
    reach = 2 * max(segments.reserved)
    for (number, stream, small), mapped in by_pool.items():
        page, first = _SMALL_SEGMENT if small else large_page, mapped[0][0]
        if any((address - first) % page for bounds in mapped for address in bounds):
            raise _Contradiction
        # Its first pages may have been unmapped then, and show only in later requests.
        below = (
            address for address, *kind in blocks.ever_in(first - reach, first) if kind == [stream, small]
        )
        yield _Segment(number, stream, small, first - round_up(first - next(below, first), page), mapped)


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].end == span.start:
            joined[-1] = joined[-1]._replace(end=span.end)
        else:
            joined.append(span)
    return joined

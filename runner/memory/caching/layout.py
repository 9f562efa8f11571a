"""The segments that a program held when its recording began, with the blocks that were live in them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from runner.memory.caching.extents import Extent, Span
from runner.memory.caching.history import FREE_PIECE, UNMAPPED_PIECE, Piece
from runner.memory.caching.settings import MIB, AllocatorSettings
from runner.memory.logs import AllocationLog

_SMALL_SEGMENT = 2 * MIB
_Segment = tuple[tuple[int, int, bool], list[tuple[int, int]]]  # owner, stream, small; the mapped ranges


def starting_layout(
    log: AllocationLog, spans: list[Span], settings: AllocatorSettings, owner: Callable[[Extent], int]
) -> list[Piece] | None:
    """None if the snapshot does not add up to one that these settings could have made."""
    if any(span.extent.expandable != settings.expandable_segments for span in spans):
        return None
    blocks = log.blocks[: log.prelude]
    live = sorted(zip(log.addresses[blocks].tolist(), blocks.tolist(), log.sizes.tolist(), strict=False))
    later = _LaterRequests(log)
    if settings.expandable_segments:
        segments = _expandable_segments(log, spans, settings, owner)
    else:
        segments = [
            ((owner(extent), extent.stream, end - start == _SMALL_SEGMENT), [(start, end)])
            for start, end, extent in spans
        ]
    pieces, placed = [], 0
    for number, (key, parts) in enumerate(segments):
        small = key[-1]
        page = _SMALL_SEGMENT if small else settings.large_segment_size_mb * MIB
        # The model's expandable segment starts at 0, and its pages at multiples of their size.
        base, end_before = (parts[0][0] if settings.expandable_segments else 0), parts[0][0]
        for start, end in parts:
            if settings.expandable_segments and ((start - base) % page or (end - start) % page):
                return None
            if start > end_before:
                pieces.append(Piece(number, *key, end_before - base, start - end_before, UNMAPPED_PIECE))
            inside = live[bisect_left(live, (start,)) : bisect_left(live, (end,))]
            bounds = [*(address for address, _, _ in inside), end]
            if bounds[0] > start:
                pieces.append(Piece(number, *key, start - base, bounds[0] - start, FREE_PIECE))
            for (address, block, size), bound in zip(inside, bounds[1:], strict=True):
                if address + size > bound:
                    return None
                stop = (
                    bound
                    if small or settings.expandable_segments
                    else later.end_of(block, address + size, bound)
                )
                pieces.append(Piece(number, *key, address - base, stop - address, block, size))
                if stop < bound:
                    pieces.append(Piece(number, *key, stop - base, bound - stop, FREE_PIECE))
            placed, end_before = placed + len(inside), end
    in_range = all(0 <= piece.address < 1 << 60 for piece in pieces)
    return pieces if placed == len(live) and in_range else None


class _LaterRequests:
    """A large block may have up to 1 MiB to spare. The next one placed behind it shows how much."""

    def __init__(self, log: AllocationLog) -> None:
        events = np.flatnonzero(log.allocates)
        addresses, first = np.unique(log.addresses[log.blocks[events]], return_index=True)
        self._addresses, self._first_events = addresses.tolist(), events[first].tolist()
        self._freed_at = np.full(log.block_count, len(log))
        self._freed_at[log.blocks[~log.allocates]] = np.flatnonzero(~log.allocates)

    def end_of(self, block: int, least: int, most: int) -> int:
        at = bisect_left(self._addresses, least)
        while at < len(self._addresses) and (address := self._addresses[at]) < min(most, least + MIB + 512):
            if self._first_events[at] < self._freed_at[block]:
                return int(address)
            at += 1
        return most


def _expandable_segments(
    log: AllocationLog, spans: list[Span], settings: AllocatorSettings, owner: Callable[[Extent], int]
) -> list[_Segment]:
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].end == span.start:
            joined[-1] = joined[-1]._replace(end=span.end)
        else:
            joined.append(span)
    addresses, sizes = log.addresses[log.blocks[log.allocates]], log.sizes[log.allocates]
    order = np.argsort(addresses)
    addresses, sizes = addresses[order].tolist(), sizes[order]
    segments = defaultdict(list)
    for start, end, extent in joined:
        first = bisect_left(addresses, start)
        if first < len(addresses) and addresses[first] < end:
            small = bool(sizes[first] <= MIB)
        else:
            small = (end - start) % (settings.large_segment_size_mb * MIB) != 0
        segments[owner(extent), extent.stream, small].append((start, end))
    return list(segments.items())

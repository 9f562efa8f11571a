"""Which segments a recorded program held, and when. The snapshot lists only the last, so this walks back."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from runner.memory.logs.recording import PoolId, Recording, SegmentChange


@dataclass(eq=False)
class Extent:
    """A segment, or a mapped part of an expandable one."""

    stream: int
    expandable: bool
    pool: PoolId | None  # None if the snapshot does not say
    live_blocks: int = 0
    era: int = 0  # how often the program had emptied its cache when this was made


class Span(NamedTuple):
    start: int
    end: int
    extent: Extent


class AddressMap:
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._spans: list[Span] = []

    def __iter__(self) -> Iterator[Span]:
        return iter(self._spans)

    def find(self, address: int) -> Extent | None:
        at = bisect_right(self._starts, address) - 1
        return self._spans[at].extent if at >= 0 and address < self._spans[at].end else None

    def add(self, span: Span) -> list[Span]:
        """Returns what it replaces."""
        replaced = self.remove(span.start, span.end)
        if span.start < span.end:
            at = bisect_left(self._starts, span.start)
            self._starts.insert(at, span.start)
            self._spans.insert(at, span)
        return replaced

    def remove(self, start: int, end: int) -> list[Span]:
        first = bisect_right(self._starts, start) - (self.find(start) is not None)
        last = bisect_left(self._starts, end)
        if start >= end or not (touched := self._spans[first:last]):
            return []
        ends = touched[0]._replace(end=start), touched[-1]._replace(start=end)
        self._spans[first:last] = kept = [span for span in ends if span.start < span.end]
        self._starts[first:last] = [span.start for span in kept]
        return [Span(max(span.start, start), min(span.end, end), span.extent) for span in touched]


class SegmentHistory:
    def __init__(self, recording: Recording, began_empty: bool) -> None:
        self.changes = [mark for mark in recording.marks if isinstance(mark, SegmentChange)]
        self.spans: list[list[Span]] = []  # what each change added or took away
        self.complete = True  # False if some changes must be missing
        held = AddressMap()
        for segment in recording.segments:
            extent = Extent(segment.stream, segment.expandable, segment.pool)
            self.complete &= not held.add(Span(segment.address, segment.address + segment.size, extent))
        for change in reversed(self.changes):
            extent = Extent(change.stream, change.expandable, change.pool)
            whole = Span(change.address, change.address + change.size, extent)
            if change.adds:
                spans = held.remove(whole.start, whole.end)
                explained = sum(span.end - span.start for span in spans) == change.size
                self.spans.append(spans if explained else [whole])
            else:
                explained = not held.add(whole)
                self.spans.append([whole])
            self.complete &= explained
        self.spans.reverse()
        self.at_start = list(held)
        # With nothing live at the start and no segment ever added, skip_actions left the additions out.
        self.additions_skipped = began_empty and not any(change.adds for change in self.changes)
        self.complete &= not (self.additions_skipped and self.changes)
        self.reserved = [sum(span.end - span.start for span in self.at_start)]  # and after each change
        for change in self.changes:
            self.reserved.append(self.reserved[-1] + (change.size if change.adds else -change.size))

"""What each piece of work and each call had to wait for: stream order, events and synchronisation."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from runner.prediction.timeline import Call, Timeline, Work

Ids = frozenset[int]
_NONE: Ids = frozenset()
_OVERLAP_NS = 500  # a graph's node can be stamped a little before the end of the one that it follows


class Ordering(NamedTuple):
    issued: list[list[int]]  # by each call
    awaited: list[Ids]  # by each call, before it returns
    before: list[Ids]  # each piece of work


def find_ordering(timeline: Timeline) -> Ordering:
    ordering = Ordering([[] for _ in timeline.calls], [], [_NONE] * len(timeline.work))
    for number, work in enumerate(timeline.work):
        ordering.issued[work.call].append(number)
    streams, span = _Streams(timeline, ordering.before), 0
    for call, issued in zip(timeline.calls, ordering.issued, strict=True):
        if call.span != span:
            streams, span = _Streams(timeline, ordering.before), call.span
        ordering.awaited.append(streams.apply(call, issued))
    return ordering


class _Streams:
    def __init__(self, timeline: Timeline, before: list[Ids]) -> None:
        self._work, self._before = timeline.work, before
        self._legacy, self._blocking = set(timeline.legacy_streams), set(timeline.blocking_streams)
        self._tails: dict[int, Ids] = defaultdict(frozenset)  # what a stream's next work must follow
        self._events: dict[int, Ids] = defaultdict(frozenset)

    def apply(self, call: Call, issued: Sequence[int]) -> Ids:
        """Returns the work that the call waits for."""
        match call.kind:
            case "record":
                self._events[call.event] = self._tail(call.stream)
            case "wait":
                self._tails[call.stream] |= self._events[call.event]
            case "stream_sync":
                return self._tail(call.stream)
            case "event_sync":
                return self._events[call.event]
            case "device_sync":
                return _NONE.union(*self._tails.values())
            case "graph":
                self._add_graph(call.stream, issued)
            case _:
                for number in issued:
                    stream = self._work[number].stream
                    self._before[number], self._tails[stream] = self._tail(stream), frozenset([number])
                return frozenset(number for number in issued if _blocks(call, self._work[number]))
        return _NONE

    def _tail(self, stream: int) -> Ids:
        is_blocking = stream in self._blocking
        partners = self._blocking if stream in self._legacy else self._legacy if is_blocking else set()
        return self._tails[stream].union(*(self._tails[other] for other in partners if other in self._tails))

    def _add_graph(self, stream: int, nodes: Sequence[int]) -> None:
        """Its edges are not recorded. A node is taken to follow its branch, and whatever had just ended."""
        entry, latest = self._tail(stream), dict[int, int]()
        for number in nodes:
            node = self._work[number]
            earlier = frozenset(
                other
                for branch, other in latest.items()
                if branch == node.stream or self._work[other].end <= node.start + _OVERLAP_NS
            )
            self._before[number], latest[node.stream] = earlier or entry, number
        self._tails[stream] = frozenset(latest.values()) or entry


def _blocks(call: Call, work: Work) -> bool:
    """A copy from pageable memory returns once it is staged, which for a small one is before it starts."""
    may_block = work.pageable or (call.kind == "blocking_copy" and work.kind != "device_copy")
    return may_block and work.start < call.end

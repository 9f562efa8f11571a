"""Plays a timeline again with other durations, keeping its order and the host's own pace."""

import heapq
from bisect import bisect_right
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from runner.prediction.ordering import Ids, find_ordering
from runner.prediction.timeline import Timeline

# What CUPTI costs the host for each launch. As a share of the call, it follows the host's own speed.
PROFILING_COST = 0.55
_USUAL_LATENCY, _USUAL_GAP, _GAP_IN_A_GRAPH = 8000, 1000, 100
_FULL_QUEUE = 200  # launches that wait for the GPU, from which on the driver may hold the host back
_CROWDED_OUT = 5000  # a wait beyond which another stream's kernel must have held the SMs


class Schedule(NamedTuple):
    """Nanoseconds. Each stay in the region starts where the one before has ended."""

    issues: list[float]  # of each piece of work
    starts: list[float]
    ends: list[float]

    @property
    def step_time(self) -> float:
        return max(self.ends)


class _Delays(NamedTuple):
    """The least time before a piece of work starts."""

    latency: float  # after its call began
    gap: float  # after the work that it follows has ended
    crowding: float  # beyond both, while other kernels left it no room


class Replayer:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._ordering = timeline, find_ordering(timeline)
        self._ends = [work.end for work in timeline.work]
        self._delays = self._find_delays()
        issuing = (call for call, work in zip(timeline.calls, self._ordering.issued, strict=True) if work)
        lengths = sorted(call.end - call.start for call in issuing)
        self._longest_call = 2 * lengths[len(lengths) // 10]  # that waits for nothing
        self._held_back = self._find_held_back()

    def measured(self) -> Schedule:
        timeline = self._timeline
        schedule, span, offset, finished = Schedule([], [], []), -1, 0, 0
        for work in timeline.work:
            call = timeline.calls[work.call]
            if call.span != span:
                span, offset = call.span, finished - call.start
            for column, time in zip(schedule, (call.start, work.start, work.end), strict=True):
                column.append(time + offset)
            finished = max(finished, work.end + offset)
        return schedule

    def replay(self, durations: Sequence[float], profiling_cost: float = PROFILING_COST) -> Schedule:
        """The host takes what it took between calls, less the cost of being watched."""
        calls, (issued, awaited, _) = self._timeline.calls, self._ordering
        schedule, pace = self._empty(), self._pace(durations)
        span, shift, now, finished = -1, 0.0, 0.0, 0.0
        returns: list[
            tuple[int, float]
        ] = []  # of the calls that are blocked: when it was, and when it is now
        for number, call in enumerate(calls):
            if call.span != span and issued[number]:
                span, shift, now, returns = call.span, finished - call.start, finished, []
            if call.span != span:
                continue
            while returns and returns[0][0] <= call.start:
                measured, replayed = heapq.heappop(returns)
                shift = replayed - measured
            now = max(now, call.start + shift)
            saved = profiling_cost * min(call.end - call.start, self._longest_call) if issued[number] else 0
            for work in issued[number]:
                latency, gap, crowding = self._delays[work]
                end = self._place(schedule, work, now, latency - saved, gap, crowding * pace, durations[work])
                finished = max(finished, end)
            shift -= saved + self._held_back[number]
            if awaited[number]:
                lag = call.end - max(call.start, _latest(self._ends, awaited[number]))
                heapq.heappush(returns, (call.end, max(now, _latest(schedule.ends, awaited[number])) + lag))
        return schedule

    def replay_as_graph(self, durations: Sequence[float]) -> Schedule:
        """The host takes no time, but still waits wherever it synchronised."""
        calls, (issued, awaited, _) = self._timeline.calls, self._ordering
        schedule, pace = self._empty(), self._pace(durations)
        span, now, finished = -1, 0.0, 0.0
        for number, call in enumerate(calls):
            if call.span != span:
                span, now = call.span, finished
            for work in issued[number]:
                latency, gap, crowding = self._delays[work]
                delays = min(latency, self._latency), min(gap, _GAP_IN_A_GRAPH), crowding * pace
                finished = max(finished, self._place(schedule, work, now, *delays, durations[work]))
            now = max(now, _latest(schedule.ends, awaited[number]))
        return schedule

    def _empty(self) -> Schedule:
        return Schedule(*([0.0] * len(self._ends) for _ in Schedule._fields))

    def _pace(self, durations: Sequence[float]) -> float:
        return sum(durations) / sum(work.duration for work in self._timeline.work)

    def _place(
        self,
        schedule: Schedule,
        work: int,
        issue: float,
        latency: float,
        gap: float,
        crowding: float,
        duration: float,
    ) -> float:
        before = self._ordering.before[work]
        start = max(issue + latency, _latest(schedule.ends, before) + gap) + crowding
        if gap < 0:  # It overlapped the kernel before, as a dependent launch does, but cannot overtake it.
            start = max(start, _latest(schedule.starts, before))
        schedule.issues[work], schedule.starts[work], schedule.ends[work] = issue, start, start + duration
        return start + duration

    def _find_delays(self) -> list[_Delays]:
        """Of the two delays, the one that held the work up is measured. The other is the usual one."""
        timeline = self._timeline
        waits = [
            (work.start - timeline.calls[work.call].start, work.start - _latest(self._ends, before))
            for work, before in zip(timeline.work, self._ordering.before, strict=True)
        ]
        idle = [latency for latency, gap in waits if gap >= latency]
        self._latency = min(median(idle or [_USUAL_LATENCY]), 2 * _USUAL_LATENCY)
        busy = [gap for latency, gap in waits if latency - gap > self._latency and gap >= 0]
        usual_gap = median(busy or [_USUAL_GAP])
        delays = []
        for number, (latency, gap) in enumerate(waits):
            excess = min(latency - self._latency, gap - usual_gap)
            work = timeline.work[number]
            is_crowded = excess > _CROWDED_OUT and timeline.is_busy(work.start - excess / 2, but=work.stream)
            crowding = excess if is_crowded else 0
            if latency - self._latency <= gap - usual_gap:
                delays.append(_Delays(latency - crowding, min(gap - crowding, usual_gap), crowding))
            else:
                delays.append(_Delays(min(latency - crowding, self._latency), gap - crowding, crowding))
        return delays

    def _find_held_back(self) -> list[float]:
        """The time that each call spent waiting for room in the queue, which is not the host's own."""
        calls, (issued, awaited, _) = self._timeline.calls, self._ordering
        held_back, count, ends = [], 0, sorted(self._ends)
        for call, work, waits in zip(calls, issued, awaited, strict=True):
            is_full = not waits and count - bisect_right(ends, call.start) >= _FULL_QUEUE
            excess = call.end - call.start - self._longest_call
            held_back.append(max(0.0, excess) if is_full and call.kind != "graph" else 0.0)
            count += len(work)
        return held_back


def _latest(times: Sequence[float], ids: Ids) -> float:
    return max((times[number] for number in ids), default=-1e18)

"""Playing allocation logs through an allocator, one log for each thread. The logs have the same length."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from time import perf_counter_ns

import numpy as np
from numpy.typing import NDArray

from runner.collector import no_garbage_collection
from runner.memory.allocators import Allocator, NativeAllocator
from runner.memory.logs import AllocationLog
from runner.timing import ByIteration, CallError, CallProgram, PerThread
from runner.workloads.allocator.contenders import Contender, ran_out_of_memory

# Asking what an allocator holds can take time for each live block, so long logs are sampled.
_MOST_SAMPLES, _FEWEST_SAMPLES, _SAMPLED_BLOCKS = 20_000, 100, 100_000_000


class OutOfMemory(Exception):
    def __init__(self, thread: int, event: int) -> None:
        super().__init__(thread, event)
        self.thread = thread
        self.event = event


@dataclass(frozen=True)
class Playback:
    wall_microseconds: float
    microseconds: NDArray[np.float64] | None  # [thread, event], if each call was timed
    peak_reserved_bytes: int | None  # if the allocator keeps count


def play(
    contender: Contender, logs: Sequence[AllocationLog], time_calls: bool, cpus: Sequence[int] = ()
) -> Playback:
    """On a new instance of the allocator, and a new stream for each of each log's."""
    stream_count = logs[0].stream_count
    with contender.operations.streams(stream_count * len(logs)) as handles, contender.open() as allocator:
        by_thread = np.array(handles, np.uint64).reshape(len(logs), stream_count)
        streams = [own[log.streams] for own, log in zip(by_thread, logs, strict=True)]
        if isinstance(allocator, NativeAllocator):
            wall, microseconds = _play_natively(allocator, logs, streams, time_calls, cpus)
        else:
            wall, microseconds = _play_in_python(allocator, logs, streams, time_calls, cpus)
        return Playback(wall, microseconds, allocator.peak_reserved_bytes())


def sample_peak_reserved(contender: Contender, log: AllocationLog) -> int | None:
    """For an allocator that keeps no count: ask it after the allocations that leave the most bytes live.

    One that takes no limit runs out of memory where it is first seen to hold more than the capacity.
    """
    most_blocks = int(np.cumsum(np.where(log.allocates, 1, -1)).max())
    count = max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, _SAMPLED_BLOCKS // most_blocks))
    live, capacity = log.live_bytes, contender.capacity or math.inf
    highest = np.argsort(np.where(log.allocates, live, 0), kind="stable")[-count:]
    events = np.union1d(highest[log.allocates[highest]], np.flatnonzero(live > capacity)[:1]).tolist()
    with contender.operations.streams(log.stream_count) as handles:
        # Made first, because on the host the player's own lists would count as libc's.
        player = _Player(0, log, np.array(handles, np.uint64)[log.streams])
        with contender.open() as allocator, player.using(allocator):
            counts = allocator.reserved_bytes() is not None
            if not (counts or contender.capacity):
                return None
            peak = 0
            for event in events:
                player.play(allocator, event + 1)
                peak = max(peak, allocator.reserved_bytes() or 0)
                if max(peak, live[event]) > capacity:
                    raise OutOfMemory(0, event)
            return peak if counts else None


def _play_natively(
    allocator: NativeAllocator,
    logs: Sequence[AllocationLog],
    streams: Sequence[NDArray[np.uint64]],
    time_calls: bool,
    cpus: Sequence[int],
) -> tuple[float, NDArray[np.float64] | None]:
    def by_event(arrays: Iterator[NDArray[np.generic]]) -> PerThread:
        return PerThread(map(ByIteration, arrays))

    program = CallProgram(allocator.operations.device)
    block = program.slots(max(log.block_count for log in logs))[by_event(log.blocks for log in logs)]
    allocate, free = allocator.calls(block, by_event(log.sizes for log in logs), by_event(iter(streams)))
    timed = time_calls and "call"
    program.acquire(block, allocate, release=free, timed=timed, when=by_event(log.allocates for log in logs))
    program.release(block, timed=timed, when=by_event(~log.allocates for log in logs))
    try:
        timings = program.run(len(logs[0]) - logs[0].prelude, logs[0].prelude, len(logs), cpus)
    except CallError as error:
        if ran_out_of_memory(error):
            raise OutOfMemory(error.thread, error.iteration) from None
        raise
    return timings.wall_microseconds, timings.get("call")


def _play_in_python(
    allocator: Allocator,
    logs: Sequence[AllocationLog],
    streams: Sequence[NDArray[np.uint64]],
    time_calls: bool,
    cpus: Sequence[int],
) -> tuple[float, NDArray[np.float64] | None]:
    players = [_Player(thread, log, streams[thread]) for thread, log in enumerate(logs)]
    barrier = threading.Barrier(len(players))

    def run(player: _Player) -> tuple[int, int, list[int]]:
        with allocator.operations.current(), player.using(allocator):
            try:
                if cpus:
                    os.sched_setaffinity(0, {cpus[player.thread % len(cpus)]})
                player.play(allocator, logs[0].prelude)
                barrier.wait()
                began = perf_counter_ns()
                times = player.play_timed(allocator) if time_calls else []
                player.play(allocator, len(logs[0]))
                ended = perf_counter_ns()
                barrier.wait()  # freeing what is left must not disturb the others
            except BaseException:
                barrier.abort()
                raise
        return began, ended, times

    with no_garbage_collection(), ThreadPoolExecutor(len(players)) as pool:
        futures = [pool.submit(run, player) for player in players]
        for error in [future.exception() for future in futures]:
            if error and not isinstance(error, threading.BrokenBarrierError):
                raise error
    began, ended, times = zip(*(future.result() for future in futures), strict=True)
    return (max(ended) - min(began)) / 1e3, np.array(times, np.float64) / 1e3 if time_calls else None


class _Player:
    """One thread's place in its log."""

    def __init__(self, thread: int, log: AllocationLog, streams: NDArray[np.uint64]) -> None:
        self.thread = thread
        self._log = log
        self._streams = streams
        self._position = 0
        self._addresses = [0] * log.block_count
        # A size of 0 stands for a free.
        columns = np.where(log.allocates, log.sizes, 0).tolist(), log.blocks.tolist(), streams.tolist()
        self._events = zip(*columns, strict=True)

    def play(self, allocator: Allocator, stop: int) -> None:
        allocate, free, addresses = allocator.allocate, allocator.free, self._addresses
        try:
            for size, block, stream in islice(self._events, stop - self._position):
                if size:
                    addresses[block] = allocate(size, stream)
                else:
                    free(addresses[block], stream)
        except MemoryError:
            raise self._stopped_at(block) from None
        self._position = stop

    def play_timed(self, allocator: Allocator) -> list[int]:
        """Play the rest, and return each call's nanoseconds."""
        allocate, free, addresses, clock = (
            allocator.allocate,
            allocator.free,
            self._addresses,
            perf_counter_ns,
        )
        times = []
        try:
            for size, block, stream in self._events:
                address = addresses[block]
                start = clock()
                if size:
                    address = allocate(size, stream)
                else:
                    free(address, stream)
                times.append(clock() - start)
                addresses[block] = address
        except MemoryError:
            raise self._stopped_at(block) from None
        self._position = len(self._log)
        return times

    @contextmanager
    def using(self, allocator: Allocator) -> Iterator[None]:
        """Afterwards, free the blocks that are still live."""
        try:
            yield
        except (OutOfMemory, threading.BrokenBarrierError):  # after any other, the place is not known
            self._free_the_rest(allocator)
            raise
        self._free_the_rest(allocator)

    def _free_the_rest(self, allocator: Allocator) -> None:
        blocks, allocates = self._log.blocks[: self._position], self._log.allocates[: self._position]
        for event in np.flatnonzero(allocates & ~np.isin(blocks, blocks[~allocates])).tolist():
            allocator.free(self._addresses[blocks[event]], int(self._streams[event]))

    def _stopped_at(self, block: int) -> OutOfMemory:
        self._position = int(np.argmax(self._log.blocks == block))
        return OutOfMemory(self.thread, self._position)

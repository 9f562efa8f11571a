"""Latency, capacity and bandwidth of shared memory, L1, L2 and DRAM, and the rate of atomics."""

import math
import statistics
from collections.abc import Iterator, Mapping

from runner.device import call, cu
from runner.simulator.arch import LINE_BYTES
from runner.workloads.calibration.bench import NULL, Bench, Reading

_STEPS_EACH_TRIP = 16
_TRIPS = 64
_ELEMENT_BYTES = 16
_BLOCK = 512
_SWEPT_BYTES = 1 << 30


def one_sm(bench: Bench) -> Iterator[Reading]:
    def cycles_each(kernel: str, warps: int, *arguments: int) -> float:
        short, long = (
            bench.cycles(f"memory.{kernel}", 32 * warps, trips, *arguments, NULL)
            for trips in (_TRIPS, 2 * _TRIPS)
        )
        return (long - short) / (_TRIPS * _STEPS_EACH_TRIP * warps)

    def shared_latency() -> float:
        return bench.cycles("memory.chase_shared", 1, _TRIPS, NULL) / (_TRIPS * _STEPS_EACH_TRIP)

    yield Reading("shared_latency", "cycles", bench.sample(shared_latency))
    with bench.memory(1 << 20) as words:
        # 33 words apart, the lanes are in different lines and different banks.
        for stride in (1, 2, 32, 33):
            case = {"stride_bytes": 4 * stride}
            for metric, samples in (
                ("shared_interval", bench.sample(cycles_each, "read_shared", 32, stride)),
                ("shared_atomic_interval", bench.sample(cycles_each, "exchange_shared", 32, stride)),
                ("l1_interval", bench.sample(cycles_each, "read_l1", 32, stride, words)),
            ):
                yield Reading(metric, "cycles", samples, case)


def latencies(bench: Bench) -> Iterator[Reading]:
    l2_bytes = bench.gpu.attribute("L2_CACHE_SIZE")
    l1_sizes = range(8 << 10, (320 << 10) + 1, 8 << 10)
    l2_sizes = [l2_bytes * sixteenths // 16 for sixteenths in (*range(2, 21), 32, 64)]
    with bench.memory(l2_sizes[-1]) as first:

        def curve(sizes: list[int], use_l1: bool) -> dict[int, list[float]]:
            return {size: bench.sample(_Ring(bench, first, size).chase, use_l1) for size in sizes}

        near, far = curve(list(l1_sizes), use_l1=True), curve(l2_sizes, use_l1=False)
        first_reads = bench.sample(_Ring(bench, first, l2_sizes[0]).chase_after_copy)
    for size, samples in (near | far).items():
        yield Reading("load_latency", "cycles", samples, {"size_bytes": size})
    l1, l2, dram = near[l1_sizes[0]], far[l2_sizes[0]], far[l2_sizes[-1]]
    yield Reading("l1_latency", "cycles", l1)
    yield Reading("l2_latency", "cycles", l2)
    yield Reading("l2_first_read_latency", "cycles", first_reads)
    yield Reading("dram_latency", "cycles", dram)
    yield Reading("l1_capacity", "B", [capacity(near, statistics.median(l2))])
    yield Reading("l2_capacity", "B", [capacity(far, statistics.median(dram))])


def capacity(curve: Mapping[int, list[float]], miss_latency: float) -> int:
    """The largest footprint before the latency is a twentieth of the way from a hit's to a miss's."""
    sizes = sorted(curve)
    hit_latency = statistics.median(curve[sizes[0]])
    limit = hit_latency + (miss_latency - hit_latency) / 20
    fitting = sizes[0]
    for size in sizes:
        if statistics.median(curve[size]) > limit:
            break
        fitting = size
    return fitting


def bandwidths(bench: Bench) -> Iterator[Reading]:
    in_l2 = _power_of_two_below(bench.gpu.attribute("L2_CACHE_SIZE") // 4)
    in_dram = min(_SWEPT_BYTES, _power_of_two_below(bench.gpu.free_bytes() // 2))
    resident = bench.sm_count * (bench.gpu.attribute("MAX_THREADS_PER_MULTIPROCESSOR") // _BLOCK)
    with bench.memory(in_dram) as data:

        def rate(
            kernel: str, blocks: int, threads: int, count: int, mask: int, last: int = NULL
        ) -> list[float]:
            times = bench.sample(bench.seconds, f"memory.{kernel}", blocks, threads, data, count, mask, last)
            return [count / seconds for seconds in times]

        def sweep(kernel: str, blocks: int, threads: int, footprint: int, swept: int) -> list[float]:
            rates = rate(kernel, blocks, threads, swept // _ELEMENT_BYTES, footprint // _ELEMENT_BYTES - 1)
            return [elements * _ELEMENT_BYTES for elements in rates]

        many = in_dram // _ELEMENT_BYTES // _BLOCK // 8
        for kernel in ("read", "write"):
            yield Reading(f"sm_{kernel}_bandwidth", "B/s", sweep(kernel, 1, 1024, in_l2, 64 << 20))
            yield Reading(f"l2_{kernel}_bandwidth", "B/s", sweep(kernel, resident, _BLOCK, in_l2, 2 << 30))
        for kernel in ("read", "write", "copy"):
            yield Reading(f"dram_{kernel}_bandwidth", "B/s", sweep(kernel, many, _BLOCK, in_dram, in_dram))
        for level, footprint in (("l2", in_l2), ("dram", in_dram)):
            samples = rate("gather", resident, _BLOCK, 1 << 25, footprint // _ELEMENT_BYTES - 1)
            yield Reading(f"{level}_gather_rate", "1/s", samples)
        for pattern, count, words, stride in (
            ("one_word", 1 << 19, 1, 0),
            ("one_line", 1 << 23, 32, 1),
            ("coalesced", 1 << 27, in_l2 // 4, 1),
            ("scattered", 1 << 25, in_l2 // 4, 33),
        ):
            samples = rate("add_atomically", resident, _BLOCK, count, words - 1, stride)
            yield Reading(f"atomic_{pattern}_rate", "1/s", samples)


class _Ring:
    """Lines that each hold the address of the next, which is far away."""

    def __init__(self, bench: Bench, first: int, size: int) -> None:
        self._bench, self._first, self._lines = bench, first, size // LINE_BYTES
        self._step = int(self._lines * 0.618)
        while math.gcd(self._step, self._lines) != 1:
            self._step += 1
        bench.launch("memory.link", bench.sm_count, _BLOCK, first, self._lines, self._step)

    def chase(self, use_l1: bool) -> float:
        # Every line is read twice first, so that what the last footprint left behind is gone.
        return self._follow(256, 2 * self._lines, use_l1)

    def chase_after_copy(self) -> float:
        """A copy from the host leaves each line in one L2 partition, which may not be the reader's."""
        content = bytearray(self._lines * LINE_BYTES)
        call(cu.cuMemcpyDtoH, content, self._first, len(content))
        call(cu.cuMemcpyHtoD, self._first, content, len(content))
        return self._follow(min(256, self._lines // _STEPS_EACH_TRIP), 0, use_l1=False)

    def _follow(self, trips: int, warm_lines: int, use_l1: bool) -> float:
        ring = (self._first, self._lines, self._step)
        cycles = self._bench.cycles("memory.chase", 1024, trips, *ring, warm_lines, int(use_l1), NULL)
        return cycles / (trips * _STEPS_EACH_TRIP)


def _power_of_two_below(size: int) -> int:
    return 1 << (size.bit_length() - 1)

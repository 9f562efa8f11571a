"""Random: a seeded mix of allocations and frees, on several threads that share one allocator."""

from collections.abc import Iterator, Sequence

import numpy as np

import runner
from runner.memory.logs import AllocationLog
from runner.memory.operations import operations_of
from runner.workloads.allocator.contenders import contenders, record_fit
from runner.workloads.allocator.measuring import measure, record_counts, record_shortage
from runner.workloads.allocator.options import Options
from runner.workloads.allocator.playback import OutOfMemory


def run(options: Options, job: "runner.Job") -> None:
    logs = [
        random_log((options.seed, thread), job.sizes, options.live, job.iters, job.warmup)
        for thread in range(job.threads)
    ]
    chosen = contenders(options, job, operations_of(job.device))
    for done, contender in enumerate(chosen):
        job.progress(done, len(chosen), contender.label)
        record_counts(job, contender, logs)
        try:
            measure(job, contender, logs)
        except OutOfMemory as shortage:
            thread = f" on thread {shortage.thread}" if len(logs) > 1 else ""
            record_shortage(job, contender, logs[shortage.thread], shortage.event, thread)
        else:
            record_fit(job, None, contender.case)


def random_log(
    seed: Sequence[int], sizes: Sequence[int], most_live: int, allocations: int, warmup: int = 0
) -> AllocationLog:
    """Each request is between half and all of one of `sizes`. Every block is freed."""
    # NumPy keeps a bit generator's raw stream the same in every release, but not its distributions.
    bits = np.random.PCG64(seed)
    count = warmup + allocations
    largest = np.array(sorted(sizes), np.uint64)[bits.random_raw(count) % len(sizes)]
    block_sizes = (largest - bits.random_raw(count) % ((largest + 1) // 2)).astype(np.int64)
    draws = iter(bits.random_raw(2 * count).tolist())
    events = [*_mix(range(warmup), most_live, draws), *_mix(range(warmup, count), most_live, draws)]
    allocates, blocks = np.array(events, np.int64).T.copy()
    return AllocationLog(
        allocates.astype(bool), blocks, block_sizes[blocks], np.zeros_like(blocks), 2 * warmup
    )


def _mix(blocks: range, most_live: int, draws: Iterator[int]) -> Iterator[tuple[bool, int]]:
    """The more blocks are live, the likelier a free, so their number hovers around half of `most_live`."""
    live: list[int] = []
    waiting = list(reversed(blocks))
    while waiting or live:
        position = next(draws) % (most_live if waiting else len(live))
        if position < len(live):
            live[position], live[-1] = live[-1], live[position]
            yield False, live.pop()
        else:
            live.append(waiting.pop())
            yield True, live[-1]

"""Lifecycle: allocate, resize, copy each way and free, for each size."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

import runner
from runner.collector import no_garbage_collection
from runner.device import Gpu
from runner.memory.allocators import Allocator, NativeAllocator
from runner.memory.operations import Operations, host_has_room, operations_of, pinned_bytes
from runner.timing import ByIteration, CallError, CallProgram, driver
from runner.units import format_size
from runner.workloads.allocator.contenders import Contender, contenders, ran_out_of_memory, record_fit
from runner.workloads.allocator.options import Options

Times = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class _HostArrays:
    """What is sent to the device, and where it comes back to."""

    sent: NDArray[np.uint8]
    received: NDArray[np.uint8]

    @contextmanager
    def round_trip(self, what: str) -> Iterator[tuple[int, int]]:
        """Yield both addresses, then verify. Each trip sends other bytes, so stale memory cannot pass."""
        np.add(self.sent, 1, out=self.sent)
        yield self.sent.ctypes.data, self.received.ctypes.data
        if not np.array_equal(self.sent, self.received):
            raise RuntimeError(f"{what} of {len(self.sent)} bytes changed the contents")


def run(options: Options, job: "runner.Job") -> None:
    operations = operations_of(job.device)
    chosen = contenders(options, job, operations)
    for size_number, size in enumerate(job.sizes):
        # A resize holds 3 sizes on the device. The host holds 2 for each kind of copy, and 1 to compare.
        if 3 * size > operations.total_bytes or not host_has_room(6 * size):
            job.skip(f"{format_size(size)} was not run: it needs 3 times that on the device, 6 on the host.")
            continue
        with _host_arrays(operations, size) as arrays, operations.streams(1) as (stream,):
            for number, contender in enumerate(chosen):
                done = size_number * len(chosen) + number
                job.progress(done, len(job.sizes) * len(chosen), f"{contender.name}, {format_size(size)}")
                _measure(job, contender, size, stream, arrays)


def _measure(
    job: "runner.Job", contender: Contender, size: int, stream: int, arrays: dict[str, _HostArrays]
) -> None:
    case: dict[str, Any] = contender.case | {"size_bytes": size}
    try:
        with contender.open() as allocator, arrays["pageable"].round_trip("a resize") as (sent, received):
            if isinstance(allocator, NativeAllocator):
                times = _cycle_natively(job, allocator, size, stream, sent, received)
            else:
                times = _cycle_in_python(job, allocator, size, stream, sent, received)
            copies = _time_copies(job, allocator, size, stream, arrays)
    except (MemoryError, CallError) as error:
        if isinstance(error, CallError) and not ran_out_of_memory(error):
            raise
        record_fit(job, f"at {format_size(size)}", case)
        return
    for metric, microseconds in times.items():
        job.record(metric, microseconds, unit="us", timer=contender.timer, **case)
    for metric, microseconds in copies.items():
        job.record(metric, microseconds, unit="us", timer="native", **case)
        job.record(f"{metric}_bandwidth", size / microseconds * 1e6, unit="B/s", timer="native", **case)
    record_fit(job, None, case)


def _cycle_natively(
    job: "runner.Job", allocator: NativeAllocator, size: int, stream: int, sent: int, received: int
) -> Times:
    operations = allocator.operations
    program = CallProgram(operations.device)
    block, larger = program.slot(), program.slot()
    allocate, free = allocator.calls(block, size, stream)
    allocate_larger, free_larger = allocator.calls(larger, 2 * size, stream)
    # One more iteration carries the contents, so that the timed ones are not disturbed.
    verifying = ByIteration(np.arange(job.warmup + job.iters + 1) == job.warmup + job.iters)

    def synchronize() -> None:
        if isinstance(operations.device, Gpu):
            program.call(driver("cuStreamSynchronize")(stream))

    program.acquire(block, allocate, release=free, timed="allocate")
    program.release(block, timed="free")
    synchronize()
    program.acquire(block, allocate, release=free)
    for step in operations.copy_calls(block, sent, size, stream):
        program.call(step, when=verifying)
    with program.span("resize"):
        program.acquire(larger, allocate_larger, release=free_larger)
        for step in operations.copy_calls(larger, block, size, stream):
            program.call(step)
        program.release(block)
    for step in operations.copy_calls(received, larger, size, stream):
        program.call(step, when=verifying)
    program.release(larger)
    synchronize()
    timings = program.run(job.iters + 1, job.warmup, cpus=job.cpus)
    return {metric: timings[metric][0, :-1] for metric in ("allocate", "resize", "free")}


def _cycle_in_python(
    job: "runner.Job", allocator: Allocator, size: int, stream: int, sent: int, received: int
) -> Times:
    """The same steps as `_cycle_natively`."""
    operations, clock = allocator.operations, perf_counter_ns
    allocate, free = allocator.allocate, allocator.free
    rows = []
    with no_garbage_collection():
        for remaining in reversed(range(job.warmup + job.iters + 1)):
            start = clock()
            block = allocate(size, stream)
            allocated = clock()
            free(block, stream)
            freed = clock()
            operations.synchronize(stream)
            block = allocate(size, stream)
            try:
                if not remaining:
                    operations.copy(block, sent, size, stream)
                resizing = clock()
                block, smaller = allocate(2 * size, stream), block
                operations.copy(block, smaller, size, stream)
                free(smaller, stream)
                rows.append((allocated - start, clock() - resizing, freed - allocated))
                if not remaining:
                    operations.copy(received, block, size, stream)
            finally:
                free(block, stream)
            operations.synchronize(stream)
    return dict(zip(("allocate", "resize", "free"), np.array(rows[job.warmup : -1]).T / 1e3, strict=True))


def _time_copies(
    job: "runner.Job", allocator: Allocator, size: int, stream: int, arrays: dict[str, _HostArrays]
) -> Times:
    """Natively for every allocator: only the block comes from it."""
    operations, times = allocator.operations, {}
    block = allocator.allocate(size, stream)
    try:
        for kind, host in arrays.items():
            with host.round_trip(f"a {kind} copy") as (sent, received):
                for direction, ends in (("to", (block, sent)), ("from", (received, block))):
                    program = CallProgram(operations.device)
                    with program.span("copy"):
                        for step in operations.copy_calls(*ends, size, stream):
                            program.call(step)
                    times[f"copy_{direction}_device_{kind}"] = job.time(program)["copy"][0]
    finally:
        allocator.free(block, stream)
    return times


@contextmanager
def _host_arrays(operations: Operations, size: int) -> Iterator[dict[str, _HostArrays]]:
    pattern = np.random.default_rng(size).integers(256, size=size, dtype=np.uint8)
    arrays = {"pageable": _HostArrays(pattern, pattern.copy())}
    with ExitStack() as stack:
        if isinstance(operations.device, Gpu):
            sent, received = (stack.enter_context(pinned_bytes(size)) for _ in range(2))
            sent[:] = received[:] = ~pattern
            arrays["pinned"] = _HostArrays(sent, received)
        yield arrays

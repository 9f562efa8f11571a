"""Grow: a buffer grows by steps or by doubling, on each of DeviceBuffer's backends."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

import runner
from runner.collector import no_garbage_collection
from runner.memory.allocators import Unavailable, open_allocator
from runner.memory.operations import Operations, host_has_room, operations_of
from runner.memory.storage import CopiedStorage, MappedStorage, Storage, allocator_name, open_storage
from runner.units import format_size
from runner.workloads.allocator.contenders import record_fit
from runner.workloads.allocator.options import Options


class _Shortage(Exception):
    """Out of memory. The message says at which step."""


def run(options: Options, job: "runner.Job") -> None:
    operations = operations_of(job.device)
    backends = options.backends(on_host=operations.device.label == "host")
    cases = [(backend, size) for size in job.sizes for backend in backends]
    with operations.streams(1) as (stream,):
        for done, (backend, size) in enumerate(cases):
            job.progress(done, len(cases), f"{backend}, {format_size(size)}")
            try:
                _measure(job, operations, backend, stream, options.growth_steps(size))
            except Unavailable as reason:
                (job.skip if options.backend == "all" else job.fail)(f"{backend} was not run: {reason}")


def _measure(job: "runner.Job", operations: Operations, backend: str, stream: int, steps: list[int]) -> None:
    case: dict[str, Any] = {"backend": backend, "size_bytes": steps[-1]}
    try:
        peak = _verified_peak(operations, backend, stream, steps)
        new_storage = partial(open_storage, backend, operations, stream)
        with no_garbage_collection():
            times = np.array([_time_steps(new_storage, steps) for _ in range(job.warmup + job.iters)])
    except _Shortage as shortage:
        record_fit(job, str(shortage), case)
        return
    for size, microseconds in zip(steps, times[job.warmup :].T, strict=True):
        job.record("resize", microseconds, unit="us", grown_to_bytes=size, **case)
    job.record("total_time", times[job.warmup :].sum(axis=1), unit="us", **case)
    if peak:
        job.record("peak_reserved_bytes", peak, unit="B", better="lower", **case)
    record_fit(job, None, case)


def _time_steps(new_storage: Callable[[], Storage], steps: Sequence[int]) -> NDArray[np.float64]:
    nanoseconds = []
    with _growing(new_storage()) as storage:
        for size in steps:
            start = perf_counter_ns()
            storage.resize(size)
            nanoseconds.append(perf_counter_ns() - start)
    return np.array(nanoseconds, np.float64) / 1e3


def _verified_peak(operations: Operations, backend: str, stream: int, steps: Sequence[int]) -> int:
    """An untimed growth, which checks the contents and watches the memory held. 0 if that is unknown."""
    copied = steps[-2] if backend != "vmm" and len(steps) > 1 else 0
    if steps[-1] + copied > operations.total_bytes:
        raise _Shortage(
            f"before {format_size(steps[-1])}: the device has {format_size(operations.total_bytes)}"
        )
    if operations.device.label == "host" and not host_has_room(2 * copied):
        raise _Shortage(f"before {format_size(steps[-1])}: the host has too little available")
    storage = open_storage(backend, operations, stream)
    if isinstance(storage, MappedStorage):
        with _growing(storage):
            _grow_with_marks(storage, steps)
            return storage.mapped_bytes
    with open_allocator(allocator_name(backend, operations), operations) as allocator:
        with _growing(watched := _Watched(allocator, stream)):
            _grow_with_marks(watched, steps)
        return watched.peak


def _grow_with_marks(storage: Storage, steps: Sequence[int]) -> None:
    """Mark the last byte of each step, and find every mark at the end."""
    marks = np.random.default_rng().integers(1, 256, len(steps), np.uint8)
    found = np.zeros_like(marks)
    for step, size in enumerate(steps):
        storage.resize(size)
        storage.operations.copy(storage.address + size - 1, marks.ctypes.data + step, 1, storage.stream)
    for step, size in enumerate(steps):
        storage.operations.copy(found.ctypes.data + step, storage.address + size - 1, 1, storage.stream)
    if not np.array_equal(marks, found):
        raise RuntimeError(f"growing to {steps[-1]} bytes changed the contents")


@contextmanager
def _growing(storage: Storage) -> Iterator[Storage]:
    try:
        yield storage
    except MemoryError:
        raise _Shortage(f"in the step from {format_size(storage.size)}") from None
    finally:
        storage.release()


class _Watched(CopiedStorage):
    """Asks its allocator what it holds while both blocks of a resize are live."""

    peak = 0

    def _allocate(self, size: int) -> int:
        address = super()._allocate(size)
        self.peak = max(self.peak, self._allocator.reserved_bytes() or 0)
        return address

"""Streams and copies, the same on a GPU and on the host. A stream is its handle, as an integer."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner import _memory
from runner.device import CudaError, Device, Gpu, call, cu, open_device
from runner.device.driver import function_address
from runner.timing import driver, libc
from runner.timing.functions import Call

OUT_OF_MEMORY = int(cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY)
_RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
_BLOCKED_BY_CAPTURE = cu.CUresult.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
_COPIER_CALLS = (
    *("cuCtxPushCurrent", "cuCtxPopCurrent", "cuThreadExchangeStreamCaptureMode"),
    *("cuMemcpyAsync", "cuStreamSynchronize"),
)


class Operations:
    """The host's, where nothing is ever in flight."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.total_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def current(self) -> AbstractContextManager[None]:
        """Everything else in this package expects to be called inside this block."""
        return nullcontext()

    @contextmanager
    def streams(self, count: int) -> Iterator[list[int]]:
        yield list(range(count))

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for a stream, or for all of them."""

    def order(self, earlier: int, later: int) -> None:
        """Make what is queued on `later` from now on wait for what is queued on `earlier`."""

    def mark(self, stream: int) -> Callable[[], None] | None:
        """A function, to be called once in any thread, that waits for what is queued on the stream now."""
        return None

    def is_capturing(self, stream: int) -> bool:
        """Whether the stream cannot be waited for, because a graph is being captured."""
        return False

    def copier(self, stream: int, itemsize: int) -> _memory.Copier:
        """Copies to and from arrays, at next to no cost of its own. It needs no `current()`."""
        return _memory.Copier(itemsize)

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        """Copy in any direction, and wait for the end."""
        ctypes.memmove(destination, source, size)

    def copy_calls(self, destination: object, source: object, size: int, stream: int) -> list[Call]:
        """`copy`, as the steps of a call program."""
        return [libc("memmove", "never")(destination, source, size)]


class GpuOperations(Operations):
    device: Gpu

    def __init__(self, device: Gpu) -> None:
        self.device = device
        self.total_bytes = int(call(cu.cuDeviceTotalMem, device.handle))

    def current(self) -> AbstractContextManager[None]:
        return self.device.current()

    @contextmanager
    def streams(self, count: int) -> Iterator[list[int]]:
        made: list[int] = []
        try:
            for _ in range(count):
                made.append(int(call(cu.cuStreamCreate, int(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))))
            yield made
        finally:
            for stream in made:
                call(cu.cuStreamDestroy, stream)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            call(cu.cuCtxSynchronize)
        else:
            call(cu.cuStreamSynchronize, stream)

    def order(self, earlier: int, later: int) -> None:
        event = call(cu.cuEventCreate, int(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        try:
            call(cu.cuEventRecord, event, earlier)
            call(cu.cuStreamWaitEvent, later, event, 0)
        finally:
            call(cu.cuEventDestroy, event)

    def mark(self, stream: int) -> Callable[[], None]:
        flags = cu.CUevent_flags  # blocking, so that the thread that waits does not spin
        event = call(cu.cuEventCreate, int(flags.CU_EVENT_DISABLE_TIMING) | int(flags.CU_EVENT_BLOCKING_SYNC))
        call(cu.cuEventRecord, event, stream)

        def wait() -> None:
            call(cu.cuEventSynchronize, event)
            call(cu.cuEventDestroy, event)

        return wait

    def is_capturing(self, stream: int) -> bool:
        status, state = cu.cuStreamIsCapturing(stream)
        return bool(status == _BLOCKED_BY_CAPTURE or (not int(status) and int(state)))

    def copier(self, stream: int, itemsize: int) -> _memory.Copier:
        return _memory.Copier(itemsize, self.device.context, stream, [*map(function_address, _COPIER_CALLS)])

    def copy(self, destination: int, source: int, size: int, stream: int) -> None:
        call(cu.cuMemcpyAsync, destination, source, size, stream)
        call(cu.cuStreamSynchronize, stream)

    def copy_calls(self, destination: object, source: object, size: int, stream: int) -> list[Call]:
        return [
            driver("cuMemcpyAsync")(destination, source, size, stream),
            driver("cuStreamSynchronize")(stream),
        ]


class GuestOperations(GpuOperations):
    """For use inside someone's program, where any thread may be capturing a graph."""

    def __init__(self, device: Gpu) -> None:
        super().__init__(device)
        with self.current():  # Kept for good, so that `synchronize` finds a page pinned already.
            call(cu.cuMemHostAlloc, 1, 0)

    @contextmanager
    def current(self) -> Iterator[None]:
        with self.device.current():
            mode = call(cu.cuThreadExchangeStreamCaptureMode, _RELAXED)
            try:
                yield
            finally:
                cu.cuThreadExchangeStreamCaptureMode(mode)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is not None and not self.is_capturing(stream):
            super().synchronize(stream)
            return
        # cuCtxSynchronize destroys every capture, and CUDA cannot be asked whether there is one. Freeing
        # pinned memory waits for the same work, and destroys none.
        with pinned_bytes(1):
            pass


def operations_of(device: Device) -> Operations:
    return GpuOperations(device) if isinstance(device, Gpu) else Operations(device)


@cache
def open_operations(device: int | str) -> Operations:
    opened = open_device(device)
    return GuestOperations(opened) if isinstance(opened, Gpu) else Operations(opened)


def take_memory(function: Callable[..., Any], *arguments: object) -> Any:
    """Call the driver. Running out of memory is a MemoryError, as it is on the host."""
    try:
        return call(function, *arguments)
    except CudaError as error:
        if error.status == OUT_OF_MEMORY:
            raise MemoryError(str(error)) from None
        raise


@contextmanager
def pinned_bytes(size: int) -> Iterator[NDArray[np.uint8]]:
    """Page-locked host memory, valid inside the block."""
    address = int(take_memory(cu.cuMemHostAlloc, size, 0))
    try:
        yield np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)
    finally:
        call(cu.cuMemFreeHost, address)


def host_has_room(size: int) -> bool:
    """Linux promises more memory than it has, and kills the process that then writes to it."""
    for line in Path("/proc/meminfo").read_text().splitlines():
        if line.startswith("MemAvailable:"):
            return size <= int(line.split()[1]) << 10
    return True

"""What a scenario holds around its call programs: memory, streams, events and graphs."""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from runner.device import Gpu, call, cu
from runner.timing import PerThread


class Resources(ExitStack):
    """Gives everything back when its block ends, newest first."""

    def __init__(self, gpu: Gpu, threads: int) -> None:
        super().__init__()
        self.gpu = gpu
        self.threads = threads

    def own(self, handle: Any, release: Callable[[Any], object]) -> Any:
        # A release fails only in a context that an earlier error broke, and must not hide that error.
        self.callback(release, handle)
        return handle

    def allocate(self, size: int) -> int:
        return int(self.own(call(cu.cuMemAlloc, size), cu.cuMemFree))

    def streams(self) -> PerThread:
        """A new stream for each thread."""
        return self._for_each_thread(
            cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING, cu.cuStreamDestroy
        )

    def events(self, *, timing: bool = False) -> PerThread:
        """A new event for each thread."""
        flags = cu.CUevent_flags.CU_EVENT_DEFAULT if timing else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING
        return self._for_each_thread(cu.cuEventCreate, flags, cu.cuEventDestroy)

    def _for_each_thread(self, create: Any, flags: Any, destroy: Any) -> PerThread:
        return PerThread(self.own(call(create, int(flags)), destroy) for _ in range(self.threads))


def pinned(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Page-locked host memory. It is freed with its last view, so a traceback can still print it."""
    size = count * np.dtype(dtype).itemsize
    address = int(call(cu.cuMemAllocHost, size))
    memory = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, cu.cuMemFreeHost, address)
    return np.frombuffer(memoryview(memory), dtype)


def upload(address: int, values: NDArray[Any]) -> None:
    call(cu.cuMemcpyHtoD, address, values.ctypes.data, values.nbytes)
    call(cu.cuCtxSynchronize)  # a copy from pageable memory may return before it has arrived


def download(address: int, count: int, dtype: DTypeLike) -> NDArray[Any]:
    values = np.empty(count, dtype)
    call(cu.cuMemcpyDtoH, values.ctypes.data, address, values.nbytes)
    return values

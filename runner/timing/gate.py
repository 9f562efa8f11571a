"""Events around work that is queued behind a blocking kernel, so that the cost of queueing it stays out."""

import ctypes
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from runner.device import Gpu, call, cu
from runner.device.driver import driver_api_version

_CONTEXT_EVENTS = 12050  # the CUDA version that added cuCtxRecordEvent


class _Shared(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64) for name in ("is_open", "patience_ns", "gave_up", "cycles", "nanoseconds")
    )


class Method(NamedTuple):
    """How a sample is taken."""

    calls: int = 1
    flush: bool = False
    patience: float = 0.0  # the seconds for which the gate may stay shut; 0 for no gate
    all_streams: bool = False
    overhang: bool = False  # time only how long the other streams go on after this one


class Sample(NamedTuple):
    """Times are microseconds for one call."""

    device: float
    host: float
    clock: float  # the SMs' cycles per second, as the work ended
    stalled: bool  # the gate opened before all was queued


class Gate(ExitStack):
    def __init__(self, gpu: Gpu, stream: int) -> None:
        super().__init__()
        self.sees_all_streams = driver_api_version() >= _CONTEXT_EVENTS
        self._context, self._stream = cu.CUcontext(gpu.context), cu.CUstream(stream)
        source = Path(__file__).with_suffix(".cu").read_text()
        self._hold, self._count_cycles = (gpu.kernel(source, name) for name in ("hold", "count_cycles"))
        self._start, self._stop, self._joined = (
            self._own(call(cu.cuEventCreate, flags), cu.cuEventDestroy)
            for flags in (0, 0, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        )
        self._l2_bytes = gpu.attribute("L2_CACHE_SIZE")
        self._filler = self._own(call(cu.cuMemAlloc, self._l2_bytes), cu.cuMemFree)
        pinned = call(cu.cuMemHostAlloc, ctypes.sizeof(_Shared), cu.CU_MEMHOSTALLOC_DEVICEMAP)
        self._shared = _Shared.from_address(int(self._own(pinned, cu.cuMemFreeHost)))
        self._argument = ctypes.c_void_p(int(pinned))
        self._arguments = ctypes.pointer(self._argument)
        # A kernel's first launch may wait for the GPU, which must not happen behind the gate.
        self._launch(self._count_cycles)
        self.sample(lambda: None, Method(flush=True, patience=1e-3))

    def sample(self, work: Callable[[], object], method: Method) -> Sample:
        shared, stream = self._shared, self._stream
        if method.flush:
            call(cu.cuMemsetD8Async, self._filler, 0, self._l2_bytes, stream)
        call(cu.cuCtxSynchronize)
        shared.is_open, shared.gave_up, shared.patience_ns = 0, 0, int(method.patience * 1e9)
        try:
            if method.patience:
                self._launch(self._hold)
            call(cu.cuEventRecord, self._start, stream)
            if method.all_streams:
                call(cu.cuCtxWaitEvent, self._context, self._start)
            host = host_microseconds(work, method.calls)
            if method.overhang:
                call(cu.cuEventRecord, self._start, stream)
            if method.all_streams:
                call(cu.cuCtxRecordEvent, self._context, self._joined)
                call(cu.cuStreamWaitEvent, stream, self._joined, 0)
            call(cu.cuEventRecord, self._stop, stream)
            self._launch(self._count_cycles)
        finally:
            shared.is_open = 1
        call(cu.cuCtxSynchronize)
        device = call(cu.cuEventElapsedTime, self._start, self._stop) * 1e3 / method.calls
        return Sample(device, host, shared.cycles / shared.nanoseconds * 1e9, bool(shared.gave_up))

    def _launch(self, kernel: Any) -> None:
        call(
            cu.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, self._stream, ctypes.addressof(self._arguments), 0
        )

    def _own(self, resource: Any, release: Callable[[Any], object]) -> Any:
        self.callback(release, resource)
        return resource


def host_microseconds(work: Callable[[], object], calls: int) -> float:
    """The wall clock's time for one of several calls in a row."""
    turns = range(calls)
    began = time.perf_counter_ns()
    for _ in turns:
        work()
    return (time.perf_counter_ns() - began) / 1e3 / calls

"""Capturing a function's work as a CUDA graph, whichever library launches it."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from runner.device import call, cu
from runner.errors import InputError


def capture(
    work: Callable[[int], object], stream: int, cleanup: ExitStack
) -> tuple[Callable[[], object], float]:
    """A function that launches the graph on the default stream, and the microseconds that making it took."""
    if not stream:  # a blocking one, so that work left on the default stream is an error and is not lost
        stream = int(call(cu.cuStreamCreate, 0))
        cleanup.callback(cu.cuStreamDestroy, stream)
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    torch = torch if torch and torch.cuda.is_initialized() else None
    with ExitStack() as current:
        if torch:
            current.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream)))
        if cupy:
            current.enter_context(_cupy_stream(cupy, stream))
        work(stream)  # libraries set up workspaces for a stream on its first use
        call(cu.cuCtxSynchronize)
        # PyTorch's allocator and random numbers must know of a capture.
        graph = torch.cuda.CUDAGraph() if torch else _Graph(stream, cleanup)
        began = time.perf_counter_ns()
        try:
            graph.capture_begin()
            try:
                work(stream)
            finally:
                graph.capture_end()
        except Exception as error:
            raise InputError(
                f"The work cannot be captured as a graph ({str(error).splitlines()[0]}). It must launch on "
                "PyTorch's or CuPy's current stream, or on the one that it is given as `stream`."
            ) from error
    graph.replay()  # the first launch uploads it
    return graph.replay, (time.perf_counter_ns() - began) / 1e3


def _cupy_stream(cupy: ModuleType, handle: int) -> Any:
    if hasattr(cupy.cuda.Stream, "from_external"):  # CuPy 14 deprecates ExternalStream
        return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    return cupy.cuda.ExternalStream(handle)


class _Graph:
    """What is needed of torch.cuda.CUDAGraph."""

    def __init__(self, stream: int, cleanup: ExitStack) -> None:
        self._stream, self._cleanup = stream, cleanup

    def capture_begin(self) -> None:
        call(cu.cuStreamBeginCapture, self._stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)

    def capture_end(self) -> None:
        graph = call(cu.cuStreamEndCapture, self._stream)
        self._cleanup.callback(cu.cuGraphDestroy, graph)
        executable = call(cu.cuGraphInstantiate, graph, 0)
        self._cleanup.callback(cu.cuGraphExecDestroy, executable)
        self.replay = partial(call, cu.cuGraphLaunch, executable, cu.CUstream(0))

"""The streams of other libraries."""

from typing import Any

import numpy as np

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_BINDINGS_STREAMS = ("CUstream", "cudaStream_t")


def stream_handle(stream: Any) -> int:
    if stream is None:
        return 0
    if protocol := getattr(stream, "__cuda_stream__", None):
        return int((protocol() if callable(protocol) else protocol)[1])
    for attribute in ("cuda_stream", "ptr"):  # PyTorch and CuPy, before they had the protocol
        if hasattr(stream, attribute) and "Stream" in type(stream).__name__:
            return int(getattr(stream, attribute))
    is_handle = isinstance(stream, int | np.integer) or type(stream).__name__ in _BINDINGS_STREAMS
    if is_handle and int(stream) >= 0:
        return int(stream)
    raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")

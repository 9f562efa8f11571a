"""The caching allocators of CuPy and PyTorch.

Both reuse a block on the stream that allocated it, so a free on another stream makes that one wait.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

from runner.device import Gpu
from runner.memory.allocators.base import Allocator, Unavailable
from runner.memory.operations import Operations


class CupyPool(Allocator):
    def __init__(self, operations: Operations) -> None:
        super().__init__(operations)
        try:
            import cupy
        except ImportError as error:
            raise Unavailable(f"CuPy cannot be imported ({error}). Install the cu13 or cu12 extra") from None
        self._cuda = cupy.cuda
        self._pool = cupy.cuda.MemoryPool()
        self._callers_stream = cupy.cuda.get_current_stream()
        self._streams: dict[int, Any] = {}
        self._blocks: dict[int, tuple[Any, int]] = {}

    def allocate(self, size: int, stream: int) -> int:
        if self._cuda.get_current_stream().ptr != stream:
            self._wrapped(stream).use()
        pointer = self._pool.malloc(size)
        address: int = pointer.ptr
        self._blocks[address] = pointer, stream
        return address

    def free(self, address: int, stream: int) -> None:
        if (home := self._blocks[address][1]) != stream:
            self.operations.order(stream, home)
        del self._blocks[address]

    def reserved_bytes(self) -> int:
        return int(self._pool.total_bytes())

    def close(self) -> None:
        self.operations.synchronize()
        self._callers_stream.use()
        self._pool.free_all_blocks()

    def _wrapped(self, stream: int) -> Any:
        if stream not in self._streams:
            if hasattr(self._cuda.Stream, "from_external"):  # CuPy 14
                foreign = SimpleNamespace(__cuda_stream__=partial(tuple, (0, stream)))
                self._streams[stream] = self._cuda.Stream.from_external(foreign)
            else:
                self._streams[stream] = self._cuda.ExternalStream(stream)
        return self._streams[stream]


class TorchCache(Allocator):
    """A process has one of these caches, so only one instance may be open at a time."""

    def __init__(self, operations: Operations, gpu: Gpu, expandable: bool) -> None:
        super().__init__(operations)
        self._torch = torch = _import_torch()
        self._ordinal = gpu.ordinal
        self._homes: dict[int, int] = {}
        # What torch.cuda.caching_allocator_alloc calls, after Python checks that no tensor pays for.
        self._allocate = torch._C._cuda_cudaCachingAllocator_raw_alloc
        self._free = torch._C._cuda_cudaCachingAllocator_raw_delete
        self._configure(expandable)
        torch.cuda.reset_peak_memory_stats(gpu.ordinal)

    def allocate(self, size: int, stream: int) -> int:
        try:
            address: int = self._allocate(size, stream)
        except self._torch.cuda.OutOfMemoryError:
            raise MemoryError("PyTorch is out of memory") from None
        self._homes[address] = stream
        return address

    def free(self, address: int, stream: int) -> None:
        if (home := self._homes.pop(address)) != stream:
            self.operations.order(stream, home)
        self._free(address)

    def peak_reserved_bytes(self) -> int:
        return int(self._torch.cuda.max_memory_reserved(self._ordinal))

    def reserved_bytes(self) -> int:
        return int(self._torch.cuda.memory_reserved(self._ordinal))

    def close(self) -> None:
        self.operations.synchronize()
        self._torch.cuda.empty_cache()

    def _configure(self, expandable: bool) -> None:
        torch = self._torch
        torch.cuda.set_device(self._ordinal)
        torch.cuda.init()
        if (backend := torch.cuda.get_allocator_backend()) != "native":
            raise Unavailable(f"PYTORCH_CUDA_ALLOC_CONF chooses the backend {backend}. Unset it")
        self.close()
        configure = getattr(torch._C, "_accelerator_setAllocatorSettings", None)
        (configure or torch.cuda.memory._set_allocator_settings)(f"expandable_segments:{expandable}")
        # PyTorch only warns where it cannot follow the setting, so see what it does.
        probe = self.allocate(1, 0)
        segments = torch.cuda.memory_snapshot()
        self.free(probe, 0)
        self.close()
        kinds = {
            segment.get("is_expandable", False)
            for segment in segments
            if 0 <= probe - segment["address"] < segment["total_size"]
        }
        if kinds != {expandable}:
            raise Unavailable(f"this PyTorch does not cache blocks with expandable_segments:{expandable}")


def _import_torch() -> Any:
    try:
        import torch
    except (ImportError, OSError) as error:
        raise Unavailable(f"PyTorch cannot be imported ({error})") from None
    if not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use CUDA here")
    return torch

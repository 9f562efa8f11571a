"""The caching allocators of CuPy and PyTorch.

Both reuse a block on the stream that allocated it, so a free on another stream makes that one wait.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

from runner.memory.allocators.base import Allocator, Unavailable
from runner.memory.allocators.registry import register_allocator
from runner.memory.caching.settings import DEFAULT, VARIABLES, parse_settings
from runner.memory.operations import Operations

# PyTorch keeps these from one call to the next, and older releases do not know them.
_LASTING_KEYS = ("large_segment_size_mb", "max_non_split_rounding_mb")


@register_allocator("cupy", needs="cupy")
class CupyPool(Allocator):
    def __init__(self, operations: Operations, capacity: int | None) -> None:
        super().__init__(operations)
        try:
            import cupy
        except ImportError as error:
            raise Unavailable(f"CuPy cannot be imported ({error}). Install the cu13 or cu12 extra") from None
        self._cuda = cupy.cuda
        self._pool = cupy.cuda.MemoryPool()
        if capacity:
            self._pool.set_limit(size=capacity)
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


@register_allocator("torch", needs="torch")
class TorchCache(Allocator):
    """A process has one of these caches, so only one instance may be open at a time."""

    def __init__(self, operations: Operations, capacity: int | None, settings: str | None) -> None:
        super().__init__(operations)
        self._torch = torch = _import_torch()
        self._ordinal = self.gpu.ordinal
        self._homes: dict[int, int] = {}
        # What torch.cuda.caching_allocator_alloc calls, after Python checks that no tensor pays for.
        self._allocate = torch._C._cuda_cudaCachingAllocator_raw_alloc
        self._free = torch._C._cuda_cudaCachingAllocator_raw_delete
        self._configure(settings or "default")
        if capacity:  # half a byte more, because PyTorch rounds the product down
            self._limit(min(1.0, (capacity + 0.5) / operations.total_bytes))
        torch.cuda.reset_peak_memory_stats(self._ordinal)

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
        self._limit(1.0)

    def _limit(self, fraction: float) -> None:
        self._torch.cuda.set_per_process_memory_fraction(fraction, self._ordinal)

    def _configure(self, text: str) -> None:
        torch, settings = self._torch, parse_settings(text)
        expandable = settings.expandable_segments
        torch.cuda.set_device(self._ordinal)
        torch.cuda.init()
        if (backend := torch.cuda.get_allocator_backend()) != "native":
            raise Unavailable(f"PYTORCH_CUDA_ALLOC_CONF chooses the backend {backend}. Unset it")
        self.close()
        earlier = torch.cuda.memory._snapshot().get("allocator_settings", {}).get(VARIABLES[0], "")
        resets = [f"{key}:{DEFAULT.large_segment_size_mb}" for key in _LASTING_KEYS if key in earlier]
        configure = getattr(torch._C, "_accelerator_setAllocatorSettings", None)
        configure = configure or torch.cuda.memory._set_allocator_settings
        try:
            configure(",".join([*resets, "expandable_segments:False"]))
            if settings.changed_keys:
                configure(text)
        except (RuntimeError, ValueError) as error:
            raise Unavailable(f"PyTorch {torch.__version__} refuses {text} ({error})") from None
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


@register_allocator("torch_expandable", needs="torch")
class ExpandableTorchCache(TorchCache):
    def __init__(self, operations: Operations, capacity: int | None) -> None:
        super().__init__(operations, capacity, "expandable_segments:True")


def _import_torch() -> Any:
    try:
        import torch
    except (ImportError, OSError) as error:
        raise Unavailable(f"PyTorch cannot be imported ({error})") from None
    if not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use CUDA here")
    return torch

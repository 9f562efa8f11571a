"""Allocators behind one interface, opened by name."""

from runner.device import Gpu
from runner.memory.allocators.arena import Arena
from runner.memory.allocators.base import Allocator, NativeAllocator, Unavailable
from runner.memory.allocators.libraries import CupyPool, TorchCache
from runner.memory.allocators.native import DriverMalloc, LibcMalloc, StreamOrderedPool
from runner.memory.operations import Operations
from runner.memory.pages import GpuPages

__all__ = ["Allocator", "NativeAllocator", "Unavailable", "open_allocator"]


def open_allocator(name: str, operations: Operations, release_threshold: int = 0) -> Allocator:
    """A new allocator with nothing cached. Raises Unavailable with the reason."""
    device = operations.device
    if (name == "libc") == isinstance(device, Gpu):
        raise Unavailable(f"it does not allocate on {device.label}")
    if not isinstance(device, Gpu):
        return LibcMalloc(operations)
    match name:
        case "malloc":
            return DriverMalloc(operations, device)
        case "pool":
            _require(device, "MEMORY_POOLS_SUPPORTED", "stream-ordered pools")
            return StreamOrderedPool(operations, device, release_threshold)
        case "arena":
            _require(device, "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED", "virtual memory management")
            return Arena(operations, GpuPages(device))
        case "cupy":
            return CupyPool(operations)
        case "torch" | "torch_expandable":
            return TorchCache(operations, device, expandable=name == "torch_expandable")
    raise ValueError(f"there is no allocator named {name!r}")


def _require(gpu: Gpu, attribute: str, feature: str) -> None:
    if not gpu.attribute(attribute):
        raise Unavailable(f"{gpu.name} has no {feature}")

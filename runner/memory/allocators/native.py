"""The allocators of the CUDA driver and the C library."""

from runner.device import call, cu
from runner.memory import libc
from runner.memory.allocators.base import NativeAllocator
from runner.memory.allocators.registry import register_allocator
from runner.memory.operations import Operations, take_memory
from runner.timing import Slot, functions
from runner.timing.functions import Call, driver

_POOL = cu.CUmemPool_attribute


@register_allocator("malloc")
class DriverMalloc(NativeAllocator):
    """cuMemAlloc and cuMemFree."""

    def __init__(self, operations: Operations) -> None:
        super().__init__(operations)
        self._free_at_first = self.gpu.free_bytes()

    def allocate(self, size: int, stream: int) -> int:
        return int(take_memory(cu.cuMemAlloc, size))

    def free(self, address: int, stream: int) -> None:
        call(cu.cuMemFree, address)

    def calls(self, block: Slot, size: object, stream: object) -> tuple[Call, Call]:
        return driver("cuMemAlloc")(block.out, size), driver("cuMemFree")(block)

    def reserved_bytes(self) -> int:
        """The driver keeps no count, so this is the whole device's: other processes disturb it."""
        return self._free_at_first - self.gpu.free_bytes()


@register_allocator("pool")
class StreamOrderedPool(NativeAllocator):
    """A pool of its own, so that the device's default pool keeps its settings and its cache."""

    def __init__(self, operations: Operations, release_threshold: int, capacity: int | None) -> None:
        super().__init__(operations)
        self.require("MEMORY_POOLS_SUPPORTED", "stream-ordered pools")
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.gpu.ordinal
        properties.maxSize = capacity or 0
        self._pool = call(cu.cuMemPoolCreate, properties)
        threshold = cu.cuuint64_t(release_threshold)
        call(cu.cuMemPoolSetAttribute, self._pool, _POOL.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, threshold)

    def allocate(self, size: int, stream: int) -> int:
        return int(take_memory(cu.cuMemAllocFromPoolAsync, size, self._pool, stream))

    def free(self, address: int, stream: int) -> None:
        call(cu.cuMemFreeAsync, address, stream)

    def calls(self, block: Slot, size: object, stream: object) -> tuple[Call, Call]:
        allocate = driver("cuMemAllocFromPoolAsync")(block.out, size, self._pool, stream)
        return allocate, driver("cuMemFreeAsync")(block, stream)

    def peak_reserved_bytes(self) -> int:
        return int(call(cu.cuMemPoolGetAttribute, self._pool, _POOL.CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH))

    def reserved_bytes(self) -> int:
        return int(call(cu.cuMemPoolGetAttribute, self._pool, _POOL.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT))

    def close(self) -> None:
        self.operations.synchronize()
        call(cu.cuMemPoolTrimTo, self._pool, 0)
        call(cu.cuMemPoolDestroy, self._pool)


@register_allocator("libc", device="host")
class LibcMalloc(NativeAllocator):
    """malloc and free."""

    def __init__(self, operations: Operations) -> None:
        super().__init__(operations)
        self._at_first = _held_and_used() if libc.mallinfo2 else None

    def allocate(self, size: int, stream: int) -> int:
        address: int | None = libc.malloc(size)
        if not address:
            raise MemoryError("malloc failed")
        return address

    def free(self, address: int, stream: int) -> None:
        libc.free(address)

    def calls(self, block: Slot, size: object, stream: object) -> tuple[Call, Call]:
        return functions.libc("malloc", "null")(size), functions.libc("free", "never")(block)

    def reserved_bytes(self) -> int | None:
        """What the heap has grown by, or its used part if that is more: it had free space at first."""
        if self._at_first is None:
            return None
        return max(now - before for now, before in zip(_held_and_used(), self._at_first, strict=True))

    def close(self) -> None:
        if libc.malloc_trim:
            libc.malloc_trim(0)


def _held_and_used() -> tuple[int, int]:
    heap = libc.mallinfo2()
    return heap.arena + heap.hblkhd, heap.uordblks + heap.hblkhd

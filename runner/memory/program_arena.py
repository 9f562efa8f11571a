"""The arena for one's own program. docs/arena.md is its manual."""

import gc
import operator
import os
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

from runner.device import Gpu
from runner.device.streams import PER_THREAD_STREAM, stream_handle
from runner.errors import InputError
from runner.memory.allocators import arena
from runner.memory.operations import open_operations
from runner.units import format_size, parse_size


class _Blocks(arena.Arena):
    """Only what calls the driver pays for making the context current."""

    def _make_room(self, size: int, heap: Any) -> None:
        with self.operations.current():
            super()._make_room(size, heap)

    def _unmap_idle(self, excess: int, keep: tuple[int | None, ...]) -> None:
        # A graph will use even those blocks that were freed during its capture.
        if excess > 0 and not any(map(self.operations.is_capturing, list(self._heaps))):
            super()._unmap_idle(excess, keep)


class _Lease:
    """Owns a block for CuPy. It may die inside any call, even one that holds the arena's lock."""

    __slots__ = ("address", "arena", "stream")

    def __init__(self, arena: "Arena", address: int, stream: int) -> None:
        self.arena, self.address, self.stream = arena, address, stream

    def __del__(self) -> None:
        self.arena._dropped.append((self.address, self.stream))


class Arena:
    """A caching allocator that holds little more than the program's peak, on the GPU `device`.

    `capacity` is the most that it may hold, in bytes or as in "24g". All its memory goes when it does.
    """

    def __init__(self, device: int = 0, capacity: int | str | None = None) -> None:
        limit = None if capacity is None else parse_size(capacity)
        if limit == 0:
            raise InputError("an Arena's capacity cannot be 0. For no limit, leave it out.")
        self._operations = open_operations(str(operator.index(device)))
        assert isinstance(self._operations.device, Gpu)
        self._ordinal, self._capacity = self._operations.device.ordinal, limit
        with self._operations.current():
            self._blocks = _Blocks(self._operations, capacity=limit)
        self._streams: dict[
            int, object
        ] = {}  # kept alive, because their free blocks may have to wait for them
        self._live: set[int] = set()
        self._dropped: deque[tuple[int, int]] = deque()
        weakref.finalize(self, _close, self._blocks, os.getpid()).atexit = False

    def malloc(self, size: int) -> Any:
        """For `cupy.cuda.set_allocator`: a MemoryPointer, on CuPy's current stream."""
        from cupy import cuda

        if (current := cuda.runtime.getDevice()) != self._ordinal:
            raise RuntimeError(f"this Arena is on GPU {self._ordinal}, and CuPy's current one is {current}")
        if not size:
            return cuda.MemoryPointer(cuda.Memory(0), 0)
        stream = cuda.get_current_stream()
        try:
            lease = _Lease(self, self._allocate(size, stream.ptr, stream), stream.ptr)
        except MemoryError:
            raise cuda.memory.OutOfMemoryError(size, self.reserved_bytes(), self._capacity or 0) from None
        return cuda.MemoryPointer(cuda.UnownedMemory(lease.address, size, lease, current), 0)

    def allocate(self, size: int, stream: object = None) -> int:
        """The address of `size` bytes, usable in the order of `stream`."""
        if (size := operator.index(size)) < 1:
            raise ValueError(f"a block has at least one byte, and not {size}")
        address = self._allocate(size, stream_handle(stream), stream)
        self._live.add(address)
        return address

    def free(self, address: int, stream: object = None) -> None:
        """Work already queued on `stream` may still use the block. Any other use must have ended."""
        handle = stream_handle(stream)
        try:
            self._live.remove(address)
        except KeyError:
            raise ValueError(f"{address:#x} did not come from allocate(), or was freed already") from None
        with self._operations.current():
            self._blocks.free(address, handle)

    def reserved_bytes(self) -> int:
        return self._blocks.reserved_bytes()

    def peak_reserved_bytes(self) -> int:
        return self._blocks.peak_reserved_bytes()

    def trim(self) -> None:
        """Give back every chunk that holds no block."""
        self._free_dropped()
        with self._operations.current():
            self._blocks.trim()

    def _allocate(self, size: int, handle: int, stream: object) -> int:
        if handle == PER_THREAD_STREAM:
            raise ValueError("an Arena cannot tell one thread's default stream from another's. Use any other")
        self._streams.setdefault(handle, stream)
        self._free_dropped()
        try:
            return self._blocks.allocate(size, handle)
        except MemoryError:
            gc.collect()  # a dropped array may only be waiting in a reference cycle
            self._free_dropped()
        try:
            return self._blocks.allocate(size, handle)
        except MemoryError as error:
            raise MemoryError(
                f"an Arena that holds {format_size(self.reserved_bytes())} cannot allocate "
                f"{format_size(size)}: {error}"
            ) from None

    def _free_dropped(self) -> None:
        while self._dropped:
            with suppress(IndexError):  # another thread took the last
                self._blocks.free(*self._dropped.popleft())


def _close(blocks: _Blocks, process: int) -> None:
    if os.getpid() == process:  # a forked child cannot call CUDA
        with blocks.operations.current():
            blocks.close()

"""The bytes behind a DeviceBuffer: one class for each way to resize them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import ClassVar

from runner.device import Gpu
from runner.errors import InputError
from runner.memory.allocators import Allocator, Unavailable, open_allocator
from runner.memory.operations import Operations
from runner.memory.pages import Chunk, Pages, Reservation, pages_of
from runner.units import format_size, round_up

_LARGEST_CHUNK = 64 << 20
# An eighth of a process's addresses. Past it, a buffer no longer reserves room for the whole device.
_GENEROUS_ADDRESSES = 16 << 40


class Storage(ABC):
    """`size` bytes at `address`, used on one stream."""

    def __init__(self, operations: Operations, stream: int) -> None:
        self.operations = operations
        self.stream = stream
        self.address = 0
        self.size = 0
        self.was_viewed = False

    @property
    def mapped_bytes(self) -> int:
        return self.size

    @abstractmethod
    def resize(self, size: int) -> None:
        """Keep the contents. After a MemoryError nothing has changed."""

    @abstractmethod
    def stays_in_place(self, size: int) -> bool: ...

    def release(self) -> None:
        self.resize(0)

    def wait_for_users(self) -> None:
        # Whoever had a view may have used it on any stream.
        self.operations.synchronize(None if self.was_viewed else self.stream)


class MappedStorage(Storage):
    """Chunks that fill the start of a reservation."""

    _device_sized: ClassVar[set[Reservation]] = set()

    def __init__(
        self, operations: Operations, pages: Pages, stream: int, reserve: int | None, chunk: int | None = None
    ) -> None:
        super().__init__(operations, stream)
        if chunk is not None and (not chunk or chunk % pages.page_size or chunk > operations.total_bytes):
            raise InputError(
                f"chunk is {chunk} bytes, and must be a multiple of {format_size(pages.page_size)}, the page "
                f"size of {operations.device.label}, that fits in its memory."
            )
        self._pages = pages
        self._asked_reserve, self._asked_chunk = reserve, chunk
        self._unit = chunk or pages.page_size
        self._reservation = Reservation(0, 0)
        self._chunks: list[Chunk] = []
        # For each shrink that is yet to unmap: the largest size since. What lies below is in use again.
        self._floors: dict[object, int] = {}
        self._lock = threading.Lock()  # against those shrinks

    @property
    def mapped_bytes(self) -> int:
        return sum(last.address + last.size - self.address for last in self._chunks[-1:])

    def resize(self, size: int) -> None:
        if size < self.size:
            self.wait_for_users()
        with self._lock:
            if size > self._reservation.size:
                self._move(size)
            elif size > self.mapped_bytes:
                self._chunks += self._map_tail(self._reservation, size)
            elif size < self.size:
                self._unmap_past(size)
            for shrink, floor in self._floors.items():
                self._floors[shrink] = max(floor, size)
            self.size = size

    def shrink(self, size: int) -> Callable[[], None] | None:
        """Returns the rest of the work, if any: a function that waits for the stream and then unmaps."""
        self.size = size
        has_spare = any(last.address >= self.address + size for last in self._chunks[-1:])
        if not has_spare or self.operations.is_capturing(self.stream):
            return None
        if (wait := self.operations.mark(self.stream)) is None:
            self._unmap_past(size)
            return None
        self._floors[wait] = size

        def unmap() -> None:
            with self.operations.current():
                wait()
                with self._lock:
                    self._unmap_past(self._floors.pop(wait))

        return unmap

    def stays_in_place(self, size: int) -> bool:
        return size <= self._reservation.size

    def release(self) -> None:
        self.size = self.mapped_bytes  # so that it also waits for what a shrink has left
        self.resize(0)
        if self._reservation.size:
            self._pages.unreserve(self._reservation)
            self._adopt(Reservation(0, 0))

    def _unmap_past(self, size: int) -> None:
        while self._chunks and self._chunks[-1].address >= self.address + size:
            self._pages.unmap(self._chunks[-1])
            self._chunks.pop()

    def _move(self, size: int) -> None:
        with ExitStack() as undo:
            new = self._reserve(size)
            undo.callback(self._pages.unreserve, new)
            tail = self._map_tail(new, size)
            for chunk in tail:
                undo.callback(self._pages.unmap, chunk)
            if self._reservation.size:
                self.wait_for_users()
                self._chunks = self._pages.move(self._chunks, self._reservation, new)
            undo.pop_all()
        self._chunks += tail
        self._adopt(new)

    def _adopt(self, reservation: Reservation) -> None:
        self._device_sized.discard(self._reservation)
        self._reservation, self.address = reservation, reservation.address
        if reservation.size >= self.operations.total_bytes:
            self._device_sized.add(reservation)

    def _reserve(self, size: int) -> Reservation:
        total = self.operations.total_bytes
        if self._asked_reserve is None:
            wish = total if len(self._device_sized) * total < _GENEROUS_ADDRESSES else 2 * size
        else:
            wish = self._asked_reserve if size <= self._asked_reserve else 2 * size
        with suppress(MemoryError):
            return self._pages.reserve(round_up(max(size, min(wish, total)), self._unit))
        return self._pages.reserve(round_up(size, self._unit))

    def _map_tail(self, reservation: Reservation, size: int) -> list[Chunk]:
        """Each chunk costs the same whatever its size, but a shrink keeps the one that it ends in. So a
        chunk is by default at most half of what lies before it."""
        page, sizes = self._pages.page_size, []
        offset, end = self.mapped_bytes, round_up(size, self._unit)
        while offset < end:
            largest = self._asked_chunk or max(page, min(offset // 2, _LARGEST_CHUNK) // page * page)
            sizes.append(min(largest, end - offset))
            offset += sizes[-1]
        return self._pages.map(reservation.address + self.mapped_bytes, sizes)


class CopiedStorage(Storage):
    """One block of an allocator. A resize allocates another, copies and frees."""

    def __init__(self, allocator: Allocator, stream: int) -> None:
        super().__init__(allocator.operations, stream)
        self._allocator = allocator

    def resize(self, size: int) -> None:
        if size == self.size:
            return
        if self.operations.is_capturing(self.stream):
            raise RuntimeError(
                "only a vmm buffer can be resized while a graph is being captured on its stream"
            )
        self.wait_for_users()
        spare = 0
        try:
            spare = self._allocate(size) if size else 0
            if kept := min(size, self.size):
                self.operations.copy(spare, self.address, kept, self.stream)
            self.address, self.size, spare = spare, size, self.address
        finally:
            if spare:
                self._allocator.free(spare, self.stream)
            # A pool's block is usable on other streams, and its memory returns, only after this.
            self.operations.synchronize(self.stream)

    def stays_in_place(self, size: int) -> bool:
        return False

    def release(self) -> None:
        if not self.operations.is_capturing(self.stream):
            self.resize(0)
            return
        self.wait_for_users()
        with self.operations.streams(1) as (self.stream,):  # or a pool's free would become part of the graph
            self.resize(0)

    def _allocate(self, size: int) -> int:
        return self._allocator.allocate(size, self.stream)


def open_storage(
    backend: str, operations: Operations, stream: int, reserve: int | None = None, chunk: int | None = None
) -> Storage:
    if backend == "vmm":
        return MappedStorage(operations, _shared_pages(operations), stream, reserve, chunk)
    return CopiedStorage(_shared_allocator(backend, operations), stream)


def allocator_name(backend: str, operations: Operations) -> str:
    return backend if isinstance(operations.device, Gpu) else "libc"


@cache
def _shared_pages(operations: Operations) -> Pages:
    device = operations.device
    if isinstance(device, Gpu) and not device.attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"):
        raise Unavailable(f"{device.name} has no virtual memory management. Use the malloc backend.")
    return pages_of(device)


@cache
def _shared_allocator(backend: str, operations: Operations) -> Allocator:
    return open_allocator(allocator_name(backend, operations), operations)

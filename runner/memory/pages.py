"""Virtual memory: reserving addresses and mapping memory into them, on a GPU or on the host."""

import ctypes
import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from runner.device import Device, Gpu, call, cu
from runner.memory import libc
from runner.memory.operations import take_memory

_PROT_NONE, _MAP_FIXED, _MREMAP_MAYMOVE, _MREMAP_FIXED = 0, 0x10, 1, 2


class Reservation(NamedTuple):
    address: int
    size: int


class Chunk(NamedTuple):
    """One physical allocation, mapped. It can only be unmapped whole."""

    address: int
    size: int
    handle: object = None


class Pages(ABC):
    """Sizes and addresses are multiples of `page_size`. A call that fails changes nothing."""

    page_size: int

    @abstractmethod
    def reserve(self, size: int) -> Reservation: ...

    @abstractmethod
    def unreserve(self, reservation: Reservation) -> None: ...

    @abstractmethod
    def map(self, address: int, sizes: Sequence[int]) -> list[Chunk]:
        """New readable and writable chunks, one after another from `address`."""

    @abstractmethod
    def unmap(self, chunk: Chunk) -> None:
        """Give the chunk's memory back. No work in flight may use it."""

    @abstractmethod
    def move(self, chunks: Sequence[Chunk], old: Reservation, new: Reservation) -> list[Chunk]:
        """Remap the chunks that fill the start of `old` to the start of `new`, and unreserve `old`."""


class GpuPages(Pages):
    def __init__(self, gpu: Gpu) -> None:
        self.page_size = gpu.granularity()
        self._properties = gpu.allocation_properties()
        self._access = [gpu.read_write_access()]

    def reserve(self, size: int) -> Reservation:
        return Reservation(int(take_memory(cu.cuMemAddressReserve, size, self.page_size, 0, 0)), size)

    def unreserve(self, reservation: Reservation) -> None:
        call(cu.cuMemAddressFree, *reservation)

    def map(self, address: int, sizes: Sequence[int]) -> list[Chunk]:
        chunks: list[Chunk] = []
        try:
            for size in sizes:
                chunks.append(Chunk(address, size, take_memory(cu.cuMemCreate, size, self._properties, 0)))
                address += size
            self._attach(chunks)
        except BaseException:
            for chunk in chunks:
                call(cu.cuMemRelease, chunk.handle)
            raise
        return chunks

    def unmap(self, chunk: Chunk) -> None:
        call(cu.cuMemUnmap, chunk.address, chunk.size)
        call(cu.cuMemRelease, chunk.handle)

    def move(self, chunks: Sequence[Chunk], old: Reservation, new: Reservation) -> list[Chunk]:
        moved = _shifted(chunks, new.address - old.address)
        self._attach(moved)  # mapped twice for a moment, so that a failure leaves the old addresses whole
        for chunk in chunks:
            call(cu.cuMemUnmap, chunk.address, chunk.size)
        self.unreserve(old)
        return moved

    def _attach(self, chunks: Sequence[Chunk]) -> None:
        mapped = 0
        try:
            for address, size, handle in chunks:
                take_memory(cu.cuMemMap, address, size, 0, handle, 0)
                mapped += size
            if mapped:
                take_memory(cu.cuMemSetAccess, chunks[0].address, mapped, self._access, 1)
        except BaseException:
            for chunk in chunks:
                if chunk.address < chunks[0].address + mapped:
                    call(cu.cuMemUnmap, chunk.address, chunk.size)
            raise


class HostPages(Pages):
    page_size = mmap.PAGESIZE

    def reserve(self, size: int) -> Reservation:
        return Reservation(_map_nothing(None, size), size)

    def unreserve(self, reservation: Reservation) -> None:
        libc.munmap(*reservation)

    def map(self, address: int, sizes: Sequence[int]) -> list[Chunk]:
        total = sum(sizes)
        if libc.mprotect(address, total, mmap.PROT_READ | mmap.PROT_WRITE):
            raise _host_error("mprotect")
        chunks = []
        for size in sizes:
            chunks.append(Chunk(address, size))
            address += size
        return chunks

    def unmap(self, chunk: Chunk) -> None:
        _map_nothing(chunk.address, chunk.size)

    def move(self, chunks: Sequence[Chunk], old: Reservation, new: Reservation) -> list[Chunk]:
        moved = _shifted(chunks, new.address - old.address)
        with ExitStack() as undo:
            for before, after in zip(chunks, moved, strict=True):
                _remap(before, after)
                undo.callback(_remap, after, before)
            undo.pop_all()
        # mremap gave up the addresses that it moved from, and another thread may have them by now.
        used = sum(chunk.size for chunk in chunks)
        if used < old.size:
            self.unreserve(Reservation(old.address + used, old.size - used))
        return moved


def pages_of(device: Device) -> Pages:
    return GpuPages(device) if isinstance(device, Gpu) else HostPages()


def _shifted(chunks: Sequence[Chunk], distance: int) -> list[Chunk]:
    return [chunk._replace(address=chunk.address + distance) for chunk in chunks]


def _map_nothing(address: int | None, size: int) -> int:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | (_MAP_FIXED if address else 0)
    result: int = libc.mmap(address, size, _PROT_NONE, flags, -1, 0)
    if result == libc.MAP_FAILED:
        raise _host_error("mmap")
    return result


def _remap(before: Chunk, after: Chunk) -> None:
    flags = _MREMAP_MAYMOVE | _MREMAP_FIXED
    if libc.mremap(before.address, before.size, after.size, flags, after.address) == libc.MAP_FAILED:
        raise _host_error("mremap")


def _host_error(function: str) -> MemoryError:
    return MemoryError(f"{function} failed: {os.strerror(ctypes.get_errno())}")

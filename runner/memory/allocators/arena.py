"""A caching allocator on virtual memory, which holds little more than the program's own peak.

Blocks are cut, best fit, from the holes of one large reservation. When no hole fits, it maps more memory
beside a hole. If that would exceed the budget, it first unmaps chunks that lie idle in other holes. So
fragmentation wastes addresses, not memory, and a program that repeats itself soon stops calling the driver.

A hole belongs to one stream and is reused in that stream's order. Its memory reaches another stream only by
being unmapped, after its stream has finished.
"""

import threading
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress

from runner.memory.allocators.base import Allocator
from runner.memory.allocators.ranges import Ranges
from runner.memory.allocators.registry import register_allocator
from runner.memory.operations import Operations
from runner.memory.pages import Chunk, GpuPages, Pages
from runner.units import round_up

ALIGNMENT = 256  # as cuMemAlloc's
_ROUNDING, _ALIGNED = ALIGNMENT - 1, -ALIGNMENT
_SMALL_BLOCK = 1 << 20
# The budget lies this far above the most that was ever in use: a share of it, up to a size.
_SLACK, _MOST_SLACK = 0.06, 128 << 20
# A chunk costs the same driver calls whatever its size, but only whole chunks can be unmapped.
_CHUNKS_AT_PEAK = 64
_ADDRESSES_PER_BYTE = 8


class _Heap:
    """One stream's free memory."""

    __slots__ = ("holes", "recent", "stream")

    def __init__(self, stream: int) -> None:
        self.stream = stream
        self.holes = Ranges()
        # Freed small blocks by size. They are merged into holes only when memory is short.
        self.recent: dict[int, list[int]] = {}


@register_allocator("arena")
class Arena(Allocator):
    def __init__(
        self, operations: Operations, pages: Pages | None = None, capacity: int | None = None
    ) -> None:
        super().__init__(operations)
        if pages is None:
            self.require("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED", "virtual memory management")
            pages = GpuPages(self.gpu)
        self._capacity = min(capacity or operations.total_bytes, operations.total_bytes)
        self._pages = pages
        addresses = round_up(_ADDRESSES_PER_BYTE * operations.total_bytes, pages.page_size)
        self._reservation = pages.reserve(addresses)
        self._unmapped = Ranges()
        self._unmapped.add(self._reservation.address, self._reservation.address + addresses)
        self._chunks: list[Chunk] = []  # by address
        self._heaps: dict[int, _Heap] = {}
        # By address: the size, the heap and, for a small block, its list in `recent`.
        self._blocks: dict[int, tuple[int, _Heap, list[int] | None]] = {}
        self._used = self._peak_used = self._mapped = self._peak_mapped = self._budget = 0
        # Reusing a small block takes no lock: it is one pop from a list, which is atomic.
        self._lock = threading.Lock()

    def allocate(self, size: int, stream: int) -> int:
        size = (size + _ROUNDING) & _ALIGNED
        try:
            heap = self._heaps[stream]
            if recent := heap.recent.get(size):
                return recent.pop()
        except LookupError:  # a new stream, or another thread took the last block
            heap = self._heaps.setdefault(stream, _Heap(stream))
        with self._lock:
            address = heap.holes.take_best_fit(size)
            if address is None:
                self._merge_recent()
                while (address := heap.holes.take_best_fit(size)) is None:
                    self._make_room(size, heap)
            self._used += size
            recent = heap.recent.setdefault(size, []) if size <= _SMALL_BLOCK else None
            self._blocks[address] = size, heap, recent
            return address

    def free(self, address: int, stream: int) -> None:
        size, heap, recent = self._blocks[address]
        if heap.stream != stream:
            self.operations.order(stream, heap.stream)
        if recent is not None:
            recent.append(address)
            return
        with self._lock:
            del self._blocks[address]
            self._used -= size
            heap.holes.add(address, address + size)

    def peak_reserved_bytes(self) -> int:
        return self._peak_mapped

    def reserved_bytes(self) -> int:
        return self._mapped

    def trim(self) -> None:
        """Give back every chunk that holds no block."""
        with self._lock:
            self._merge_recent()
            self._unmap_idle(self._mapped, keep=())
            self._peak_used = self._budget = 0

    def close(self) -> None:
        self.operations.synchronize()
        while self._chunks:
            self._pages.unmap(self._chunks.pop())
        self._mapped = 0
        self._pages.unreserve(self._reservation)

    def _merge_recent(self) -> None:
        for heap in list(self._heaps.values()):
            for addresses in filter(None, heap.recent.values()):
                with suppress(IndexError):
                    while addresses:
                        address = addresses.pop()
                        size = self._blocks.pop(address)[0]
                        heap.holes.add(address, address + size)
                        self._used -= size

    def _make_room(self, size: int, heap: _Heap) -> None:
        if self._used + size > self._capacity:
            raise MemoryError("the blocks in use leave no room")
        peak_used = max(self._peak_used, self._used + size)
        slack = min(int(peak_used * _SLACK), _MOST_SLACK)
        budget = min(max(self._budget, peak_used + slack), self._capacity)
        try:
            self._extend(size, heap, peak_used // _CHUNKS_AT_PEAK, budget)
        except MemoryError:
            self._extend(size, heap, peak_used // _CHUNKS_AT_PEAK, budget=0)
        self._peak_used, self._budget = peak_used, max(self._budget, self._mapped)

    def _extend(self, size: int, heap: _Heap, chunk_size: int, budget: int) -> None:
        """Map enough to give the heap a hole of `size`."""
        page = self._pages.page_size
        chunk_size = round_up(max(1, chunk_size), page)
        missing, gap, start = min(self._placements(size, heap.holes), default=(0, 0, 0))
        if not missing:
            raise MemoryError("the arena is out of addresses")
        if start == gap:  # fill the last chunk, if the budget allows: the next request may fit in it
            room = min(self._unmapped.end_of[gap] - gap, (budget - self._mapped) // page * page)
            missing = max(missing, min(round_up(missing, chunk_size), room))
        end = start + missing
        self._unmapped.cut(gap, start, end)
        try:
            self._unmap_idle(self._mapped + missing - budget, keep=(heap.holes.start_of.get(start), end))
            if self._mapped + missing > self._capacity:
                raise MemoryError("the chunks in use leave no room")
            sizes = [min(chunk_size, end - address) for address in range(start, end, chunk_size)]
            chunks = self._pages.map(start, sizes)
        except BaseException:
            self._unmapped.add(start, end)
            raise
        position = bisect_left(self._chunks, (start,))
        self._chunks[position:position] = chunks
        heap.holes.add(start, end)
        self._mapped += missing
        self._peak_mapped = max(self._peak_mapped, self._mapped)

    def _placements(self, size: int, holes: Ranges) -> Iterator[tuple[int, int, int]]:
        """The ways to make a hole of `size`: the bytes to map, the gap that they lie in, and their start."""
        for start, end in self._unmapped.end_of.items():
            below, above = start - holes.start_of.get(start, start), holes.end_of.get(end, end) - end
            missing = round_up(size - max(below, above), self._pages.page_size)
            if missing < end - start:
                yield missing, start, start if below >= above else end - missing
            elif below + end - start + above >= size:
                yield end - start, start, start

    def _unmap_idle(self, excess: int, keep: tuple[int | None, ...]) -> None:
        """Unmap `excess` bytes, or all that can be, from the holes but those that start at `keep`."""
        if excess <= 0:
            return
        # The smallest holes go first, as the least likely to be of use.
        holes = sorted(
            (size, start, stream)
            for stream, heap in list(self._heaps.items())
            for size, start in heap.holes.by_size[bisect_left(heap.holes.by_size, (self._pages.page_size,)) :]
            if start not in keep
        )
        finished = set()
        for size, start, stream in holes:
            position, end = bisect_left(self._chunks, (start,)), start + size
            while excess > 0 and position < len(self._chunks):
                chunk = self._chunks[position]
                chunk_end = chunk.address + chunk.size
                if chunk_end > end:
                    break
                if stream not in finished:
                    self.operations.synchronize(stream)
                    finished.add(stream)
                self._pages.unmap(self._chunks.pop(position))
                self._heaps[stream].holes.cut(start, chunk.address, chunk_end)
                self._unmapped.add(chunk.address, chunk_end)
                self._mapped -= chunk.size
                start, excess = chunk_end, excess - chunk.size

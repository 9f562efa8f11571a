"""The conformance suite: what every allocator must do. docs/allocator-plugins.md shows how to run it."""

import gc
import random
import unittest
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise, product

import numpy as np

from runner.device import Gpu, call, cu
from runner.device.inventory import driver_installed
from runner.errors import suggestion
from runner.memory.allocators import Allocator, NativeAllocator, Unavailable, allocator_kinds, open_allocator
from runner.memory.allocators.registry import AllocatorKind
from runner.memory.operations import Operations, open_operations
from runner.timing import CallProgram

__all__ = ["AllocatorConformance"]

MIB = 1 << 20
_SIZES = [1, 255, 257, 4096, 70_000, MIB, MIB + 1, 2 * MIB + 1, 9 * MIB]
_LATE_FILL = """
extern "C" __global__ void late_fill(unsigned char* bytes, long long count, long long value) {
  for (long long start = clock64(); clock64() - start < 40000000;) {}
  for (long long i = threadIdx.x; i < count; i += blockDim.x) bytes[i] = value;
}"""


class AllocatorConformance:
    """Subclass it under a name that starts with Test, and set `name`. A GPU's tests need it to themselves."""

    name: str

    @property
    def _kind(self) -> AllocatorKind:
        kinds = allocator_kinds()
        assert self.name in kinds, (
            f"no allocator is named {self.name}. Import its file. {suggestion(self.name, list(kinds))}"
        )
        return kinds[self.name]

    @property
    def operations(self) -> Operations:
        if self._kind.on_host:
            return open_operations("host")
        if not driver_installed():
            raise unittest.SkipTest("needs an NVIDIA GPU and its driver")
        return open_operations("0")

    def open(self, capacity: int | None = None) -> Allocator:
        try:
            return open_allocator(self.name, self.operations, capacity=capacity)
        except Unavailable as reason:
            raise unittest.SkipTest(str(reason)) from None

    def test_blocks_are_aligned_apart_and_keep_their_contents(self) -> None:
        with self._streams() as streams, self.open() as allocator:
            _churn(allocator, streams, seed=0, steps=150)

    def test_threads_can_share_it(self) -> None:
        with self._streams() as streams, self.open() as allocator, ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda seed: _churn(allocator, streams, seed, steps=80), range(4)))

    def test_it_is_usable_after_running_out_and_restores_free_memory(self) -> None:
        with self._warmed_up() as streams, self.open() as allocator:
            assert _refuses(allocator, 1 << 50, streams[0]), "it must raise MemoryError for a petabyte"
            _churn(allocator, streams, seed=1, steps=20)

    def test_it_counts_what_it_holds_and_restores_free_memory(self) -> None:
        with self._warmed_up() as streams, self.open() as allocator:
            at_first = allocator.reserved_bytes()
            blocks = [allocator.allocate(100 * MIB, streams[0]) for _ in range(3)]
            held = allocator.reserved_bytes()
            for block in blocks:
                allocator.free(block, streams[0])
            peak = allocator.peak_reserved_bytes()
        assert at_first is None or at_first < MIB, f"a new one holds {at_first} bytes"
        for counted in (held, peak):
            assert counted is None or 299 * MIB < counted < 400 * MIB, (
                f"it counts {counted} bytes for 300 MiB"
            )

    def test_it_keeps_to_a_capacity_if_it_takes_one(self) -> None:
        if not self._kind.takes("capacity"):
            raise unittest.SkipTest("it takes no capacity")
        with self._streams() as streams, self.open(capacity=256 * MIB) as allocator:
            for size in (150 * MIB, 200 * MIB):
                block = allocator.allocate(size, streams[0])
                assert _refuses(allocator, size, streams[0]), "it must raise MemoryError past its capacity"
                allocator.free(block, streams[0])
            peak = allocator.peak_reserved_bytes() or 0
            assert peak <= 256 * MIB, f"it held {peak} bytes under a capacity of 256 MiB"

    def test_native_calls_give_usable_blocks(self) -> None:
        with self._streams() as streams, self.open() as allocator:
            if not isinstance(allocator, NativeAllocator):
                raise unittest.SkipTest("it is not a NativeAllocator")
            sent, received = np.arange(1000), np.zeros(1000, int)
            program = CallProgram(allocator.operations.device)
            block = program.slot()
            allocate, free = allocator.calls(block, sent.nbytes, streams[0])
            program.acquire(block, allocate, release=free)
            for to, source in ((block, sent), (received, block)):
                for step in allocator.operations.copy_calls(to, source, sent.nbytes, streams[0]):
                    program.call(step)
            program.run()
            assert np.array_equal(sent, received), "a block from calls() lost its contents"

    def test_a_late_write_never_reaches_the_next_owner(self) -> None:
        operations = self.operations
        if not isinstance(gpu := operations.device, Gpu):
            raise unittest.SkipTest("nothing is ever in flight on the host")
        for size, home in product((4096, 64 * MIB), (0, 1)):
            found, zeros = np.ones(4096, np.uint8), np.zeros(4096, np.uint8)
            with self._streams() as streams, self.open() as allocator:
                first = allocator.allocate(size, streams[home])
                operations.order(streams[home], streams[0])
                fill_late(gpu, first, 4096, 255, streams[0])
                allocator.free(first, streams[0])
                second = allocator.allocate(size, streams[1])
                operations.copy(second, zeros.ctypes.data, 4096, streams[1])
                gpu.synchronize()
                operations.copy(found.ctypes.data, second, 4096, streams[1])
                allocator.free(second, streams[1])
            assert not found.any(), f"a block of {size} bytes was reused while another stream wrote to it"

    @contextmanager
    def _streams(self) -> Iterator[list[int]]:
        with self.operations.current(), self.operations.streams(2) as streams:
            yield streams

    @contextmanager
    def _warmed_up(self) -> Iterator[list[int]]:
        with self._streams() as streams:
            with self.open() as allocator:  # the first use loads what a library keeps
                _churn(allocator, streams, seed=2, steps=40)
            with free_memory_restored(self.operations):
                yield streams


def fill_late(gpu: Gpu, address: int, size: int, value: int, stream: int) -> None:
    """Queue a kernel that waits about 20 ms and then fills the bytes."""
    arguments = np.array([address, size, value], np.uint64)
    pointers = arguments.ctypes.data + 8 * np.arange(3, dtype=np.uint64)
    with gpu.current():
        kernel = gpu.kernel(_LATE_FILL, "late_fill")
        call(cu.cuLaunchKernel, kernel, 1, 1, 1, 1024, 1, 1, 0, stream, pointers.ctypes.data, 0)


@contextmanager
def free_memory_restored(operations: Operations) -> Iterator[None]:
    """Needs the GPU to itself. The host's free memory is never still, so there it checks nothing."""
    if not isinstance(gpu := operations.device, Gpu):
        yield
        return
    gc.collect()
    before = gpu.free_bytes()
    yield
    gc.collect()
    lost = before - gpu.free_bytes()
    assert lost == 0, f"free memory fell by {lost} bytes: a leak, or another process is using the GPU"


def _refuses(allocator: Allocator, size: int, stream: int) -> bool:
    try:
        allocator.free(allocator.allocate(size, stream), stream)
    except MemoryError:
        return True
    return False


def _churn(allocator: Allocator, streams: Sequence[int], seed: int, steps: int) -> None:
    """Allocate and free at random. Every block must keep the marks at its ends, and overlap no other."""
    chance, operations = random.Random(seed), allocator.operations
    alignment = 256 if isinstance(operations.device, Gpu) else 16
    live: dict[int, tuple[int, int]] = {}  # size and mark, by address

    def free(address: int) -> None:
        size, mark = live.pop(address)
        stream, found = chance.choice(streams), np.zeros(1, np.uint8)
        for end in (address, address + size - 1):
            operations.copy(found.ctypes.data, end, 1, stream)
            assert found[0] == mark, f"a block of {size} bytes lost its contents"
        allocator.free(address, stream)

    with operations.current():
        for step in range(steps):
            if chance.random() < len(live) / 20:
                free(chance.choice(list(live)))
                continue
            size, stream, mark = chance.choice(_SIZES), chance.choice(streams), np.array([step], np.uint8)
            address = allocator.allocate(size, stream)
            assert address % alignment == 0, f"{address:#x} is not aligned to {alignment} bytes"
            assert address not in live, f"{address:#x} was handed out twice"
            live[address] = size, step
            assert all(low + live[low][0] <= high for low, high in pairwise(sorted(live))), "blocks overlap"
            for end in (address, address + size - 1):
                operations.copy(end, mark.ctypes.data, 1, stream)
        for address in list(live):
            free(address)

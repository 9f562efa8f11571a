"""The conformance suite: what every allocator must do."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from runner.memory.allocators import NativeAllocator, Unavailable, open_allocator
from runner.memory.allocators.arena import Arena
from runner.memory.operations import open_operations
from runner.memory.pages import HostPages
from runner.timing import CallProgram
from support.memory import MIB, free_memory_restored, late_fill

ON_GPU = ["malloc", "pool", "cupy", "arena", "torch", "torch_expandable"]
GPU_KINDS = [pytest.param(("0", name), marks=pytest.mark.gpu, id=name) for name in ON_GPU]
KINDS = [pytest.param(("host", name), id=f"host-{name}") for name in ("libc", "arena")] + GPU_KINDS
SIZES = [1, 255, 257, 4096, 70_000, MIB, MIB + 1, 2 * MIB + 1, 9 * MIB]


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def streams(kind):
    operations = open_operations(kind[0])
    with operations.current(), operations.streams(2) as handles:
        yield handles


def opened(device, name):
    if (device, name) == ("host", "arena"):
        return Arena(open_operations(device), HostPages())
    if name.startswith("torch"):
        pytest.importorskip("torch")
    return open_allocator(name, open_operations(device))


def churn(allocator, streams, seed, steps=150):
    """Allocate and free at random. Every block must keep the marks at its ends, and overlap no other."""
    chance, operations, live = random.Random(seed), allocator.operations, {}

    def free(address):
        size, mark = live.pop(address)
        stream, found = chance.choice(streams), np.zeros(1, np.uint8)
        for end in (address, address + size - 1):
            operations.copy(found.ctypes.data, end, 1, stream)
            assert found == mark
        allocator.free(address, stream)

    with operations.current():
        for step in range(steps):
            if chance.random() < len(live) / 20:
                free(chance.choice(list(live)))
                continue
            size, stream, mark = chance.choice(SIZES), chance.choice(streams), np.array([step], np.uint8)
            address = allocator.allocate(size, stream)
            assert address % (16 if operations.device.label == "host" else 256) == 0
            assert address not in live
            live[address] = size, mark
            assert all(low + live[low][0] <= high for low, high in pairwise(sorted(live)))
            for end in (address, address + size - 1):
                operations.copy(end, mark.ctypes.data, 1, stream)
        for address in list(live):
            free(address)


def test_blocks_are_aligned_apart_and_keep_their_contents(kind, streams):
    with opened(*kind) as allocator:
        churn(allocator, streams, seed=0)


def test_threads_can_share_it(kind, streams):
    with opened(*kind) as allocator, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: churn(allocator, streams, seed, steps=80), range(4)))


def test_it_is_usable_after_running_out_and_restores_free_memory(kind, streams):
    """Needs the GPU to itself: an allocator may take all of its memory before it gives up."""
    with opened(*kind) as allocator:
        churn(allocator, streams, seed=1, steps=20)
    with free_memory_restored(kind[0]), opened(*kind) as allocator:
        with pytest.raises(MemoryError):
            allocator.allocate(1 << 50, streams[0])
        churn(allocator, streams, seed=1, steps=20)


def test_it_counts_what_it_holds_and_restores_free_memory(kind, streams):
    with opened(*kind) as allocator:  # the first use loads what a library keeps
        churn(allocator, streams, seed=2, steps=40)
    with free_memory_restored(kind[0]), opened(*kind) as allocator:
        assert allocator.reserved_bytes() < MIB
        blocks = [allocator.allocate(100 * MIB, streams[0]) for _ in range(3)]
        assert 299 * MIB < allocator.reserved_bytes() < 400 * MIB
        for block in blocks:
            allocator.free(block, streams[0])
        assert (peak := allocator.peak_reserved_bytes()) is None or 300 * MIB <= peak < 400 * MIB


def test_native_calls_give_usable_blocks(kind, streams):
    with opened(*kind) as allocator:
        assert isinstance(allocator, NativeAllocator) == (kind[1] in ("libc", "malloc", "pool"))
        if not isinstance(allocator, NativeAllocator):
            return
        sent, received = np.arange(1000), np.zeros(1000, int)
        program = CallProgram(allocator.operations.device)
        block = program.slot()
        allocate, free = allocator.calls(block, sent.nbytes, streams[0])
        program.acquire(block, allocate, release=free)
        for ends in ((block, sent), (received, block)):
            for step in allocator.operations.copy_calls(*ends, sent.nbytes, streams[0]):
                program.call(step)
        program.run()
        assert np.array_equal(sent, received)


@pytest.mark.parametrize("kind", GPU_KINDS)
@pytest.mark.parametrize("size", [4096, 64 * MIB])
@pytest.mark.parametrize("home", [0, 1], ids=["freed-at-home", "freed-elsewhere"])
def test_a_late_write_never_reaches_the_next_owner(kind, streams, size, home):
    with opened(*kind) as allocator:
        operations, found = allocator.operations, np.ones(4096, np.uint8)
        first = allocator.allocate(size, streams[home])
        operations.order(streams[home], streams[0])
        late_fill(first, 4096, 255, streams[0])
        allocator.free(first, streams[0])
        second, zeros = allocator.allocate(size, streams[1]), np.zeros_like(found)
        operations.copy(second, zeros.ctypes.data, 4096, streams[1])
        operations.synchronize()
        operations.copy(found.ctypes.data, second, 4096, streams[1])
        allocator.free(second, streams[1])
    assert not found.any()


@pytest.mark.gpu
@pytest.mark.parametrize(("threshold", "keeps"), [(0, False), (1 << 40, True)])
def test_the_release_threshold_decides_what_the_pool_keeps(threshold, keeps):
    operations = open_operations("0")
    with operations.current(), open_allocator("pool", operations, threshold) as pool:
        pool.free(pool.allocate(64 * MIB, 0), 0)
        operations.synchronize(0)
        assert (pool.reserved_bytes() >= 64 * MIB) == keeps


def test_a_gpu_allocator_is_unavailable_on_the_host():
    with pytest.raises(Unavailable, match="host"):
        open_allocator("pool", open_operations("host"))

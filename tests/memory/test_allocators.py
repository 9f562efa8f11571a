"""The built-in allocators against the conformance suite, and the suite against allocators that break it."""

from importlib.util import find_spec
from unittest import SkipTest

import pytest

from runner.memory.allocators import Unavailable, allocator_kinds, open_allocator
from runner.memory.allocators.arena import Arena
from runner.memory.allocators.native import LibcMalloc
from runner.memory.operations import open_operations
from runner.memory.pages import HostPages
from runner.testing import AllocatorConformance
from support.memory import MIB


class TestBuiltIn(AllocatorConformance):
    @pytest.fixture(
        autouse=True,
        params=[
            pytest.param(name, marks=() if kind.on_host else pytest.mark.gpu)
            for name, kind in allocator_kinds().items()
        ],
    )
    def each_allocator(self, request):
        self.name = request.param
        if self.name.startswith("torch") and not find_spec("torch"):
            pytest.skip("needs PyTorch")

    def open(self, capacity=None):  # so that being unavailable is a failure
        return open_allocator(self.name, self.operations, capacity=capacity)


class TestArenaOnTheHost(AllocatorConformance):
    name = "arena"
    operations = open_operations("host")

    def open(self, capacity=None):
        return Arena(self.operations, HostPages(), capacity)


class Misaligned(LibcMalloc):
    def allocate(self, size, stream):
        return super().allocate(size + 8, stream) + 8


class Forgetful(LibcMalloc):
    def reserved_bytes(self):
        return 0


@pytest.mark.parametrize(
    ("broken", "test", "complaint"),
    [
        (Misaligned, "test_blocks_are_aligned_apart_and_keep_their_contents", "not aligned"),
        (Forgetful, "test_it_counts_what_it_holds_and_restores_free_memory", "counts 0 bytes"),
    ],
)
def test_the_suite_names_what_is_wrong(broken, test, complaint):
    suite = AllocatorConformance()
    suite.name, suite.open = "libc", lambda: broken(open_operations("host"))
    with pytest.raises(AssertionError, match=complaint):
        getattr(suite, test)()


def test_the_suite_passes_nothing_that_it_did_not_check():
    suite = AllocatorConformance()
    suite.name = "libc"
    with pytest.raises(SkipTest, match="takes no capacity"):
        suite.test_it_keeps_to_a_capacity_if_it_takes_one()
    suite.name = "lbc"
    with pytest.raises(AssertionError, match=r"Import its file\. Did you mean libc"):
        suite.test_threads_can_share_it()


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

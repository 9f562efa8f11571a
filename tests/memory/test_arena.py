"""The arena's policy, on pages that only keep books."""

from itertools import accumulate, pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from runner.memory.allocators.arena import Arena
from runner.memory.allocators.ranges import Ranges
from runner.memory.logs import read_log
from runner.memory.pages import Chunk, Reservation
from runner.workloads.allocator.options import Options
from support.memory import MIB

CAPACITY = 96 * MIB


class Books:
    """Stands for both Pages and Operations. It knows which freed ranges a stream may still be writing."""

    page_size = 2 * MIB
    total_bytes = 80 << 30

    def __init__(self, capacity=total_bytes):
        self.capacity, self.chunks, self.calls, self.in_flight = capacity, set(), 0, []

    def reserve(self, size):
        return Reservation(1 << 40, size)

    def unreserve(self, reservation):
        assert not self.chunks

    def map(self, address, sizes):
        assert address % self.page_size == 0 and all(
            size > 0 and size % self.page_size == 0 for size in sizes
        )
        assert not any(overlap(chunk, (address, sum(sizes))) for chunk in self.chunks)
        if self.mapped() + sum(sizes) > self.capacity:
            raise MemoryError
        chunks = list(map(Chunk, accumulate(sizes, initial=address), sizes))
        self.chunks.update(chunks)
        self.calls += len(chunks)
        return chunks

    def unmap(self, chunk):
        assert not any(overlap(chunk, work) for work in self.in_flight), "unmapped under a running stream"
        self.chunks.remove(chunk)
        self.calls += 1

    def mapped(self):
        return sum(chunk.size for chunk in self.chunks)

    def synchronize(self, stream=None):
        self.in_flight = [work for work in self.in_flight if stream is not None and stream not in work[2]]

    def order(self, earlier, later):
        for *_, followers in self.in_flight:
            if earlier in followers:
                followers.add(later)


def overlap(a, b):
    return max(0, min(a[0] + a[1], b[0] + b[1]) - max(a[0], b[0]))


class ArenaKeepsItsPromises(RuleBasedStateMachine):
    @initialize(told=st.booleans())
    def create(self, told):
        """It is told its capacity, or finds the device full."""
        self.books = Books(capacity=Books.total_bytes if told else CAPACITY)
        self.arena, self.live = Arena(self.books, self.books, CAPACITY if told else None), []

    @rule()
    def trim(self):
        self.arena.trim()

    @rule(
        size=st.sampled_from([1, 300, MIB]) | st.integers(1, 80).map(lambda n: n * 500_000),
        stream=st.integers(0, 2),
    )
    def allocate(self, size, stream):
        try:
            block = self.arena.allocate(size, stream), size
        except MemoryError:
            # What could not be unmapped is at most two partly used chunks for each block.
            assert sum(live + 4 * MIB for _, live in [*self.live, (0, size)]) > CAPACITY
            return
        assert all(stream in work[2] for work in self.books.in_flight if overlap(block, work))
        self.live.append(block)

    @precondition(lambda self: self.live)
    @rule(which=st.integers(0, 99), stream=st.integers(0, 2))
    def free(self, which, stream):
        address, size = self.live.pop(which % len(self.live))
        self.books.in_flight.append((address, size, {stream}))
        self.arena.free(address, stream)

    @invariant()
    def live_blocks_are_mapped_and_apart(self):
        assert not any(overlap(a, b) for a, b in pairwise(sorted(self.live)))
        assert all(
            sum(overlap(block, chunk) for chunk in self.books.chunks) == block[1] for block in self.live
        )
        assert (
            self.books.mapped() == self.arena.reserved_bytes() <= self.arena.peak_reserved_bytes() <= CAPACITY
        )

    def teardown(self):
        if hasattr(self, "arena"):
            self.arena.close()


TestArena = ArenaKeepsItsPromises.TestCase
TestArena.settings = settings(max_examples=60, stateful_step_count=50)


def replay(log):
    books, addresses = Books(), {}
    arena = Arena(books, books)
    columns = (column.tolist() for column in (log.allocates, log.blocks, log.sizes, log.streams))
    for allocates, block, size, stream in zip(*columns, strict=True):
        if allocates:
            addresses[block] = arena.allocate(size, stream)
        else:
            arena.free(addresses[block], stream)
    return SimpleNamespace(ratio=arena.peak_reserved_bytes() / log.peak_live_bytes, calls=books.calls)


@pytest.mark.parametrize("trace", ["llama-decode", "gpt2-train"])
def test_real_programs_need_little_memory_and_few_driver_calls(trace):
    outcome = replay(read_log(Options(trace=trace).trace_path))
    assert 1 <= outcome.ratio < 1.1 and outcome.calls < 300


def test_growing_sequences_need_no_more_than_with_expandable_segments():
    log = read_log(Options(trace="variable-lengths").trace_path)
    outcome = replay(log)
    assert outcome.ratio * log.peak_live_bytes <= 22_412_263_424 and outcome.calls < 600


def test_trimming_keeps_only_the_chunks_in_use():
    books = Books()
    arena = Arena(books, books)
    kept, *others = [arena.allocate(size, 0) for size in (100, 900 * MIB, 100)]
    for block in others:
        arena.free(block, 0)
    arena.trim()
    assert books.chunks == {Chunk(kept, 2 * MIB)} and arena.reserved_bytes() == 2 * MIB


def test_holes_that_fit_nothing_are_unmapped():
    books = Books()
    arena = Arena(books, books)
    blocks = [arena.allocate(64 * MIB, 0) for _ in range(16)]
    for block in blocks[::2]:
        arena.free(block, 0)
    arena.allocate(512 * MIB, 0)
    assert arena.peak_reserved_bytes() < 1.1 * 1024 * MIB


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 40), st.integers(1, 8))))
def test_ranges_behave_like_a_set(steps):
    ranges, model = Ranges(), set()
    for add, start, size in steps:
        wanted = set(range(start, start + size))
        if add and not wanted & model:
            ranges.add(start, start + size)
            model |= wanted
        elif not add:
            fits = [(end - begin, begin) for begin, end in ranges.end_of.items() if end - begin >= size]
            assert ranges.take_best_fit(size) == (min(fits)[1] if fits else None)
            model -= set(range(min(fits)[1], min(fits)[1] + size)) if fits else set()
        starts, ends = (
            sorted(a for a in model if a - 1 not in model),
            sorted(a + 1 for a in model if a + 1 not in model),
        )
        assert ranges.end_of == dict(zip(starts, ends, strict=True))
        assert ranges.start_of == dict(zip(ends, starts, strict=True))
        assert ranges.by_size == sorted((end - begin, begin) for begin, end in ranges.end_of.items())

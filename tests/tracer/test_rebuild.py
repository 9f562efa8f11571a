"""Instruction streams rebuilt from events, against a toy GPU that knows the truth."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from runner.tracer.build import rebuilder_library
from runner.tracer.rebuild.rebuilder import Rebuilder
from runner.traces import ALL_LANES, BarrierAction, KernelFile, MemoryBarrier
from support.toy_gpu import (
    EXIT,
    MEMORY_BARRIER,
    Add,
    Call,
    Exit,
    If,
    Load,
    Loop,
    ToyGpu,
    accesses,
    code_of,
    rebuild,
    stored_event,
)


@pytest.fixture(scope="module")
def rebuilder():
    return Rebuilder(rebuilder_library(print))


def scatter(seed, grain, modulus):
    """A fixed but irregular number for each `grain` threads and each round."""
    return lambda thread, rounds: hash((seed, thread // grain, rounds)) // 7 % modulus


def scatters(*moduli):
    return st.builds(scatter, st.integers(0, 99), st.sampled_from([1, 8, 32]), st.sampled_from(moduli))


def rarely(test):
    return lambda *place: not test(*place)


simple = st.one_of(
    st.builds(Add, st.integers(1, 4)),
    st.just(Load()),
    st.builds(Load, scatters(2, 3)),
    st.builds(Exit, scatters(7).map(rarely)),
)
programs = st.recursive(
    st.lists(simple, min_size=1, max_size=2),
    lambda bodies: st.lists(
        st.one_of(
            simple,
            st.builds(If, scatters(2, 3), bodies, bodies | st.just([])),
            st.builds(Loop, scatters(3, 5), bodies),
            st.builds(Call, bodies),
        ),
        min_size=1,
        max_size=3,
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(programs, st.sampled_from([5, 32, 72]), st.booleans())
def test_every_access_is_kept_and_what_is_called_exact_is(rebuilder, program, threads, counted):
    gpu = ToyGpu(program, threads, blocks=2)
    rebuilt, warps = rebuild(rebuilder, gpu, gpu.counts() if counted else None)
    assert accesses(warps) == accesses(gpu.steps)
    assert rebuilt.gaps == []
    if rebuilt.totals.exact_share == 1:
        assert not rebuilt.wants_counts
        assert list(map(Counter, warps)) == list(map(Counter, gpu.steps))
    if not counted:
        assert rebuilt.totals.inferred_instructions == 0


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("counted", [False, True])
def test_lanes_that_were_sent_the_wrong_way_do_not_loop_for_ever(rebuilder, seed, counted):
    trips, test = scatter(seed, 1, 9), scatter(seed + 1, 8, 2)
    first = Loop(trips, [If(test, [], [Loop(trips, [Load(scatter(seed, 1, 2))]), Load()])])
    second = Loop(trips, [Loop(trips, [Load()]), Loop(trips, [If(test, [Load()], [])])])
    gpu = ToyGpu([first, second])
    assert accesses(rebuild(rebuilder, gpu, gpu.counts() if counted else None)[1]) == accesses(gpu.steps)


def test_divergence_with_an_event_on_each_side_is_exact(rebuilder):
    body = [If(scatter(1, 1, 2), [Load(), Add(3)], [Add(2), Load()])]
    gpu = ToyGpu([Loop(scatter(2, 1, 6), body), Exit(scatter(3, 1, 2)), Call([Load(scatter(4, 8, 2))])], 64)
    rebuilt, warps = rebuild(rebuilder, gpu)
    assert rebuilt.totals.exact_share == 1
    assert list(map(Counter, warps)) == list(map(Counter, gpu.steps))


@settings(max_examples=20)
@given(scatters(2, 3), st.integers(1, 4))
def test_a_path_runs_to_its_end_before_the_other_begins(rebuilder, test, tail):
    """Else the simulator would have the loads of both under way at once, which the hardware does not."""
    gpu = ToyGpu([If(test, [Load(), Add(tail)], [Add(), Load(), Add(tail)]), Load()], 64)
    assert rebuild(rebuilder, gpu)[1] == gpu.steps


def test_a_loop_without_events_gets_its_trip_count_in_every_warp(rebuilder):
    gpu = ToyGpu([Load(), Loop(lambda *_: 7, [Loop(lambda *_: 13, [Add(2)])]), Load(), Add(50)], 64, 3)
    rebuilt, warps = rebuild(rebuilder, gpu, gpu.counts())
    assert warps == gpu.steps
    assert 0 < rebuilt.totals.inferred_instructions < rebuilt.totals.warp_instructions - 6 * 50
    assert rebuilt.totals.guessed_instructions == 0


def test_without_counts_a_loop_runs_once_and_is_marked_as_guessed(rebuilder):
    rebuilt, warps = rebuild(rebuilder, ToyGpu([Loop(lambda *_: 100, [Add(2)])]))
    assert [index for index, _, _ in warps[0]] == [0, 1, 2, 3, 4, 5]
    assert rebuilt.wants_counts
    assert rebuilt.totals.guessed_instructions == 2


@pytest.mark.parametrize(
    "program",
    [
        [Loop(scatter(1, 1, 40), [Add(5)])],
        [Loop(scatter(1, 32, 40), [If(scatter(2, 1, 2), [Add(9)], [Add(2)])])],
        [Loop(scatter(1, 1, 12), [If(scatter(2, 1, 2), [Add(4), Load()], [Add()])])],
        [Loop(lambda *_: 20, [Add(3), Load(rarely(scatter(2, 1, 50)))])],
        [Loop(lambda *_: 5, [If(lambda *_: True, [Loop(lambda _, done: done[0], [Load()])], []), Add(9)])],
        [
            Loop(
                scatter(1, 1, 9),
                [Load(), Loop(scatter(2, 32, 9), [If(scatter(3, 1, 3), [Load()], [Add(8)])])],
            )
        ],
        [Loop(scatter(1, 32, 9), [Add(9), If(scatter(2, 1, 3), [Load()], [])])],
        [Loop(lambda *_: 500, [Add(6), Exit(rarely(scatter(2, 32, 9)))])],
    ],
)
def test_inferred_streams_match_the_counted_total(rebuilder, program):
    gpu = ToyGpu(program, 128, 16)
    rebuilt, _ = rebuild(rebuilder, gpu, gpu.counts())
    assert rebuilt.totals.warp_instructions == pytest.approx(sum(map(len, gpu.steps)), rel=0.02)


@pytest.mark.parametrize(
    ("text", "address", "kept"),
    [
        ("LDG.E.STRONG.GPU R2, [R4.64]", lambda *_: 64, 1),
        ("ATOMG.E.CAS.STRONG.GPU PT, R2, [R4.64], R6, R7", lambda *_: 64, 1),
        ("LDG.E.STRONG.GPU R2, [R4.64]", lambda _, rounds: 64 + rounds[0], 3),
        ("LDG.E.STRONG.GPU R4, [R4.64]", lambda *_: 64, 150),
        ("ATOMG.E.ADD.STRONG.GPU PT, R2, [R4.64], R6", lambda *_: 64, 150),
    ],
)
def test_a_loop_that_only_waits_keeps_its_last_poll(rebuilder, text, address, kept):
    gpu = ToyGpu([Loop(lambda *_: 3, [Loop(lambda *_: 50, [Load(None, address, text)]), Add()]), Load()])
    rebuilt, warps = rebuild(rebuilder, gpu)
    assert len(accesses(warps)[0]) == kept + 1
    assert ["polls memory" in gap for gap in rebuilt.gaps] == ([True] if kept < 150 else [])


def test_a_shortened_wait_is_not_called_exact(rebuilder):
    poll = Load(None, lambda *_: 64, "LDG.E.STRONG.GPU R2, [R4.64]")
    rebuilt, _ = rebuild(rebuilder, ToyGpu([Loop(lambda *_: 50, [poll])]))
    assert (rebuilt.totals.guessed_instructions, rebuilt.wants_counts) == (1, False)


@pytest.mark.parametrize(
    ("pause", "groups", "warns"),
    [
        ("YIELD", [0xFFFF, 0xFFFF0000], True),
        ("YIELD", [ALL_LANES], False),
        ("NOP", [0xFFFF, 0xFFFF0000], False),
    ],
)
def test_lanes_that_run_ahead_of_a_yielding_loop_are_a_gap(rebuilder, pause, groups, warns):
    gpu = ToyGpu([])
    loop = [".L_x_0:", pause, "ATOMG.E.MAX.STRONG.GPU PT, R2, [R4.64], R6", "@P0 BRA `(.L_x_0)"]
    gpu.code = code_of(["BSSY B0, `(.L_x_1)", *loop, "BSYNC B0", ".L_x_1:", "STG.E [R4.64], R2", "EXIT"])

    def access(index, lanes):
        return stored_event(index, 0x1000, 0, lanes, [4 * lane for lane in range(1, lanes.bit_count())])

    first, *later = ([access(5, lanes), stored_event(6, 0, EXIT, lanes, [])] for lanes in groups)
    second_round = [access(2, 0xFFFF0000)]
    rest = [*first, *second_round, *later[0]] if later else [*second_round, *first]
    gpu.events = [[access(2, ALL_LANES), *rest]]
    rebuilt, (warp,) = rebuild(rebuilder, gpu)
    assert [lanes for index, lanes, _ in warp if index == 5] == groups
    assert ["go on without the others" in gap for gap in rebuilt.gaps] == [True] * warns


def test_counts_that_promise_an_endless_loop_are_noticed(rebuilder):
    gpu = ToyGpu([Loop(lambda *_: 3, [Add()])], 32, 4)
    counts = gpu.counts()
    counts.warps[3:] = counts.lanes[3:] = 0
    rebuilt, _ = rebuild(rebuilder, gpu, counts)
    assert rebuilt.excess > 0.5
    assert rebuilt.totals.guessed_instructions > 0


def test_counts_of_another_geometry_are_not_used(rebuilder):
    program = [Loop(lambda *_: 3, [Add()])]
    rebuilt, _ = rebuild(rebuilder, ToyGpu(program, 32, 5), ToyGpu(program, 32, 4).counts())
    assert not rebuilt.was_counted


@given(st.lists(st.integers(1, 2**16) | st.integers(1, 2**48), min_size=32, max_size=32), scatters(2, 9))
def test_any_addresses_survive(rebuilder, addresses, test):
    gpu = ToyGpu([Load(test, lambda thread, _: addresses[thread])])
    assert rebuild(rebuilder, gpu)[1] == gpu.steps


@given(st.integers(0, 10**6), st.integers(0, 255), st.booleans())
def test_a_damaged_event_file_is_refused_or_gives_a_readable_kernel(rebuilder, place, value, cut):
    def damage(data):
        at = place % len(data)
        return data[:at] + (b"" if cut else bytes([value]) + data[at + 1 :])

    gpu = ToyGpu([Loop(scatter(1, 1, 3), [Load(scatter(2, 8, 2))]), Call([Exit(scatter(3, 8, 2))])], 4, 2)
    try:
        _, warps = rebuild(rebuilder, gpu, damage=damage)
    except InputError as error:
        assert "launch-0.events" in str(error)
    else:
        assert not cut
        assert len(warps) == 2


def test_a_tcgen05_commit_is_one_arrival_in_each_block_that_it_names(rebuilder, tmp_path):
    gpu = ToyGpu([], blocks=2)
    gpu.kernel = replace(gpu.kernel, cluster=(2, 1, 1))
    gpu.code = code_of(["SYNCS.EXCH.64 URZ, [UR6], UR4", "UTCBAR.2CTA.MULTICAST [UR4], URZ, UR6", "EXIT"])
    initialise, arrive, barrier, one_arrival = 1, 2, 0x408, 1 << 28
    for rank, events in enumerate(gpu.events):
        both = [barrier | target << 24 | one_arrival for target in range(2)]
        events[:] = [
            stored_event(0, rank, MEMORY_BARRIER, ALL_LANES, [initialise, barrier | rank << 24]),
            stored_event(1, 2 + rank, MEMORY_BARRIER, ALL_LANES, [arrive, *both]),
            stored_event(2, 4 + rank, EXIT, ALL_LANES, []),
        ]
    rebuilder.rebuild(gpu.source(tmp_path), tmp_path / "kernel", None, may_defer=False)
    for block in KernelFile(tmp_path / "kernel").blocks():
        assert [step.event for step in block.warps[0]] == [
            MemoryBarrier(BarrierAction.INITIALISE, barrier, count=2),
            MemoryBarrier(BarrierAction.ARRIVE, barrier, count=1, targets=0b11),
            None,
        ]

"""Paths computed from a launch's parameters and loaded values, against a toy GPU that knows the truth."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.tracer.build import rebuilder_library
from runner.tracer.rebuild.rebuilder import Rebuilder
from support.computing_gpu import ComputingGpu, Hash
from support.toy_gpu import Add, Exit, If, Load, Loop, accesses, rebuild


@pytest.fixture(scope="module")
def rebuilder():
    return Rebuilder(rebuilder_library(print))


def programs(is_hidden):
    def hashes(bits):
        return st.builds(Hash, st.integers(1, 99), st.just(bits), is_hidden)

    simple = st.one_of(
        st.just(Add()), st.just(Load()), st.builds(Load, hashes(1)), st.builds(Exit, hashes(1))
    )
    return st.recursive(
        st.lists(simple, min_size=1, max_size=2),
        lambda bodies: st.lists(
            simple
            | st.builds(If, hashes(1), bodies, bodies | st.just([]))
            | st.builds(Loop, hashes(2), bodies),
            min_size=1,
            max_size=3,
        ),
        max_leaves=6,
    )


@settings(max_examples=100)
@given(programs(st.just(False)), st.sampled_from([5, 32, 72]))
def test_every_path_is_exact_without_counts(rebuilder, program, threads):
    gpu = ComputingGpu(program, threads, blocks=2)
    rebuilt, warps = rebuild(rebuilder, gpu)
    assert (rebuilt.totals.exact_share, rebuilt.wants_counts, rebuilt.gaps) == (1, False, [])
    assert list(map(Counter, warps)) == list(map(Counter, gpu.steps))


@settings(max_examples=100)
@given(programs(st.booleans()), st.booleans())
def test_what_follows_an_unknown_value_is_called_exact_only_if_it_is(rebuilder, program, counted):
    gpu = ComputingGpu(program, 40)
    rebuilt, warps = rebuild(rebuilder, gpu, gpu.counts() if counted else None)
    assert accesses(warps) == accesses(gpu.steps)
    if rebuilt.totals.exact_share == 1:
        assert list(map(Counter, warps)) == list(map(Counter, gpu.steps))


@settings(max_examples=50)
@given(programs(st.just(False)))
def test_wrong_values_lose_no_access(rebuilder, program):
    gpu = ComputingGpu(program, 40, lies=True)
    assert accesses(rebuild(rebuilder, gpu)[1]) == accesses(gpu.steps)


def test_a_warp_whose_events_refute_its_values_is_not_called_exact(rebuilder):
    gpu = ComputingGpu([Loop(Hash(3, 4), [Add()]), If(Hash(5, 1), [Load()], [Add()])], lies=True)
    rebuilt, _ = rebuild(rebuilder, gpu)
    assert rebuilt.wants_counts
    assert rebuilt.totals.guessed_instructions > 0


@pytest.mark.parametrize("warp", range(5, 60, 6))
def test_a_refuted_warp_does_not_make_up_for_the_rounds_of_computed_ones(rebuilder, warp):
    program = [Loop(Hash(3, 8), [Add()]), If(Hash(5, 1), [Load()], [Add()])]
    gpu = ComputingGpu(program, threads=4, blocks=64, lies=[4 * warp])
    rebuilt, warps = rebuild(rebuilder, gpu, gpu.counts())
    mean = sum(map(len, gpu.steps)) / len(gpu.steps)
    if rebuilt.totals.exact_share < 1:  # else the lie happened to agree with the events
        assert len(warps[warp]) == pytest.approx(mean, rel=0.05)
    assert warps[:warp] == gpu.steps[:warp]

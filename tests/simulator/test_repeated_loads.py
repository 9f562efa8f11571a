"""A load of the same sectors as its warp's last is not looked up again, which the results must not show."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.simulator import load_arch
from runner.traces import Allocate
from support.memory_kernels import BASE
from support.simulate import build, replay

# A policy with a state of its own sees every look-up. For these streams it evicts as LRU does.
EVERY_LOOK_UP = {"l1.replacement": "fifo"}


def both_ways(folder, program, warps, before=(), **arch):
    trace = build(folder, program, 1, 32 * warps, before)
    return [replay(trace, load_arch("h100", arch | more))[0] for more in ({}, EVERY_LOOK_UP)]


def members(pitch, count, stores=False):
    def program(warp):
        for record in range(6):
            first = BASE + (record * 32 + warp.index) * 32 * pitch
            for member in range(count):
                warp.op("LDG.E.U16", f"R{member}", address=first + 2 * member, stride=pitch)
            for member in range(3 * stores):
                warp.op("STG.E.U16", "", f"R{member}", address=first + 2 * member, stride=pitch)
            warp.op("IADD3", "R20", f"R0 R{count - 1}")

    return program


@settings(max_examples=20)
@given(
    pitch=st.sampled_from([16, 32, 96, 160, 4224, 65536]),
    count=st.integers(3, 8),
    warps=st.sampled_from([1, 4, 12]),
    stores=st.booleans(),
)
def test_it_costs_what_its_look_ups_would(tmp_path_factory, pitch, count, warps, stores):
    ours, theirs = both_ways(tmp_path_factory.mktemp("trace"), members(pitch, count, stores), warps)
    assert ours.metrics["l1_read_sectors"] == theirs.metrics["l1_read_sectors"]
    for name in ("cycles", "l1_read_misses"):
        assert ours.metrics[name] == pytest.approx(theirs.metrics[name], rel=0.02)


def test_it_misses_again_if_its_lines_have_pushed_each_other_out(tmp_path):
    """All 32 lie in one set."""
    ours, _ = both_ways(tmp_path, members(65536, 8), 4, **{"l1.set_hash": "linear"})
    assert ours.metrics["l1_read_misses"] == ours.metrics["l1_read_sectors"]


def test_its_sectors_count_for_their_own_allocations(tmp_path):
    halves = [Allocate(BASE, 16 * 160), Allocate(BASE + 16 * 160, 1 << 20)]
    ours, theirs = both_ways(tmp_path, members(160, 8), 4, halves)
    assert ours.allocations[0]["l1_read_sectors"] == 16 * 8
    assert ours.allocations == theirs.allocations

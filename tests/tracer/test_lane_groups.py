"""Lanes that match, vote in groups, or read one constant together."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.traces import ALL_LANES
from support.computing_gpu import rebuild_warp


def step_of(opcode, steps):
    (step,) = (step for step in steps if step.instruction.opcode.startswith(opcode))
    return step


@settings(max_examples=30)
@given(st.integers(0, 31), st.integers(0, 31), st.booleans())
def test_a_match_has_an_address_for_each_value_and_gives_each_lane_its_peers(low, high, is_wide):
    gaps, steps = rebuild_warp(
        [
            f"LOP3.LUT R2, R0, {low:#x}, RZ, 0xc0, !PT",
            f"LOP3.LUT R3, R0, {high:#x}, RZ, 0xc0, !PT",
            f"MATCH.ANY{'.U64' * is_wide} R6, R2",
            "LDC R9, c[0x4][R6]",
        ]
    )
    bits = low | high * is_wide
    peers = [sum(1 << other for other in range(32) if not (lane ^ other) & bits) for lane in range(32)]
    assert not gaps
    assert step_of("MATCH", steps).event.addresses == tuple(mask.bit_length() - 1 for mask in peers)
    assert step_of("LDC", steps).event.addresses == tuple(mask & 0xFFFF for mask in peers)


def test_a_match_of_unknown_values_is_a_gap():
    (gap,), _ = rebuild_warp(["S2R R2, SR_CLOCKLO", "MATCH.ANY R6, R2"])
    assert "matches of lanes" in gap


@pytest.mark.parametrize(
    ("kind", "masks", "votes"), [(".EXCLUSIVE", [0xFFFF, 0xFFFF0000], [15, 31]), ("", [ALL_LANES], [31, 31])]
)
def test_lanes_that_name_different_masks_vote_apart(kind, masks, votes):
    _, steps = rebuild_warp(
        [
            "LOP3.LUT R2, R0, 0x10, RZ, 0xc0, !PT",
            "MOV R3, 0xffff",
            "SHF.L.U32 R8, R3, R2, RZ",
            "BSSY B0, `(.L_x_0)",
            f"WARPSYNC{kind} R8",
            "VOTE.ANY R4, PT, PT",
            "BSYNC B0",
            ".L_x_0:",
            "FLO.U32 R6, R4",
            "LDC R9, c[0x4][R6]",
        ]
    )
    assert sorted(step.mask for step in steps if step.instruction.opcode == "VOTE.ANY") == masks
    assert step_of("LDC", steps).event.addresses == (votes[0],) * 16 + (votes[1],) * 16


@pytest.mark.parametrize(("bank", "addresses"), [(3, (0x48,) * 32), (0, None)])
def test_a_warps_own_index_into_its_variables_is_computed(bank, addresses):
    _, steps = rebuild_warp(["UMOV UR5, 0x40", f"ULDC UR6, c[{bank:#x}][UR5+0x8]"])
    assert getattr(step_of("ULDC", steps).event, "addresses", None) == addresses

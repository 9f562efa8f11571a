"""Lanes that meet in a function go back to where each was called from."""

from hypothesis import given, settings
from hypothesis import strategies as st

from runner.traces import ALL_LANES
from support.computing_gpu import rebuild_events
from support.toy_gpu import EXIT, MARK, code_of, lanes_of, stored_event

CODE = code_of(
    [
        "CALL.REL.NOINC `($descend)",
        "EXIT",
        "$descend:",
        "@P0 BRA `(.L_x_0)",
        "CALL.REL.NOINC `($descend)",
        "IADD3 R4, R4, 0x1, RZ",
        ".L_x_0:",
        "RET.REL.NODEC R20 `(toy)",
    ]
)
FIRST_CALL, LEAVE, _, CALL, ADD, RETURN = range(6)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 4), min_size=32, max_size=32) | st.just([2] * 32))
def test_each_lane_unwinds_its_own_calls_though_all_return_together(depths):
    beyond = [sum(1 << lane for lane in range(32) if depths[lane] > depth) for depth in range(max(depths))]
    marks = [
        (FIRST_CALL, ALL_LANES),
        *((CALL, lanes) for lanes in beyond),
        *((RETURN, lanes) for lanes in [ALL_LANES, *beyond]),
    ]
    events = [stored_event(index, 0, MARK, lanes, []) for index, lanes in marks]
    gaps, steps = rebuild_events(CODE, [*events, stored_event(LEAVE, 0, EXIT, ALL_LANES, [])])
    adding = [lane for step in steps if step.instruction.pc == 16 * ADD for lane in lanes_of(step.mask)]
    assert [adding.count(lane) for lane in range(32)] == depths
    assert ["different depths of a recursion" in gap for gap in gaps] == [True] * (len(set(depths)) > 1)

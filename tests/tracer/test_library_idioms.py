"""The ways of cuBLAS's and cuDNN's Hopper kernels, each cut down to a few instructions."""

import struct

import pytest

from runner.tracer.build import rebuilder_library
from runner.tracer.rebuild.rebuilder import Rebuilder, Source
from runner.tracer.sass.code import Flag
from runner.traces import Kernel, KernelFile, Space
from support.computing_gpu import CONSTANTS
from support.recordings import steps_of
from support.toy_gpu import BASE_PC, EXIT, MEMORY_BARRIER, code_of, stored_event

ALL, LOCAL, MARK = 2**32 - 1, 2, 4
STACK = 0xFFFDC0
NEW_BARRIER, ARRIVAL = "SYNCS.EXCH.64 URZ, [UR4], UR6", "SYNCS.ARRIVE.TRANS64.A1T0 RZ, [R4+URZ], RZ"
TEST = "SYNCS.PHASECHK.TRANS64.TRYWAIT P1, [R4+URZ], R7"


@pytest.fixture
def rebuild(tmp_path):
    def run(lines, *events, parameters=True):
        code = code_of([*lines, "EXIT"])
        bank = [stored_event(0, 0, CONSTANTS, 1, [0, 0x28, STACK])] * parameters
        content = b"".join([*bank, *events, stored_event(len(code.lines) - 1, 0, EXIT, ALL, [])])
        (tmp_path / "events").write_bytes(struct.pack("<HHII", 2, 0, 0, len(content)) + content)
        kernel = Kernel("toy", (1, 1, 1), (32, 1, 1), compute_capability=90)
        source = Source(kernel, code, {"toy": BASE_PC}, tmp_path / "events")
        rebuilt = Rebuilder(rebuilder_library(print)).rebuild(source, tmp_path / "kernel", None, False)
        assert (rebuilt.gaps, rebuilt.wants_counts) == ([], False)
        return list(steps_of(KernelFile(tmp_path / "kernel")))

    return run


@pytest.mark.parametrize("parameters", [True, False])
def test_spills_that_raise_no_event_stay_on_the_path(rebuild, parameters):
    lines = ["LDC R1, c[0x0][0x28]", "VIADD R1, R1, 0xfffffff0", "STL [R1], R0", "LDL R3, [R1+0x4]"]
    steps = rebuild([*lines, "LDL R4, [R5]"], stored_event(4, 64, LOCAL, ALL, [0] * 5), parameters=parameters)
    assert [(step.instruction.pc // 16, step.mask) for step in steps] == [(index, ALL) for index in range(6)]
    accesses = [(step.event.space, set(step.event.addresses)) for step in steps if step.event]
    addresses = [STACK - 16, STACK - 12, 64] if parameters else [64]
    assert accesses == [(Space.LOCAL, {address}) for address in addresses]


@pytest.mark.parametrize(("kind", "words"), [(MARK, []), (MEMORY_BARRIER, [1, 0x400])])
def test_a_hook_on_a_nop_does_not_split_the_warp_though_it_fires_in_parts(rebuild, kind, words):
    parts = [(index, lanes) for index in (0, 2) for lanes in (0x1, 0xE, ALL - 0xF)]
    events = [stored_event(index, turn, kind, lanes, words) for turn, (index, lanes) in enumerate(parts)]
    steps = rebuild(["NOP", "UMOV UR4, 0x1", "NOP"], *events)
    assert [(step.instruction.pc // 16, step.mask) for step in steps] == [(index, ALL) for index in range(4)]


@pytest.mark.parametrize(
    ("setup", "succeeds", "path"),
    [
        ("MOV R4, UR8", 0, [0, 1, 2, 8]),
        ("MOV R4, UR8", 4, [0, 1, 4, 2, 8]),
        ("@P0 MEMBAR.ALL.GPU", 4, [0, 1, 3, 4, 5, 6, 2, 8]),
    ],
)
def test_of_a_retry_that_only_polls_just_the_test_that_succeeds_is_kept(rebuild, setup, succeeds, path):
    lines = [TEST, "@!P1 BRA `(.L_x_1)", ".L_x_0:", "BRA `(.L_x_3)"]
    lines += [".L_x_1:", setup, ".L_x_2:", TEST, "@!P1 BRA `(.L_x_2)", "BRA `(.L_x_0)", "NOP", ".L_x_3:"]
    steps = rebuild(lines, stored_event(succeeds, 0, MEMORY_BARRIER, ALL, [6, 0x400]))
    assert [step.instruction.pc // 16 for step in steps] == path


def test_a_wait_for_registers_is_cut_to_one_try(rebuild):
    lines = [
        ".L_x_1:",
        "WARPSYNC.ALL",
        "USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0xe8",
        "PLOP3.LUT P0, PT, PT, PT, UP0, 0x80, 0x0",
        "@!P0 BRA `(.L_x_1)",
    ]
    assert len(rebuild(lines, *[stored_event(0, 0, MARK, ALL, [])] * 50)) == 5


@pytest.mark.parametrize(("shifts", "rounds"), [((5, 5), 1), ((3, 5), 4), ((5, 4), 2), ((4, 2), 8)])
def test_a_loop_over_the_lanes_values_runs_once_for_each(rebuild, shifts, rounds):
    lines = [
        "S2R R0, SR_TID.X",
        *(f"SHF.R.U32.HI R{8 + place}, RZ, {shift:#x}, R0" for place, shift in enumerate(shifts)),
        "PLOP3.LUT P1, PT, PT, PT, PT, 0x80, 0x0",
        ".L_x_1:",
        "@P1 R2UR P0, UR10, R8",
        "@P1 R2UR.OR P0, UR8, R9",
        "@P1 PLOP3.LUT P1, PT, P0, PT, PT, 0x80, 0x0",
        "@P1 BRA.U.ANY `(.L_x_1)",
    ]
    chosen = [step.instruction for step in rebuild(lines) if step.instruction.opcode == "R2UR"]
    assert [instruction.destinations for instruction in chosen] == [("P0", "UR10")] * rounds


@pytest.mark.parametrize(
    ("other_way", "polls"),
    [("SYNCS.PHASECHK.TRANS64 P2, [UR6], R4", True), ("ISETP.NE.AND P2, PT, R0, RZ, PT", False)],
)
def test_a_branch_polls_if_every_path_to_it_tests_a_barrier(other_way, polls):
    lines = [
        "SYNCS.PHASECHK.TRANS64.TRYWAIT P2, [UR6], R4",
        *["NOP"] * 300,
        ".L_x_1:",
        "BRA !P2, `(.L_x_2)",
        other_way,
        "@P0 BRA `(.L_x_1)",
        ".L_x_2:",
        "EXIT",
    ]
    assert bool(code_of(lines).nodes["flags"][301] & Flag.POLLS) == polls


@pytest.mark.parametrize("first_parity", [0, 1])
@pytest.mark.parametrize(
    ("count", "early", "phases"),
    [
        (7, 0, 3),
        (7, 1, 1),
        (7, 1, 4),
        (7, 6, 1),
        (7, 6, 2),
        (7, 4, 5),
        (2, 1, 2),
        (7, 7, 3),
        (1, 1, 2),
        (2, 2, 2),
    ],
)
def test_a_producers_first_wait_can_come_after_some_arrivals(rebuild, count, early, phases, first_parity):
    """It passes at once, so in a cluster other blocks may have released the stage before it."""
    initialise, arrive = (NEW_BARRIER, 1, 0), (ARRIVAL, 2, 1)
    steps, seen = [initialise], []
    for arrived in range(count * phases + 1):
        if arrived == early or (arrived > early and arrived % count == 0):
            seen.append(arrived // count)
            steps.append((TEST, 6 | (first_parity + seen[-1]) % 2 << 8, 0))
        steps += [arrive] * (arrived < count * phases)
    events = [
        stored_event(index, index, MEMORY_BARRIER, ALL, [action, 0x400 | arrivals << 28])
        for index, (_, action, arrivals) in enumerate(steps)
    ]
    records = [step.event for step in rebuild([line for line, *_ in steps], *events) if step.event]
    assert [one.count for one in records if one.action.name != "ARRIVE"] == [count, *seen]

"""The unit that serves constant loads, matches, barriers and branches to a register."""

import pytest

from runner import InputError
from runner.simulator import load_arch
from runner.traces import Access, Control, Space
from support.simulate import run

SLOW = {"constant_cache.load_interval": 100}


def cycles_each(opcode, arch, sources="", count=64, **details):
    def cycles(count):
        def program(warp):
            for index in range(count):
                warp.op(opcode, f"R{index}", sources, **details)
            warp.op("NOP", "", f"R{count - 1}")

        return run(program, arch=arch)["cycles"]

    return (cycles(2 * count) - cycles(count)) / count


def constants(addresses):
    return Access(Space.CONSTANT, tuple(addresses))


@pytest.mark.parametrize(
    ("opcode", "values", "turns"),
    [
        ("MATCH.ANY", 1, 1),
        ("MATCH.ANY", 9, 9),
        ("MATCH.ANY.U64", 9, 18),
        ("MATCH.ANY", None, 4),
        ("MATCH.ALL", None, 1),
        ("REDUX.SUM", None, 1),
        ("B2R.RESULT", None, 1),
    ],
)
def test_a_match_takes_a_turn_for_each_word_of_each_value(opcode, values, turns):
    event = values and constants(lane % values for lane in range(32))
    assert cycles_each(opcode, SLOW, event=event) == 100 * turns


def test_a_kernel_that_matches_is_not_blamed_on_the_constant_cache():
    def program(warp):
        for _ in range(50):
            warp.op("MATCH.ANY", "R1", "R1", event=constants(range(32)))

    metrics = run(program, grid=4, arch=SLOW)
    assert metrics["match_of_peak"] == pytest.approx(1, abs=0.02)
    assert "constant_cache_of_peak" not in metrics


def test_barriers_and_constant_loads_share_the_unit():
    def program(warp):
        for index in range(50):
            warp.op("LDC", f"R{index}", constant=(0, 0))
            warp.op("BAR.SYNC")

    assert run(program, arch=SLOW | {"sm.barrier_interval": 100})["cycles"] == pytest.approx(
        100 * 100, rel=0.02
    )


@pytest.mark.parametrize(
    ("opcode", "sources", "is_indirect"),
    [
        ("RET.REL.NODEC", "R20", True),
        ("BRX", "R2", True),
        ("CALL.REL.NOINC", "R6", True),
        ("CALL.REL.NOINC", "", False),
    ],
)
def test_a_branch_to_a_register_takes_two_turns_and_a_latency(opcode, sources, is_indirect):
    plain = cycles_each(opcode, SLOW, sources)
    assert cycles_each(opcode, {"sm.indirect_latency": 40}, sources) == (40 if is_indirect else plain)
    assert cycles_each(opcode, SLOW | {"sm.indirect_latency": 40}, sources) == (200 if is_indirect else plain)


@pytest.mark.parametrize(("mask", "more"), [(0, 0), (0xFF, 50)])
def test_a_branch_is_taken_even_if_its_lanes_run_later(mask, more):
    def cycles(latency):
        def program(warp):
            warp.op("BRA", mask=mask, control=Control(5, 1, 7, 7, 0, 0))
            warp.op("NOP", control=Control(1, 1, 7, 7, 0, 0))

        return run(program, arch={"sm.branch_latency": latency})["cycles"]

    assert cycles(50) - cycles(0) == more


@pytest.mark.parametrize(("opcode", "key"), [("S2UR", "to_uniform_latency"), ("FCHK", "range_check_latency")])
def test_some_results_come_later_than_their_pipelines_others(opcode, key):
    def cycles(latency):
        return run(
            lambda warp: (warp.op(opcode, "R1"), warp.op("NOP", "", "R1")), arch={f"sm.{key}": latency}
        )

    assert cycles(11)["cycles"] - cycles(0)["cycles"] == 11


def walk(opcode, lines, dependent):
    def program(warp):
        for index in range(200):
            result = "R1" if dependent else f"R{index}"
            warp.op(opcode, result, result, event=constants([64 * (index % lines)] * 32), constant=(3, 0))
        warp.op("NOP", "", result)

    return program


@pytest.mark.parametrize(("opcode", "key"), [("LDC", "indexed_size"), ("ULDC", "uniform_size")])
@pytest.mark.parametrize(("lines", "misses"), [(8, 8), (9, 200)])
def test_a_table_that_outgrows_the_small_cache_misses(opcode, key, lines, misses):
    arch = {f"constant_cache.{key}": 512, "constant_cache.refill_latency": 1000}
    with_cache, without = (run(walk(opcode, lines, True), arch=one)["cycles"] for one in (arch, {}))
    assert with_cache - without == pytest.approx(1000 * misses, rel=0.01)


@pytest.mark.parametrize("blocks", [1, 4])
def test_the_sms_of_a_gpc_share_the_refills(blocks):
    arch = {"sm.gpcs": 1, "constant_cache.indexed_size": 512, "constant_cache.refill_interval": 100}
    metrics = run(walk("LDC", 9, False), grid=blocks, arch=arch)
    assert metrics["cycles"] == pytest.approx(200 * 100 * blocks, rel=0.01)


@pytest.mark.parametrize("key", ["constant_cache.indexed_size", "constant_cache.uniform_size"])
def test_a_small_cache_holds_whole_lines(key):
    with pytest.raises(InputError, match=f"arch.{key} is 63 B, not a whole number of 64 B lines"):
        load_arch("h100", {key: 63})

"""What a warp's global atomic sends and gets back. The packets are those that an H200's counters give."""

import random

import pytest

from runner.simulator import load_arch
from runner.traces import Memset, TraceBuilder
from support.memory_kernels import BASE
from support.simulate import build, replay, run

TIMES = 50
CLEARED = [Memset(BASE, 1 << 18)]


def atomics(opcode, lanes_on_a_word, pitch):
    addresses = tuple(BASE + lane // lanes_on_a_word * pitch for lane in range(32))

    def program(warp):
        for number in range(TIMES):
            warp.op(opcode, f"R{2 * number}" if opcode.startswith("ATOM") else "", address=addresses)

    return program


@pytest.mark.parametrize(
    ("opcode", "lanes_on_a_word", "pitch", "sectors", "packets"),
    [
        ("RED.E.ADD", 1, 4, 4, 5),
        ("RED.E.ADD", 2, 4, 4, 6),
        ("RED.E.ADD", 3, 4, 6, 9),
        ("RED.E.ADD", 8, 4, 8, 16),
        ("RED.E.ADD", 1, 64, 32, 48),
        ("RED.E.ADD", 1, 4224, 32, 32),
        ("RED.E.ADD", 8, 4224, 32, 32),
        ("RED.E.ADD.64", 3, 8, 9, 12),
        ("ATOMG.E.CAS", 1, 4, 4, 10),
        ("ATOMG.E.CAS", 3, 4, 6, 15),
        ("ATOMG.E.CAS", 8, 4, 8, 24),
        ("ATOMG.E.CAS", 1, 4224, 32, 32),
    ],
)
def test_each_turn_of_the_lanes_on_a_word_is_a_request(opcode, lanes_on_a_word, pitch, sectors, packets):
    arch = {"interconnect.request_bytes_per_cycle": 1}
    metrics = run(atomics(opcode, lanes_on_a_word, pitch), arch=arch, before=CLEARED)
    assert metrics["l2_atomic_sectors"] == TIMES * sectors
    assert metrics["cycles"] == pytest.approx(TIMES * packets * 32, rel=0.03)


def test_single_words_need_a_mask_if_a_line_beside_them_has_two():
    addresses = tuple(
        BASE + 128 * (lane - lane // 4 - (lane % 4 == 3)) + 4 * (lane % 4 == 3) for lane in range(32)
    )

    def program(warp):
        for _ in range(TIMES):
            warp.op("RED.E.ADD", address=addresses)

    metrics = run(program, arch={"interconnect.request_bytes_per_cycle": 1}, before=CLEARED)
    assert metrics["cycles"] == pytest.approx(TIMES * 24 * 2 * 32, rel=0.03)


@pytest.mark.parametrize("opcode", ["ATOMG.E.ADD", "RED.E.ADD"])
def test_one_sm_gets_scattered_atomics_done_as_fast_as_an_h200s(tmp_path, opcode):
    """That takes 1.09 cycles for each lane, whether or not the results are used."""

    def program(warp):
        for number in range(TIMES):
            result = f"R{number % 4}" if opcode.startswith("ATOM") else ""
            warp.op(opcode, result, address=BASE + 128 * (warp.index + 32 * number), stride=4224)

    arch = load_arch("h200")
    (result,) = replay(build(tmp_path, program, block=1024, before=[Memset(BASE, 1 << 20)]), arch)
    assert (result.metrics["cycles"] - arch.launch.latency) / (TIMES * 1024) == pytest.approx(1.09, rel=0.1)


@pytest.mark.parametrize(
    ("every", "is_dirty", "cycles", "fetched_mib"),
    [(16, False, 24_000, 2.3), (4, False, 31_000, 9.3), (8, True, 37_000, 4.6), (4, True, 51_000, 9.3)],
)
def test_atomics_that_miss_cost_what_they_do_on_an_h100(tmp_path, every, is_dirty, cycles, fetched_mib):
    """Those that hit do not wait for them, but for the write-backs that they cause."""
    hot, cold, other = BASE, BASE + (1 << 28), BASE + (1 << 29)

    def program(warp):
        for step in range(6):
            number = step * 132 * 32 + warp.block * 32 + warp.index
            place = number * 2654435761 % (1 << 15)
            draw = random.Random(number)
            misses = draw.randrange(every) == 0
            first = (
                cold + 128 * (place // 33 * 33 * 32 + place % 33)
                if misses
                else hot + 4 * draw.randrange(1 << 18)
            )
            warp.op("RED.E.ADD", address=first, stride=4224)

    before = [*[Memset(other, 64 << 20)] * is_dirty, Memset(hot, 2 << 20)]
    (result,) = replay(build(tmp_path, program, 132, 1024, before), load_arch("h100"))
    assert result.metrics["cycles"] == pytest.approx(cycles, rel=0.1)
    assert result.metrics["dram_read_bytes"] / 2**20 == pytest.approx(fetched_mib, rel=0.1)


@pytest.mark.parametrize(
    ("popular", "table_mib", "is_cleared", "cycles"),
    [
        (0, 112, True, 73_600),
        (12_000, 8, True, 37_300),
        (12_000, 112, True, 171_000),
        (12_000, 8, False, 94_800),
    ],
)
def test_a_popular_word_and_misses_are_slow_together_as_on_an_h100(
    tmp_path, popular, table_mib, is_cleared, cycles
):
    """Of 589,824 atomics, so many go to one word and the others anywhere in the table."""
    draw, threads, rounds = random.Random(1), 147_456, 4

    def address():
        is_popular = draw.randrange(threads * rounds) < popular
        return BASE + ((1 << 28) if is_popular else 4 * draw.randrange(table_mib << 18))

    def program(warp):
        for _ in range(rounds):
            warp.op("RED.E.ADD", address=[address() for _ in range(32)])

    arch, before = load_arch("h100"), [Memset(BASE, table_mib << 20)] * is_cleared
    (result,) = replay(build(tmp_path, program, threads // 256, 256, before), arch)
    assert result.metrics["cycles"] - arch.launch.latency == pytest.approx(cycles, rel=0.2)


@pytest.mark.parametrize(("lanes", "longer"), [(1, 107), (32, 212)])
def test_an_atomics_result_takes_longer_than_a_load_as_on_an_h100(tmp_path, lanes, longer):
    def cycles_each(opcode):
        steps = 400

        def program(warp):
            draw = random.Random(warp.block)
            for _ in range(steps):
                warp.op(
                    opcode, "R1", "R1", address=[BASE + 4 * draw.randrange(1 << 18) for _ in range(lanes)]
                )

        builder = TraceBuilder(tmp_path / opcode)
        builder.add(Memset(BASE, 1 << 20))
        for _ in range(2):
            builder.launch(program, 32, lanes)
        return replay(builder.finish(), load_arch("h100"))[1].metrics["cycles"] / steps

    assert cycles_each("ATOMG.E.ADD") - cycles_each("LDG.E.STRONG.GPU") == pytest.approx(longer, abs=15)


@pytest.mark.parametrize(("opcode", "cycles"), [("ATOMG.E.ADD", 49_200), ("ATOMG.E.CAS", 80_700)])
def test_comparing_several_words_of_a_line_takes_longer_as_on_an_h200(tmp_path, opcode, cycles):
    def program(warp):
        warp.op(opcode, "R1", address=[BASE + lane % 4 * 32 for lane in range(32)])

    arch = load_arch("h200")
    (result,) = replay(build(tmp_path, program, 128, 256, CLEARED), arch)
    assert result.metrics["cycles"] - arch.launch.latency == pytest.approx(cycles, rel=0.1)

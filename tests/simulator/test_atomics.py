"""What a warp's global atomic sends and gets back. The packets are those that an H200's counters give."""

import pytest

from runner.traces import Memset
from support.memory_kernels import BASE
from support.simulate import run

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


@pytest.mark.parametrize(("opcode", "is_slowed"), [("ATOMG.E.ADD", True), ("RED.E.ADD", False)])
def test_the_result_of_each_request_takes_the_sms_port(opcode, is_slowed):
    usual, slow = (
        run(atomics(opcode, 1, 4224), arch={"interconnect.atomic_reply_cycles": cycles}, before=CLEARED)[
            "cycles"
        ]
        for cycles in (0, 20)
    )
    assert slow == pytest.approx(TIMES * 32 * 20 if is_slowed else usual, rel=0.03)
    assert usual < TIMES * 32 * 5

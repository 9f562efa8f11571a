"""Which slice and which link an address uses, and what that costs a small, busy table."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from runner.simulator import load_arch
from runner.traces import Copy, Memset, TraceBuilder
from support.memory_kernels import BASE
from support.simulate import build, paper_arch, replay, run

PAGE = 2 << 20
TABLE = BASE // PAGE * PAGE
ATOMICS, ON_THE_CARD = 135_168, 1_081_344


def cycles_each(folder, card, table, size):
    """Of an atomic, when many go to random words of a table."""
    draw, arch = random.Random(1), load_arch(card)

    def program(warp):
        for _ in range(8):
            warp.op("RED.E.ADD", address=[table + 4 * draw.randrange(size // 4) for _ in range(32)])

    (result,) = replay(build(folder, program, ATOMICS // 1024, 128, [Memset(table, size)]), arch)
    return (result.metrics["cycles"] - arch.launch.latency) / ATOMICS


# The median cycles that the card took for its atomics, at the start of 24 different pages.
@pytest.mark.parametrize(
    ("card", "kib", "cycles"),
    [
        ("h100", 6, 150_000),
        ("h100", 16, 59_000),
        ("h100", 32, 32_000),
        ("h100", 48, 42_000),
        ("h200", 16, 62_000),
        ("h200", 32, 54_000),
        ("h200", 64, 32_000),
    ],
)
def test_a_small_table_is_as_slow_as_on_the_card(tmp_path, card, kib, cycles):
    startup = 1000 / ATOMICS
    assert cycles_each(tmp_path, card, TABLE, kib << 10) - startup == pytest.approx(
        cycles / ON_THE_CARD, rel=0.15
    )


def test_a_table_costs_the_same_in_every_page(tmp_path):
    first, *others = (
        cycles_each(tmp_path / str(n), "h100", TABLE + n * PAGE, 48 << 10) for n in (0, 1, 6, 77)
    )
    assert others == pytest.approx([first] * 3, rel=0.05)


@st.composite
def shuffles(draw):
    bits = [1 << bit for bit in range(draw(st.integers(4, 7)))]  # enough to reach every slice
    for _ in range(draw(st.integers(0, 12))):
        changed, other = (draw(st.integers(0, len(bits) - 1)) for _ in range(2))
        bits[changed] ^= bits[other] * (changed != other)
    return {
        "l2.slice_xor": " ".join(map(str, draw(st.permutations(bits)))),
        "l2.mirror_xor": draw(st.integers(0, (1 << len(bits)) - 1)),
        "l2.partition_xor": draw(st.integers(0, 255)),
        "l2.slices_per_link": draw(st.sampled_from([1, 2, 3])),
        "l2.interleave": draw(st.sampled_from([128, 512])),
    }


@settings(max_examples=20, deadline=None, derandomize=True)
@given(shuffles())
def test_any_listed_hash_uses_the_whole_cache(shuffle):
    size, lines = 1 << 20, 5 << 10  # five eighths of it

    def program(warp):
        for line in range(warp.index, lines, 8):
            warp.op("RED.E.ADD", address=TABLE + 128 * line, mask=1)

    arch = {"l2.partitions": 2, "l2.size": size, "l2.slices": 8, "dram.channels": 8, "l2.dirty_share": 1}
    arch |= {"l2.host_copies": "normal", "l2.stray_share": 0}
    metrics = run(
        program, block=256, arch=arch | shuffle, before=[Copy("host_to_device", TABLE, 0, 128 * lines)]
    )
    assert metrics["dram_read_bytes"] < 0.02 * 32 * lines


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"l2.slice_xor": "1, 2"}, "not up to 12 numbers"),
        ({"l2.slice_xor": "1 2 3"}, "do not give each number below 8"),
        ({"l2.slice_xor": "1 4"}, "do not give each number below 4"),
        ({"l2.slice_xor": "2 1"}, r"arch\.l2\.mirror_xor is 2,036, not below 4"),
    ],
)
def test_a_hash_that_would_lose_lines_is_refused(changes, problem):
    with pytest.raises(InputError, match=problem):
        load_arch("h100", changes)


@pytest.mark.parametrize(("per_link", "groups"), [(1, 6), (2, 3), (3, 2), (4, 1), (100, 1)])
def test_a_link_has_at_least_so_many_slices(per_link, groups):
    changes = {"l2.partitions": 2, "l2.slices": 12, "dram.channels": 12, "l2.slices_per_link": per_link}
    assert paper_arch(changes).l2_groups() == groups


@pytest.mark.parametrize(("per_link", "links"), [(1, 2), (2, 1)])
@pytest.mark.parametrize("opcode", ["RED.E.ADD", "ATOMG.E.ADD"])
def test_one_slice_has_its_whole_link_and_results_come_back_the_other_way(opcode, per_link, links):
    def program(warp):
        for index in range(200):  # one of the two pages is far
            warp.op(opcode, f"R{index}" * opcode.startswith("ATOM"), address=TABLE + index % 2 * 4096, mask=1)

    arch = {
        "l2.partitions": 2,
        "dram.channels": 4,
        "l2.remote_bytes_per_cycle": 1,
        "l2.slices_per_link": per_link,
    }
    assert run(program, arch=arch)["cycles"] == pytest.approx(100 * 32 * 2 * links, rel=0.1)


@pytest.mark.parametrize("opcode", ["STG.E", "RED.E.ADD"])
def test_dropping_the_other_partitions_copy_takes_a_packet_of_the_link(tmp_path, opcode):
    def touch(block, opcode):
        def program(warp):
            for line in range(32 * (warp.block == block)):
                warp.op(opcode, f"R{line}" * (opcode == "LDG.E"), address=TABLE + 128 * line, mask=1)

        return program

    def cycles(reader, writer):
        builder = TraceBuilder(tmp_path / f"{reader}-{writer}")
        builder.launch(touch(reader, "LDG.E"), 4, 32)
        builder.launch(touch(writer, opcode), 4, 32)
        arch = paper_arch({"l2.partitions": 2, "l2.remote_bytes_per_cycle": 0.1, "sm.gpcs": 2})
        return replay(builder.finish(), arch)[-1].metrics["cycles"]

    home, away = sorted((0, 2), key=lambda block: cycles(block, block))
    assert cycles(home, home) < 1000
    assert cycles(away, home) == pytest.approx(32 * 32 * 2 / 0.1, rel=0.05)

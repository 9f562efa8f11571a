"""What a store costs those that follow it to the same line."""

import random

import pytest

from runner.simulator import load_arch
from runner.traces import Memset
from support.memory_kernels import BASE
from support.simulate import build, replay, run


@pytest.mark.parametrize(("lanes", "stores", "misses"), [(32, 1, 1), (32, 3, 8), (1, 3, 1)])
def test_a_store_blanks_a_line_from_which_another_has_yet_to_leave(tmp_path, lanes, stores, misses):
    """The misses for each lane in eight rounds, as on an H200. One lane's stores leave together."""

    def program(warp):
        for _ in range(8):
            warp.op("LDG.E", "R1", "R1", address=BASE, stride=128, mask=2**lanes - 1)
            for word in range(stores):
                warp.op("STG.E", "", "R1", address=BASE + 4 * word, stride=128, mask=2**lanes - 1)
            for _ in range(100):
                warp.op("FFMA", "R1", "R1")

    [result] = replay(build(tmp_path, program), load_arch("h200"))
    assert result.metrics["l1_read_misses"] == pytest.approx(lanes * misses, rel=0.2)


@pytest.mark.parametrize(("cycles", "misses"), [(0, 0), (1000, 1)])
def test_even_one_sector_keeps_its_line_busy_for_a_while(cycles, misses):
    def program(warp):
        for sector in range(2):
            warp.op("STG.E", address=BASE + 32 * sector, mask=0xFF)
            for _ in range(20):
                warp.op("FFMA", "R1", "R1")
        warp.op("LDG.E", "R2", address=BASE, mask=1)

    arch = {"l1.write_policy": "allocate", "l1.drops_busy_lines": True, "l1.busy_line_cycles": cycles}
    assert run(program, arch=arch)["l1_read_misses"] == misses


@pytest.mark.parametrize(
    ("offset", "waits_for", "misses"),
    [(4, "", 2), (4, "R1", 1), (32, "", 1)],
    ids=["due", "landed", "beside"],
)
def test_a_store_blanks_a_line_whose_sector_has_yet_to_arrive(offset, waits_for, misses):
    def program(warp):
        warp.op("LDG.E", "R1", address=BASE, mask=1)
        warp.op("STG.E", "", waits_for, address=BASE + offset, mask=1)
        warp.op("LDG.E", "R2", "R1", address=BASE + 8, mask=1)

    arch = {"l1.write_policy": "allocate", "l1.drops_busy_lines": True}
    assert run(program, arch=arch)["l1_read_misses"] == misses


@pytest.mark.parametrize(("written", "merged"), [(BASE + 4, 0), (BASE + 128, 1)])
def test_a_load_after_a_store_shares_no_reply_from_before_it(written, merged):
    def program(warp):
        warp.op("LDG.E.STRONG.GPU", "R1", address=BASE, mask=1)
        warp.op("STG.E", address=written, mask=1)
        warp.op("LDG.E.STRONG.GPU", "R2", address=BASE + 4, mask=1)

    assert run(program, arch={"interconnect.merged_reads": 4})["merged_read_sectors"] == merged


@pytest.mark.parametrize(("stride", "more"), [(4, 0), (8, 2 * 200)])
def test_only_a_store_to_parts_of_sectors_pays_for_its_mask_in_each_line(stride, more):
    def program(warp):
        for step in range(200):
            warp.op("STG.E", address=BASE + 256 * step, stride=stride)

    slow, free = (run(program, arch={"interconnect.mask_cycles": cycles})["cycles"] for cycles in (1, 0))
    assert slow - free == pytest.approx(more, abs=10)


@pytest.mark.parametrize(("reader", "waits"), [(0, False), (2, True)])
def test_only_another_sms_load_waits_for_a_store_to_land(reader, waits):
    def program(warp):
        if warp.block == 0:
            warp.op("STG.E", address=BASE)
        if warp.block == reader:
            for _ in range(10):
                warp.op("FFMA", "R1", "R1")
            warp.op("LDG.E.STRONG.GPU", "R2", "R1", address=BASE)

    held, free = (run(program, grid=3, arch={"l2.write_hold_cycles": hold})["cycles"] for hold in (1000, 0))
    assert held - free == (pytest.approx(960, abs=20) if waits else 0)


@pytest.mark.parametrize(
    ("lines", "stores_of_16", "on_h200", "within"),
    [(128, 16, 7.2, 1.3), (2048, 16, 27.5, 1.3), (512, 1, 17.1, 1.3), (512, 8, 4.4, 2)],
)
def test_lanes_a_cycle_when_all_sms_share_a_table(tmp_path, lines, stores_of_16, on_h200, within):
    chance = random.Random(1)

    def program(warp):
        for step in range(16):
            addresses = [BASE + 4 * chance.randrange(32 * lines) for _ in range(32)]
            if (step + warp.index) % (16 // stores_of_16):
                warp.op("LDG.E.STRONG.GPU", f"R{step % 4}", address=addresses)
            else:
                warp.op("STG.E", address=addresses)

    arch = load_arch("h200", {"launch.latency": 0})
    [result] = replay(build(tmp_path, program, 132, 256, before=[Memset(BASE, 128 * lines)]), arch)
    assert 1 / within < 132 * 256 * 16 / result.metrics["cycles"] / on_h200 < within

"""What makes a read take longer than the latencies along its path."""

import pytest

from support.simulate import DRAM_LATENCY, run

BASE = 1 << 30
REFRESHING = {"dram.banks": 1, "dram.refresh_interval": 1000, "dram.refresh_cycles": 400}


def test_a_read_waits_for_what_is_left_of_a_refresh():
    def wait(arrival):
        arch = REFRESHING | {"l1.latency": 30, "interconnect.latency": arrival}
        cycles = run(lambda warp: warp.op("LDG.E", "R1", address=BASE, mask=1), arch=arch)["cycles"]
        return cycles - DRAM_LATENCY - 2 * (arrival - 60)

    waits = sorted(wait(arrival) for arrival in range(100, 1100, 100))
    assert waits[:6] == [0] * 6
    assert [longer - waits[6] for longer in waits[6:]] == [0, 100, 200, 300]


def test_the_channels_are_not_refreshed_in_step():
    def cycles(channels):
        def program(warp):
            for index in range(200):
                warp.op("LDG.E", "R1", "R1", address=BASE + (index << 16), stride=1024)

        arch = REFRESHING | {"dram.channels": channels, "l2.slices": 32, "dram.gb_per_second": 100_000}
        return run(program, arch=arch | {"dram.row_cycle": 0, "dram.activate_interval": 0})["cycles"] / 200

    # A load that spans many channels always meets a refresh that has just begun.
    assert cycles(32) > DRAM_LATENCY + 300 > cycles(1) + 100


@pytest.mark.parametrize(("warps", "least", "most"), [(1, 0, 0.05), (32, 0.2, 1)])
def test_a_busy_slice_answers_later(warps, least, most):
    def program(warp):
        for _ in range(300):
            warp.op("LDG.E.STRONG.GPU", "R1", "R1", address=BASE + 512 * warp.index, stride=4)

    arch = {"l2.slices": 2, "l2.bytes_per_cycle": 32}
    loaded, plain = (
        run(program, block=32 * warps, arch=arch | {"l2.loaded_latency": latency})["cycles"]
        for latency in (100, 0)
    )
    assert least < (loaded - plain) / 300 / 100 < most


def test_a_read_waits_while_a_batch_of_writes_opens_its_rows():
    def program(warp):
        for index in range(4):
            warp.op("STG.E.128", address=BASE + (index << 20), stride=16 * 1024, mask=0xFF)
        warp.op("LDG.E", "R1", address=2 * BASE, mask=1)
        warp.op("FADD", "R2", "R1")

    def stall(batch):
        arch = {"l2.write_policy": "write_through", "dram.channels": 1, "dram.write_activate_interval": 100}
        metrics = run(program, arch=arch | {"dram.write_batch": batch, "dram.activate_interval": 0})
        return metrics["stall_memory"] * metrics["cycles"]

    assert stall(32) - stall(1000) == pytest.approx(32 * 100, rel=0.15)

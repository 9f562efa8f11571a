"""Time as a program sees it: warm launches, a clock for each part, and copies."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.paths import EXPERIMENTS
from runner.simulator import Simulator, load_arch
from runner.traces import Copy, Launch, Memset, open_trace
from support.simulate import L1_LATENCY, L2_LATENCY, paper_arch, run

BASE = 0x7F00_0000_0000
STORED = EXPERIMENTS / "validation/traces/tuning"


def chase(warp):
    for line in range(20):
        warp.op("LDG.E", "R1", "R1", address=BASE + 128 * line, mask=1)


def test_kernel_time_leaves_out_what_the_profiler_adds():
    metrics = run(chase, arch={"launch.latency": 2000, "launch.profiler_share": 0.75})
    assert (metrics["cycles"], metrics["kernel_time"]) == (2000 + 20 * 400, 0.5 + 20 * 0.4)


@pytest.mark.parametrize(
    ("part", "nanoseconds"), [("sm", L1_LATENCY), ("l2", L2_LATENCY - L1_LATENCY), ("dram", 200)]
)
def test_halving_one_clock_doubles_the_time_of_that_part_alone(part, nanoseconds):
    usual, slowed = (run(chase, arch={f"{part}.clock_scale": scale})["kernel_time"] for scale in (1, 0.5))
    assert slowed - usual == pytest.approx(20 * nanoseconds / 1000)


def test_a_kernel_that_uses_the_tensor_cores_runs_at_their_clock_but_dram_does_not():
    def with_product(warp):
        warp.op("HMMA.16816.F32", "R8", "R9")
        chase(warp)

    slower = {"board.tensor_clock_mhz": 500}
    assert run(chase, arch=slower) == run(chase)
    extra = run(with_product, arch=slower)["kernel_time"] - run(with_product)["kernel_time"]
    assert extra == pytest.approx(20 * L2_LATENCY / 1000, rel=0.01)


def test_copies_take_the_time_of_their_bytes():
    gigabyte, simulator = 10**9, Simulator(load_arch("h100", {"l2.size": "5m"}))
    dram_microseconds = 1e6 / (3352 * 0.95)
    assert simulator.apply(Memset(BASE, gigabyte)) == pytest.approx(dram_microseconds, rel=0.01)
    copy = Copy("device_to_device", BASE, 2 * BASE, gigabyte)
    assert simulator.apply(copy) == pytest.approx(2 * dram_microseconds, rel=0.01)
    assert simulator.apply(Copy("host_to_device", BASE, 0, gigabyte)) == pytest.approx(1e6 / 50.4, rel=0.01)
    no_link = Simulator(paper_arch({"board.link_gb_per_second": 0}))
    assert no_link.apply(Copy("device_to_host", 0, BASE, 4096)) is None


@cache
def times(case, write_back=True, **overrides):
    """Of the kernels, and of the copies."""
    trace, simulator = open_trace(STORED / case), Simulator(load_arch("h100", overrides))
    kernels = copies = 0
    for command in trace.commands:
        if isinstance(command, Launch):
            kernels += simulator.run(trace.kernel(command)).metrics["kernel_time"]
        else:
            microseconds = simulator.apply(command, write_back=write_back)
            copies += microseconds if isinstance(command, Memset) else 0
    return kernels, copies


@pytest.mark.long
def test_a_memset_pays_for_its_write_backs_and_the_next_kernel_does_not():
    small, own = times("strided_read", **{"l2.size": "5m"}), times("strided_read")
    deferred = times("strided_read", write_back=False)
    assert own[0] < 1.03 * small[0] and deferred[0] > 1.2 * own[0]
    assert sum(deferred) == pytest.approx(sum(own), rel=0.05)


LARGER = ["l1.size", "l2.size", "l2.bytes_per_cycle", "l2.remote_bytes_per_cycle", "dram.gb_per_second"]
LARGER += ["interconnect.gpc_bytes_per_cycle", "sm.clock_scale", "l2.clock_scale", "dram.clock_scale"]
SMALLER = ["l1.latency", "l2.latency", "l2.remote_latency", "interconnect.latency", "dram.latency"]
QUICK = ["cublas_bf16_small", "cublas_gemv", "linked_lists", "torch_gelu", "torch_layer_norm", "vector_add"]


@settings(max_examples=15)
@given(st.sampled_from(QUICK), st.sampled_from(LARGER + SMALLER), st.sampled_from([1.25, 1.5, 2, 3]))
@pytest.mark.long
def test_better_memory_never_slows_a_program_by_more_than_three_percent(case, key, factor):
    usual = load_arch("h100").parameters()[key]
    better = round(usual / factor) if key in SMALLER else usual * factor
    assert sum(times(case, **{key: int(better) if key.endswith("size") else better})) <= 1.03 * sum(
        times(case)
    )

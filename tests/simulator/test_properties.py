"""What must hold for every kernel on every GPU."""

import tempfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.simulator import load_arch
from support.random_kernels import arches, build_random
from support.simulate import paper_arch, replay

seeds = st.integers(0, 2**32)


@settings(max_examples=40)
@given(seeds, arches, st.sampled_from([0, 0, 10, 1000]))
def test_every_instruction_retires_and_every_access_is_a_hit_or_a_miss(seed, arch, run_ahead):
    with tempfile.TemporaryDirectory() as folder:
        trace = build_random(folder, seed)
        [result] = replay(trace, arch, run_ahead=run_ahead)
        kernel = trace.kernel(trace.launches[0])
        has_bulk_copies = any(instruction.opcode == "UTMALDG" for instruction in kernel.instructions)
    metrics = result.metrics
    assert metrics["warp_instructions"] == kernel.totals.warp_instructions
    assert metrics["thread_instructions"] == kernel.totals.thread_instructions
    for level in ("l1", "l2"):
        hits, misses = metrics[f"{level}_read_hits"], metrics[f"{level}_read_misses"]
        assert hits + misses == metrics[f"{level}_read_sectors"]
    past_l1 = metrics["l2_read_sectors"] + metrics["merged_read_sectors"] - metrics["l1_read_misses"]
    assert past_l1 > 0 if has_bulk_copies else past_l1 == 0
    merged = metrics["l1_write_sectors"] - metrics["l2_write_sectors"]
    assert merged >= 0 if arch.l1.merge_cycles else merged == 0
    assert metrics["dram_write_bytes"] <= 32 * (metrics["l2_write_sectors"] + metrics["l2_atomic_sectors"])
    assert metrics["dram_read_bytes"] <= metrics["cycles"] * arch.dram.gb_per_second + (32 << 10)
    assert 0 < metrics["ipc"] <= arch.sm.sub_cores
    assert 0 < metrics["occupancy"] <= 1
    assert 0 <= sum(value for name, value in metrics.items() if name.startswith("stall_")) < 1


@settings(max_examples=25)
@given(seeds, arches, st.sampled_from([0, 0, 100]), st.booleans())
def test_results_do_not_depend_on_the_threads(seed, arch, run_ahead, memory_only):
    with tempfile.TemporaryDirectory() as folder:
        trace = build_random(folder, seed, blocks=24)
        one, *several = (
            replay(trace, arch, threads=threads, run_ahead=run_ahead, memory_only=memory_only)
            for threads in (1, 2, 3, 8)
        )
    assert several == [one] * 3


@pytest.mark.parametrize("seed", range(4))
def test_ten_cycles_of_run_ahead_change_little(tmp_path, seed):
    trace = build_random(tmp_path, seed, blocks=64)
    [exact], [relaxed] = (replay(trace, paper_arch(), run_ahead=cycles) for cycles in (0, 10))
    assert relaxed.metrics["cycles"] == pytest.approx(exact.metrics["cycles"], rel=0.02)


@settings(max_examples=12)
@given(seeds, arches, st.sampled_from([45, 70, 300]), st.sampled_from([8, 13, 40]))
def test_many_threads_agree_with_one_while_windows_overlap(seed, arch, block_latency, threads):
    """Windows overlap only on a large GPU. The second launch starts from what the first has left."""
    launch = replace(arch.launch, block_latency=block_latency)
    arch = replace(arch, sm=replace(arch.sm, count=64), launch=launch)
    with tempfile.TemporaryDirectory() as folder:
        trace = build_random(folder, seed, blocks=160, steps=10)
        twice = replace(trace, commands=2 * trace.commands)
        assert replay(twice, arch, threads=threads) == replay(twice, arch)


def test_threads_agree_when_every_window_is_busy(tmp_path):
    trace = build_random(tmp_path, seed=1, blocks=200, steps=30)
    one, *several = (replay(trace, load_arch("h100"), threads=threads) for threads in (1, 2, 3, 8))
    assert several == [one] * 3


@settings(max_examples=25)
@given(seeds, arches)
def test_results_do_not_depend_on_the_length_of_the_window(seed, arch):
    """With every block resident from the start, the block latency only shortens the window."""
    with tempfile.TemporaryDirectory() as folder:
        trace = build_random(folder, seed, blocks=8)
        cycle_by_cycle = replace(arch, launch=replace(arch.launch, block_latency=1))
        assert replay(trace, cycle_by_cycle) == replay(trace, arch)

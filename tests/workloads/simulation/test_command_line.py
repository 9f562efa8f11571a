import dataclasses
from typing import get_args

import runner
from runner.paths import EXPERIMENTS
from runner.simulator import METRICS
from runner.workloads.simulation.options import Options, ShippedTrace
from support.cli import ROOT, run_runner
from support.simulation_job import write_three_reads

CONTRACT = {
    "cycles", "warp_instructions", "thread_instructions", "global_load_requests", "global_store_requests",
    "l1_read_sectors", "l1_hit_rate", "l2_read_sectors", "l2_hit_rate", "dram_read_bytes", "dram_write_bytes",
    "simulation_time",
}  # fmt: skip


def test_a_sweep_gives_exact_rows_whatever_the_threads_and_marks_run_ahead(tmp_path):
    write_three_reads(tmp_path / "t")
    sweep = ("threads=1,2", "workload.run_ahead=0,10", "arch.l2.size=3m", "output=run", "-m")
    run_runner("simulate", "t/commands.json", *sweep, cwd=tmp_path)
    rows = runner.load(tmp_path / "run")
    assert set(rows.metric) >= CONTRACT
    assert (set(rows.device), set(rows["arch.l2.size"]), set(rows.kernel_id)) == (
        {"simulated"},
        {3 << 20},
        {0, 1, 2},
    )
    assert rows.gpu_name.isna().all()
    assert set(rows[rows.timer.notna()].metric) == {"simulation_time"}

    cycles = rows[rows.metric == "cycles"]
    approximate = cycles["workload.run_ahead"] > 0
    assert list(cycles.exact) == list(~approximate)
    assert list(cycles.approximate.fillna(False)) == list(approximate)
    assert (cycles[~approximate].groupby("kernel_id")["mean"].agg(["nunique", "size"]) == [1, 2]).all(
        axis=None
    )
    assert not rows[rows.metric == "simulation_time"].exact.any()


def test_with_no_trace_named_a_shipped_one_runs(tmp_path):
    printed = run_runner("workload=simulation", "output=run", cwd=tmp_path)
    assert "arch=auto chose h" in printed
    rows = runner.load(tmp_path / "run")
    assert (rows[rows.metric == "cycles"]["mean"] > 1000).all()
    assert set(rows.metric) >= CONTRACT


def test_every_shipped_trace_has_a_name():
    assert set(get_args(ShippedTrace)) == {
        index.parent.name for index in EXPERIMENTS.glob("traces/*/commands.json")
    }


def test_the_manual_lists_every_metric_and_option():
    manual = (ROOT / "docs" / "simulation.md").read_text()
    names = [*METRICS, *(f"workload.{field.name}" for field in dataclasses.fields(Options))]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_a_key_of_the_arch_without_its_prefix_is_offered_with_it(tmp_path):
    result = run_runner("workload=simulation", "l2.size=25m", cwd=tmp_path, status=2)
    assert "Did you mean arch.l2.size?" in result

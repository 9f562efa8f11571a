"""`compare` of simulations on different GPUs."""

import pytest

from runner.results.compare import Selection, compare_by
from runner.results.run import open_run
from support.cli import run_runner

KEYS = ["arch.sm.clock_scale=1,1.25", "arch.l2.latency=200,300"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clocks")
    run_runner("workload=simulation", "workload.trace=matmul", *KEYS, "output=run", "-m", cwd=folder)
    return open_run(folder / "run")


def verdicts(comparison, metric):
    return set(comparison.table["verdict"][comparison.table["metric"] == metric])


def test_a_faster_clock_is_no_regression_for_taking_more_cycles(sweep):
    timed = Selection(metrics=["*cycles", "*_time", "ipc"])
    faster = compare_by(sweep, "arch.sm.clock_scale", timed)
    assert (verdicts(faster, "program_time"), verdicts(faster, "cycles")) == ({"faster"}, {"changed"})
    assert faster.status == 0 and any("Times decide" in warning for warning in faster.warnings)
    assert compare_by(sweep, "arch.sm.clock_scale=1.25,1", timed).status == 1


def test_cycles_still_decide_at_one_clock_or_when_nothing_else_was_asked_for(sweep):
    slower = compare_by(sweep, "arch.l2.latency")
    assert verdicts(slower, "cycles") == {"slower"} and not any("clocks" in one for one in slower.warnings)
    alone = compare_by(sweep, "arch.sm.clock_scale", Selection(metrics=["cycles"]))
    assert alone.status == 1 and any("Compare times" in warning for warning in alone.warnings)


def test_the_last_line_names_an_exact_regression_however_small(tmp_path):
    latencies = "arch.launch.latency=4000,4050"
    run_runner("workload=simulation", latencies, "output=run", "-m", cwd=tmp_path)
    small = compare_by(open_run(tmp_path / "run"), "arch.launch.latency", Selection(metrics=["cycles"]))
    slower = small.table[small.table["verdict"] == "slower"]
    assert len(slower) and (slower["ratio"] < 1.01).all()
    assert "Really worse: cycles" in small.conclusion


def test_a_faster_gpu_is_no_regression_for_a_lower_hit_rate_or_more_traffic(tmp_path):
    (tmp_path / "faster.yaml").write_text(
        "defaults: [h100, _self_]\nl2: {size: 2560k}\nlaunch: {latency: 0}\ndram: {gb_per_second: 9000}\n"
    )
    keys = "workload.trace=vector_add", "arch=h100,./faster.yaml"
    run_runner("workload=simulation", *keys, "output=run", "-m", cwd=tmp_path)
    run = open_run(tmp_path / "run")
    faster = compare_by(run, "arch")
    assert (verdicts(faster, "cycles"), verdicts(faster, "dram_read_bytes")) == ({"faster"}, {"changed"})
    assert faster.status == 0
    assert compare_by(run, "arch", Selection(metrics=["dram_read_bytes"])).status == 1
    without_dram = compare_by(run, f"arch={tmp_path}/faster.yaml,h100")
    assert "dram_row_hit_rate" in set(without_dram.only_base["metric"]) and not without_dram.gaps

import pandas as pd
import pytest

import runner
from runner.device import driver_installed
from runner.results.status import read_statuses
from runner.workloads.vmm.life_cycle import GPU_CALLS, HOST_CALLS
from support.cli import run_runner

MIB = 1 << 20


@pytest.mark.skipif(driver_installed(), reason="auto picks the host only where there is no NVIDIA driver")
def test_the_headline_command_falls_back_to_the_host_and_says_so(tmp_path):
    printed = run_runner("workload=vmm", "sizes=[1m,64m]", "-m", cwd=tmp_path)
    assert "not GPU figures" in printed
    assert "API" in printed and "size=64 MiB" in printed
    (run,) = tmp_path.glob("outputs/*/*")
    (job,) = (run / "jobs").iterdir()
    files = {"config.yaml", "job.log", "results.parquet", "samples.parquet", "status.json"}
    assert {file.name for file in job.iterdir()} == files
    rows = pd.read_parquet(run / "results.parquet")
    assert list(rows.metric) == [*HOST_CALLS, "clock_overhead", "throughput"] * 2
    assert set(rows.device) == {"host"} and rows.gpu_name.isna().all()


def test_classic_flags_threads_and_csv(tmp_path):
    flags = ["--device", "host", "--iters", "7", "--warmup", "2", "--threads", "3", "--min-granularity"]
    run_runner(
        "vmm", *flags, "--sizes", "1m,5000", "--csv", "my 'a,b'.csv", "output=run", "pin=true", cwd=tmp_path
    )
    rows, samples = runner.load(tmp_path / "run"), runner.load(tmp_path / "run", samples=True)
    assert rows[["threads", "granularity", "iters", "warmup", "pin"]].drop_duplicates().values.tolist() == [
        [3, "minimum", 7, 2, "true"]
    ]
    assert set(samples[samples.metric == "mmap"].groupby(["thread", "iteration"]).size().items()) == {
        ((thread, iteration), 2) for thread in range(3) for iteration in range(7)
    }
    calls, classic = rows[rows.metric.isin(HOST_CALLS)], pd.read_csv(tmp_path / "my 'a,b'.csv")
    assert list(classic) == ["device", "size_bytes", "api", "avg_us", "p50_us", "p95_us"]
    assert list(classic.api) == list(calls.metric) and list(classic.size_bytes) == list(calls.size_bytes)
    assert classic[["avg_us", "p50_us", "p95_us"]].values == pytest.approx(
        calls[["mean", "p50", "p95"]].values, abs=1e-3
    )


def test_chunks_are_timed_call_by_call_and_add_up_to_the_build(tmp_path):
    options = ["workload.chunk=2m", "workload.live_mappings=20"]
    run_runner("device=host", "sizes=5m", "iters=4", "threads=2", *options, "output=run", cwd=tmp_path)
    rows = runner.load(tmp_path / "run").set_index("metric")
    assert rows["count"][["mmap_reserve", "mmap", "build"]].tolist() == [8, 24, 8]
    totals = rows["count"] * rows["mean"]
    assert totals["build"] == pytest.approx(totals[list(HOST_CALLS[:5])].sum())
    assert totals["tear_down"] == pytest.approx(totals[list(HOST_CALLS[5:])].sum())


def test_sizes_round_up_to_the_chosen_granularity(tmp_path, fake_driver):
    run_runner(
        "sizes=100k", "granularity=minimum,recommended", "-m", "output=run", cwd=tmp_path, **fake_driver
    )
    rows = runner.load(tmp_path / "run")
    assert list(rows.metric[:8]) == list(GPU_CALLS)
    assert rows[
        ["granularity", "requested_bytes", "size_bytes", "device"]
    ].drop_duplicates().values.tolist() == [
        ["minimum", 100 << 10, 128 << 10, "cuda:0"],
        ["recommended", 100 << 10, 2 * MIB, "cuda:0"],
    ]


def test_a_size_too_large_keeps_the_others_leaks_nothing_and_is_not_appended_twice(tmp_path, fake_driver):
    sweep = ["sizes=[2m,4g,8m]", "threads=2", "workload.chunk=256m", "workload.live_mappings=3", "csv=a.csv"]
    for _ in range(2):
        printed = run_runner(
            *sweep, "output=run", cwd=tmp_path, status=1, FAKE_LEDGER="ledger", **fake_driver
        )
        assert "4 GiB" in printed and "cuMemCreate failed: CUDA_ERROR_OUT_OF_MEMORY" in printed
        assert set(runner.load(tmp_path / "run").size_bytes) == {2 * MIB, 8 * MIB}
        assert (tmp_path / "ledger").read_text() == "0 0 0"
        assert len(pd.read_csv(tmp_path / "a.csv")) == 16


def test_memory_that_does_not_read_back_reports_no_timings(tmp_path, fake_driver):
    run_runner("sizes=2m", "output=run", cwd=tmp_path, status=1, FAKE_DROP_WRITES=1, **fake_driver)
    assert runner.load(tmp_path / "run").empty
    assert "did not read back" in read_statuses(tmp_path / "run")[0].errors[0]


@pytest.mark.parametrize(
    ("override", "variables", "message"),
    [
        ("device=auto", {"FAKE_GPUS": 0, "CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES"),
        ("device=auto", {"FAKE_INIT_STATUS": 803}, "DRIVER_MISMATCH"),
        ("device=3", {}, "device=3 does not exist"),
        ("device=0", {"FAKE_NO_VMM": 1}, "no virtual memory management"),
    ],
)
def test_an_unusable_gpu_is_refused_before_anything_runs(tmp_path, fake_driver, override, variables, message):
    assert message in run_runner(override, cwd=tmp_path, status=2, **variables, **fake_driver)
    assert list(tmp_path.iterdir()) == []

import os
import random
import signal
import subprocess
import time

import pandas as pd
import pytest

import runner
from runner.results.status import job_folders
from support.cli import TESTING_PLUGIN, environment, run_runner, start_runner, wait_until

PLUGIN = {"RUNNER_PLUGINS": TESTING_PLUGIN}


def pids(run):
    rows = runner.load(run)
    return dict(rows[rows.metric == "pid"][["job_id", "mean"]].values.tolist())


def content(run):
    rows, samples = runner.load(run), runner.load(run, samples=True)
    summary = rows[["job_id", "repeat", "case", "metric", "count"]].values.tolist()
    return sorted(summary), sorted(samples[samples.metric == "index"].values.tolist())


def test_the_printed_command_runs_only_what_failed_and_a_wider_sweep_adds(tmp_path):
    run = tmp_path / "it's a $(run)"
    sweep = ["workload=fated", "workload.fate=fine,raises", "workload.cure=cured", "-m", f"output={run.name}"]
    resume = run_runner(*sweep, cwd=tmp_path, status=1, **PLUGIN).split("Resume with:")[1]
    before = pids(run)
    (tmp_path / "cured").touch()
    subprocess.run(resume, shell=True, cwd=tmp_path, env=environment(), check=True, capture_output=True)
    assert len(pids(run)) == 2 and before.items() <= pids(run).items()
    before = pids(run)
    assert "2 of 4 jobs are already done" in run_runner(*sweep, "repeats=2", cwd=tmp_path, **PLUGIN)
    assert len(pids(run)) == 4 and before.items() <= pids(run).items()
    assert len(pd.read_parquet(run / "results.parquet")) == 16


def test_a_sweep_killed_again_and_again_ends_as_an_undisturbed_one(tmp_path):
    sweep = ["workload=fated", "workload.index=range(20)", "repeats=2", "jobs=2", "-m"]
    run_runner(*sweep, "output=calm", cwd=tmp_path, **PLUGIN)
    chance, run = random.Random(3), tmp_path / "killed"
    for attempt in range(9):
        if (done := len(job_folders(run))) == 40:
            break
        process = start_runner(*sweep, "output=killed", cwd=tmp_path, **PLUGIN)
        wait_until(lambda done=done: len(job_folders(run)) > done)
        time.sleep(chance.uniform(0, 0.08))
        send = os.killpg if attempt % 2 else os.kill
        send(process.pid, [signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGKILL][attempt % 4])
        process.communicate()
        assert len(runner.load(run)) == 4 * len(job_folders(run))
    assert attempt >= 2
    run_runner(*sweep, "output=killed", cwd=tmp_path, **PLUGIN)
    assert content(run) == content(tmp_path / "calm")
    assert len(pd.read_parquet(run / "results.parquet")) == 160


def test_two_sweeps_share_a_folder_without_running_a_job_twice(tmp_path):
    common = ["device=host", "iters=2", "jobs=2", "csv=a.csv", "-m", "output=run"]
    sweeps = [
        start_runner(sizes, *common, cwd=tmp_path) for sizes in ("sizes=1m,2m,3m,4m", "sizes=2m,3m,4m,5m")
    ]
    assert [(sweep.communicate(), sweep.returncode)[1] for sweep in sweeps] == [0, 0]
    assert len(pd.read_parquet(tmp_path / "run/results.parquet")) == 5 * 9
    assert len(pd.read_csv(tmp_path / "a.csv")) == 5 * 7


def test_a_change_of_gpu_is_pointed_out(tmp_path, fake_driver):
    assert "changed" not in run_runner("sizes=2m", "output=run", cwd=tmp_path, **fake_driver)
    printed = run_runner(
        "sizes=2m", "repeats=2", "output=run", cwd=tmp_path, FAKE_NAME="Newer", **fake_driver
    )
    assert "GPU or driver has changed" in printed and "Newer" in printed


def test_a_job_whose_default_was_edited_runs_again(tmp_path):
    for default in (1, 22):
        source = TESTING_PLUGIN.read_text().replace("index: int = 0", f"index: int = {default}")
        (tmp_path / "edited.py").write_text(source)
        run_runner("workload=fated", "output=run", cwd=tmp_path, RUNNER_PLUGINS="edited.py")
        assert set(runner.load(tmp_path / "run")["workload.index"]) == {default}


@pytest.mark.parametrize(
    ("override", "message"),
    [("output=file/run", "Cannot write"), ("output=.", "no run to resume"), ("csv=file", "not the header")],
)
def test_files_that_are_not_ours_are_left_alone(tmp_path, override, message):
    for name in ("file", "results.parquet"):
        (tmp_path / name).write_text("precious")
    assert message in run_runner("device=host", override, cwd=tmp_path, status=2)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"] * 2


def test_a_dry_run_lists_the_jobs_and_writes_nothing(tmp_path):
    printed = run_runner("device=host", "-m", "threads=1,4", "dry_run=true", cwd=tmp_path)
    assert "threads=4" in printed and "2 job(s)" in printed
    assert list(tmp_path.iterdir()) == []


def test_a_csv_named_only_on_resuming_gets_every_job_once(tmp_path):
    common = ["device=host", "sizes=1m", "iters=2", "output=run"]
    run_runner(*common, cwd=tmp_path)
    run_runner(*common, "repeats=2", "csv=a.csv", cwd=tmp_path)
    assert "not appended" in run_runner(*common, "repeats=2", "csv=a.csv", cwd=tmp_path)
    assert set(pd.read_csv(tmp_path / "a.csv").api.value_counts()) == {2}

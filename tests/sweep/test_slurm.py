"""Against the real single-node Slurm that .ci/slurm starts."""

import re
import signal
import subprocess
import time

import pandas as pd
import pytest

import runner
from runner.results.status import read_statuses
from support.cli import TESTING_PLUGIN, run_runner, start_runner, wait_until

pytestmark = pytest.mark.slurm
PLUGIN = {"RUNNER_PLUGINS": TESTING_PLUGIN}


def slurm(*words):
    return subprocess.check_output(words, text=True)


def array_of(printed):
    return re.search(r"Submitted Slurm job (\d+)", printed)[1]


def state_of(task):
    return slurm("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={task}").strip()


def restart_at_once(task):
    """Slurm would hold a requeued task for two minutes."""
    wait_until(lambda: state_of(task) == "PENDING")
    time.sleep(1.5)  # a start in the second in which its old credential was revoked fails the task
    slurm("scontrol", "update", f"jobid={task}", "StartTime=now")


def hanging_task(folder, *options):
    """Start a sweep whose last task hangs until the file `cured` exists."""
    sweep = start_runner(
        "workload=fated",
        "workload.cure=cured",
        *options,
        "cluster=slurm_cpu",
        "output=run",
        cwd=folder,
        **PLUGIN,
    )
    array = array_of(next(line for line in sweep.stdout if "Submitted" in line))
    wait_until(lambda: list(folder.glob("child-*")))
    return sweep, array


def test_a_sweep_with_a_failing_job_and_a_requeued_one(tmp_path):
    sweep, array = hanging_task(tmp_path, "workload.fate=fine,segfault,hang", "-m", "jobs=3")
    wait_until(lambda: len(read_statuses(tmp_path / "run")) == 2)
    (tmp_path / "cured").touch()
    slurm("scontrol", "requeue", f"{array}_2")
    restart_at_once(f"{array}_2")
    printed = sweep.communicate(timeout=120)[0]
    assert sweep.returncode == 1 and "1 job(s) failed" in printed and "SIGSEGV" in printed
    assert [state_of(f"{array}_{task}") for task in range(3)] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert "Restarts=1" in slurm("scontrol", "show", "job", f"{array}_2")
    rows = pd.read_parquet(tmp_path / "run/results.parquet")
    assert rows["workload.fate"].value_counts().to_dict() == {"fine": 4, "hang": 4}


def test_a_task_warned_of_preemption_requeues_itself(tmp_path):
    sweep, job = hanging_task(tmp_path, "workload.fate=hang")
    (tmp_path / "cured").touch()
    slurm("scancel", "--signal=USR2", job)
    restart_at_once(job)
    sweep.communicate(timeout=120)
    assert sweep.returncode == 0 and len(runner.load(tmp_path / "run")) == 4


def test_ctrl_c_cancels_the_tasks(tmp_path):
    sweep, job = hanging_task(tmp_path, "workload.fate=hang")
    sweep.send_signal(signal.SIGINT)
    assert "Resume with" in sweep.communicate(timeout=60)[0]
    wait_until(lambda: state_of(job) == "CANCELLED")
    assert read_statuses(tmp_path / "run") == []


def test_submitting_without_waiting_still_ends_in_one_table(tmp_path):
    sweep = ["sizes=1m,2m", "-m", "cluster=slurm_cpu", "wait=false", "output=my run"]
    array = array_of(run_runner(*sweep, cwd=tmp_path))
    wait_until(lambda: state_of(array).split() == ["COMPLETED"] * 2)
    assert set(pd.read_parquet(tmp_path / "my run/results.parquet").size_bytes) == {1 << 20, 2 << 20}


def test_the_gpu_preset_asks_for_a_gpu_and_never_falls_back_to_the_host(tmp_path):
    printed = run_runner("cluster=slurm_gpu", "output=run", cwd=tmp_path, status=1)
    assert "no GPU" in printed and runner.load(tmp_path / "run").empty
    assert re.search(r"gres[:/]gpu:1", slurm("scontrol", "show", "job", array_of(printed)))
    assert state_of(array_of(printed)) == "FAILED"


def test_a_refused_submission_is_explained(tmp_path):
    printed = run_runner("cluster=slurm_cpu", "hydra.launcher.partition=nowhere", cwd=tmp_path, status=2)
    assert "nvalid partition" in printed


def test_a_percent_sign_in_the_output_is_not_expanded(tmp_path):
    run_runner("sizes=1m", "iters=2", "cluster=slurm_cpu", "output=run_%j", cwd=tmp_path)
    assert len(runner.load(tmp_path / "run_%j")) == 9


def test_a_packed_sweep_of_several_arrays_on_nodes_with_their_own_variables(tmp_path):
    sweep = ["workload=fated", "workload.index=range(7)", "-m", "cluster=slurm_cpu", "output=run", "jobs=4"]
    sweep += ["jobs_per_task=2", "hydra.launcher.setup=['export CUDA_MODULE_LOADING=EAGER']"]
    printed = run_runner(*sweep, cwd=tmp_path, SQUEUE_STATES="SUSPENDED", SQUEUE_USERS="nobody", **PLUGIN)
    assert re.findall(r"with (\d) task", printed) == ["2", "2"]  # .ci/slurm allows three in an array
    rows = runner.load(tmp_path / "run")
    assert rows[rows.metric == "pid"].p50.nunique() == 7 and not rows[rows.metric == "earlier_jobs"].p50.any()
    assert {status.code["CUDA_MODULE_LOADING"] for status in read_statuses(tmp_path / "run")} == {"EAGER"}
    resumed = run_runner(*sweep, "redo_stale=true", cwd=tmp_path, **PLUGIN)
    assert "7 of 7 jobs are already done" in resumed and "stale" not in (printed + resumed).lower()
    changed = run_runner(*sweep, "dry_run=true", cwd=tmp_path, CUDA_LAUNCH_BLOCKING=1, **PLUGIN)
    assert changed.count("stale") == 7

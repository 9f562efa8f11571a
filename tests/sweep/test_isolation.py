import os
import resource
import signal
import subprocess

import pytest

import runner
from runner.results.status import read_statuses
from support.cli import TESTING_PLUGIN, command, environment, is_running, run_runner, start_runner, wait_until

PLUGIN = {"RUNNER_PLUGINS": TESTING_PLUGIN}
DEATHS = {
    "raises": "ZeroDivisionError",
    "segfault": "SIGSEGV",
    "exit": "sys.exit(0)",
    "hard_exit": "exited with status 0",
    "oom": "out of memory",
    "hang": "timeout of 3 s",
}
LAUNCHERS = {
    "local": [],
    "side_by_side": ["jobs=4"],
    "joblib": ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
}


def children_left(folder):
    return [pid for file in folder.glob("child-*") if is_running(pid := int(file.read_text()))]


@pytest.mark.parametrize("launcher", LAUNCHERS.values(), ids=LAUNCHERS)
def test_each_kind_of_death_fails_its_job_alone(tmp_path, launcher):
    fates = ",".join(["fine", *DEATHS, "daemon"])
    sweep = ["workload=fated", f"workload.fate={fates}", "timeout=3", "-m", "output=run", *launcher]
    printed = run_runner(*sweep, cwd=tmp_path, status=1, **PLUGIN)
    summary = printed.split("6 job(s) failed")[1]
    assert "leaked" not in printed
    for status in read_statuses(tmp_path / "run"):
        cause = DEATHS.get(status.config["workload.fate"])
        assert status.state == ("failed" if cause else "done")
        if cause:
            assert printed.count(cause) >= 2 and cause in summary
            assert cause in (tmp_path / "run/jobs" / status.job_id / "job.log").read_text()
    rows = runner.load(tmp_path / "run")
    assert set(rows["workload.fate"]) == {"fine", "daemon"}
    assert set(rows[rows.metric == "earlier_jobs"]["mean"]) == {0}
    assert len(list(tmp_path.glob("child-*"))) == 2 and not children_left(tmp_path)


def test_fail_fast_stops_at_the_first_failure(tmp_path):
    sweep = ["workload=fated", "workload.fate=fine,raises,partly", "fail_fast=true", "-m", "output=run"]
    assert "1 of 3 jobs not run" in run_runner(*sweep, cwd=tmp_path, status=1, **PLUGIN)
    assert len(read_statuses(tmp_path / "run")) == 2


def test_a_launcher_is_honoured_without_the_multirun_flag(tmp_path):
    printed = run_runner(
        "workload=fated", "cluster=slurm_cpu", cwd=tmp_path, status=2, PATH="/nonexistent", **PLUGIN
    )
    assert "sbatch" in printed


@pytest.mark.parametrize(
    ("send", "number", "launcher"),
    [
        (os.killpg, signal.SIGINT, "local"),
        (os.kill, signal.SIGTERM, "local"),
        (os.kill, signal.SIGKILL, "local"),
        (os.killpg, signal.SIGINT, "joblib"),
        (os.kill, signal.SIGKILL, "joblib"),
    ],
)
def test_an_interrupted_sweep_keeps_what_finished_and_leaves_no_process(tmp_path, send, number, launcher):
    options = [option.replace("n_jobs=2", "n_jobs=1") for option in LAUNCHERS[launcher]]
    sweep = start_runner(
        "workload=fated", "workload.fate=fine,hang", "-m", "output=run", *options, cwd=tmp_path, **PLUGIN
    )
    wait_until(lambda: any(file.read_text() for file in tmp_path.glob("child-*")))
    send(sweep.pid, number)
    printed = sweep.communicate(timeout=60)[0]  # returns once every process has closed the pipe
    assert not children_left(tmp_path)
    assert sweep.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in printed and f"output={tmp_path / 'run'}" in printed
    assert [status.state for status in read_statuses(tmp_path / "run")] == ["done"]
    assert set(runner.load(tmp_path / "run")["workload.fate"]) == {"fine"}


def test_a_write_that_fails_leaves_no_partial_file(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    sweep = command("workload=fated", "workload.fate=big,fine", "-m", "output=run")
    done = subprocess.run(
        sweep, cwd=tmp_path, env=environment(**PLUGIN), preexec_fn=limit_file_size, capture_output=True
    )
    assert done.returncode == 1 and b"File too large" in done.stdout
    assert len(list(tmp_path.glob("run/jobs/*/samples.parquet"))) == 1
    assert set(runner.load(tmp_path / "run")["workload.fate"]) == {"fine"}


def test_a_full_disk_loses_nothing_and_the_sweep_resumes(tmp_path):
    if subprocess.run(
        ["sh", "-c", "unshare -rm mount -t tmpfs none ."], cwd=tmp_path, capture_output=True
    ).returncode:
        pytest.skip("needs a mount namespace for a small file system")
    script = """mkdir disk; mount -t tmpfs -o size=200k none disk
        "$@"; echo "first status $?"; cp -r disk/run when_full
        mount -o remount,size=10m disk; "$@" && cp -r disk/run resumed"""
    sweep = command("workload=fated", "workload.index=range(12)", "-m", "output=disk/run")
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *sweep],
        cwd=tmp_path,
        env=environment(**PLUGIN),
        capture_output=True,
        text=True,
    )
    assert (
        "first status 1" in done.stdout and "No space left" in done.stdout and "Traceback" not in done.stderr
    )
    finished = [status for status in read_statuses(tmp_path / "when_full") if status.state == "done"]
    assert 0 < len(finished) == runner.load(tmp_path / "when_full").job_id.nunique() < 12
    assert len(runner.load(tmp_path / "resumed")) == 12 * 4

import errno
import fcntl
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from runner.files import locked
from runner.results import classic_csv
from runner.sweep.leases import without_locks
from support.cli import ROOT, TESTING_PLUGIN, environment, run_runner


def sweep(folder, jobs, *options, status=0, **site):
    overrides = ["workload=fated", f"workload.index=range({jobs})", "-m", "output=run", *options]
    done = subprocess.run(
        [sys.executable, "-P", ROOT / "tests/support/toy_slurm.py", json.dumps(site), *overrides],
        cwd=folder,
        env=environment(RUNNER_PLUGINS=TESTING_PLUGIN, TMPDIR=folder),
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def finished(folder):
    return sorted(set(pd.read_parquet(folder / "run/results.parquet")["workload.index"]))


@pytest.mark.parametrize("late", [["outcome", "jobs"], ["jobs", "outcome"]])
def test_a_sweep_finishes_under_a_submit_limit_and_with_late_files(tmp_path, late):
    printed = sweep(tmp_path, 7, queue_limit=3, others=3, late=late)
    assert printed.count("(QOSMaxSubmitJobPerUserLimit)") == 1 and "cancelled" not in printed
    assert finished(tmp_path) == list(range(7))


def test_a_refused_array_leaves_the_earlier_ones_alone(tmp_path):
    printed = sweep(tmp_path, 4, queue_limit=2, arrays=1, status=1)
    assert "2 job(s) failed" in printed and "Invalid account" in printed and "cancelled" not in printed
    assert finished(tmp_path) == [0, 1]


def test_a_limit_of_nothing_is_not_waited_for(tmp_path):
    assert "Slurm refused the submission" in sweep(tmp_path, 2, queue_limit=0, status=2)


def test_a_task_that_leaves_nothing_is_called_lost_in_the_end(tmp_path):
    assert "task 1_0 ended with no result. See its log" in sweep(tmp_path, 2, lost=True, status=1)


def test_a_fault_of_the_runner_on_a_node_is_status_70(tmp_path):
    sweep(tmp_path, 2, fault=True, status=70)
    (log,) = tmp_path.glob("runner-fault-*")
    assert "ZeroDivisionError" in log.read_text()


def test_packing_needs_a_cluster(tmp_path):
    assert "Add cluster=" in run_runner("jobs_per_task=2", cwd=tmp_path, status=2)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_is_written_and_warned_of(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    assert not list(without_locks(tmp_path, tmp_path / "a.csv"))
    monkeypatch.setattr(fcntl, "flock", refuse)
    output, csv, cache = without_locks(tmp_path, tmp_path / "a.csv")
    assert "with this output" in output and "CSV" in csv and "RUNNER_CACHE" in cache
    with locked(tmp_path / "lock"):
        classic_csv.append(tmp_path / "a.csv", [["0", "4096", "cuMemMap", "1", "1", "1"]])
    assert len(pd.read_csv(tmp_path / "a.csv")) == 1

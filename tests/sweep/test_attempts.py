"""What is stored never gets worse, and never mixes two inputs or two versions of the code."""

import os
import random
import shutil
import signal
import time
from pathlib import Path

import pandas as pd
import pytest

import runner
from runner.results import classic_csv
from runner.results.compare import compare
from runner.results.report import Report
from runner.results.run import open_run
from runner.results.status import read_statuses
from support.cli import ROOT, run_runner, start_runner

SOURCE = (ROOT / "tests/support/plugins/fickle.py").read_text()
COMMAND = ("workload=fickle", "workload.data=data", "output=run", "-m")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNNER_PLUGINS", "plugin.py")
    edit_plugin(1)
    Path("data").write_text("1")


def edit_plugin(version):
    Path("plugin.py").write_text(SOURCE.replace("VERSION = 1", f"VERSION = {version}"))


def sweep(*more, status=0, **variables):
    return run_runner(*COMMAND, *more, cwd=".", status=status, **variables)


def test_a_worse_attempt_never_replaces_a_better_one_and_the_csv_gets_each_row_once():
    for broken, parts in [("1 2", {1}), ("all", {1}), ("0", {1}), ("2", {1, 2}), ("", {1, 2, 3})]:
        Path("broken").write_text(broken)
        printed = sweep("csv=a.csv", status=int(bool(broken)))
        assert set(runner.load("run").size_bytes) == parts
        assert sorted(pd.read_csv("a.csv").size_bytes) == sorted(parts)
        if broken == "all":
            assert "earlier attempt are kept" in printed
            assert "broken as a whole" in Path(printed.split("log: ")[1].split()[0]).read_text()


def test_an_attempt_that_a_killed_keeper_moved_aside_is_restored():
    sweep()
    (job,) = Path("run/jobs").iterdir()
    job.rename(f"run/.running/{job.name}.old")
    Path("broken").write_text("all")
    sweep()
    assert len(runner.load("run")) == 9


@pytest.mark.parametrize("cut_short_at", ["runner.results.classic_csv._write", "pathlib.Path.unlink"])
def test_lines_owed_to_the_csv_arrive_once_wherever_appending_is_cut_short(monkeypatch, cut_short_at):
    csv, job, unlink = Path("a.csv"), Path(), Path.unlink

    def die(target, *_, **options):
        if not options:
            raise KeyboardInterrupt
        unlink(target, **options)

    classic_csv.owe(csv, [["host", "1", "call", "1", "1", "1"]], job)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cut_short_at, die)
        classic_csv.append_owed(csv, job)
    for _ in range(2):
        classic_csv.append_owed(csv, job)
    assert len(pd.read_csv(csv)) == 1


@pytest.mark.parametrize(("rewrite", "in_folder"), [("2", False), ("2", True), ("2 1", False)])
def test_a_job_whose_input_changes_fails_and_has_no_rows(rewrite, in_folder):
    if in_folder:
        Path("data").unlink()
        Path("data").mkdir()
        Path("data/number").write_text("1")
    Path("rewrite").write_text(rewrite)
    printed = sweep("repeats=2", status=1)
    assert "changed after the sweep had started" in printed and "2 job(s) failed" in printed
    assert runner.load("run").empty


@pytest.mark.parametrize(
    ("kind", "status"),
    [("Path", 1), ("runner.WritablePath", 0), ("(runner.WritablePath if orders('result')[1:] else Path)", 1)],
    ids=["read", "written", "found to be only read"],
)
def test_only_an_input_that_is_declared_writable_may_be_written(kind, status):
    declared = SOURCE.replace("uses=[]", f"uses=[], inputs=lambda options: [{kind}('result')]")
    Path("plugin.py").write_text(declared + "    Path('result').write_text(job.id)\n")
    Path("result").write_text("from an earlier run")
    assert ("result changed after" in sweep("repeats=2", status=status)) == bool(status)


def test_the_results_and_the_csv_may_lie_in_an_input_folder():
    Path("data").unlink()
    Path("data").mkdir()
    Path("data/number").write_text("1")
    sweep("repeats=2", "output=data/run", "csv=data/a.csv")
    assert len(pd.read_csv("data/a.csv")) == 6


def test_inputs_of_one_name_are_told_apart_and_tables_keep_the_order_of_the_sweep():
    for number, name in enumerate(["bfs", "sort"]):
        Path("apps", name).mkdir(parents=True)
        Path("apps", name, "data").write_text(str(number))
    command = "workload=fickle", "output=run", "-m"
    run_runner(*command, "workload.data=apps/sort/data", cwd=".")
    printed = run_runner(*command, "workload.data=apps/bfs/data,apps/sort/data", cwd=".")
    assert printed.index("data=bfs/data@") < printed.index("data=sort/data@")
    (part,) = Report([open_run(Path("run"))]).parts
    assert sorted(part.axes["workload.data"].labels) == ["bfs/data", "sort/data"]


def test_old_and_new_code_are_never_pooled_and_stale_jobs_can_be_redone():
    sweep("repeats=3")
    shutil.copytree("run", "before")
    edit_plugin(1000)
    printed = sweep("repeats=6")
    assert "the plugin changed after 3 jobs" in printed and "redo_stale=true" in printed
    assert "stale code" in printed and "500.5" not in printed

    run = open_run(Path("run"))
    summary = Report([run]).summary.query("metric == 'version' and size_bytes == 1")
    assert summary[["p50", "repeats"]].values.tolist() == [[1, 3], [1000, 3]]
    assert "500.5" not in run_runner("report", "run", cwd=".") and "not pooled" in run.doubts()[0]
    comparison = compare(open_run(Path("before")), run)
    table = comparison.table.query("metric == 'version'")
    assert set(zip(table.new, table.new_repeats, table.verdict, strict=True)) == {(1000, 3, "slower")}
    assert "3 jobs that ran older code" in comparison.warnings[0]

    Path("broken").write_text("all")
    assert "3 job(s) failed" in sweep("repeats=6", "redo_stale=true", status=1)
    assert len(runner.load("run")) == 6 * 9
    Path("broken").unlink()
    assert "3 of 6 jobs are already done" in sweep("repeats=6", "redo_stale=true")
    assert set(runner.load("run").query("metric == 'version'").p50) == {1000}


def test_a_report_names_the_jobs_that_an_edit_left_behind_and_does_not_wait_for_them():
    sweep("workload.index=0")
    Path("rewrite").write_text("2")
    sweep("workload.index=1,2", "fail_fast=true", status=1)
    Path("rewrite").unlink()
    before = open_run(Path("run"))
    assert (len(before.failed), before.unfinished) == (1, 1)
    sweep("workload.index=0,1,2")
    edit_plugin(1000)
    sweep("workload.index=2,3")
    run = open_run(Path("run"))
    assert (run.failed, run.unfinished) == ([], 0)
    inputs, code = run.doubts()[:2]
    assert inputs.startswith("1 job read an input that has changed since: data@")
    assert code.startswith("3 jobs ran before the plugin changed") and "index=3" not in code


def test_variables_and_late_imports_count_as_code_and_the_choice_of_gpu_does_not():
    Path("plugin.py").write_text(SOURCE + "    import helper\n")
    Path("helper.py").write_text("")
    sweep(CUDA_MODULE_LOADING="LAZY")
    Path("unrelated.py").write_text("")
    assert "stale" not in sweep(CUDA_MODULE_LOADING="LAZY", CUDA_VISIBLE_DEVICES="1")
    Path("helper.py").write_text("FASTER = True")
    assert "CUDA_MODULE_LOADING and the plugin changed" in sweep(CUDA_MODULE_LOADING="EAGER")


def test_a_run_stored_by_the_first_release_resumes_without_running_anything():
    shutil.copytree(ROOT / "tests/results/run_v1", "old")
    before = read_statuses(Path("old"))
    command = "device=host", "sizes=1m", "iters=3", "threads=2", "output=old"
    assert "1 of 1 jobs are already done" in run_runner(*command, cwd=".")
    run_runner(*command, "repeats=2", cwd=".")
    assert before[0] in read_statuses(Path("old"))
    assert set(Report([open_run(Path("old"))]).summary.repeats) == {1}


def test_a_sweep_that_is_run_killed_edited_widened_and_resumed_at_random():
    chance, stored, version, content, width = random.Random(20), {}, 1, 1, 2

    def check():
        rows = runner.load("run")
        for job, parts in stored.items():
            assert parts <= set(rows.size_bytes[rows.job_id == job])
        stored.update({job: set(parts) for job, parts in rows.groupby("job_id").size_bytes})
        assert (rows[rows.metric == "content"].groupby("case").p50.nunique() == 1).all()
        assert (rows[rows.metric == "version"].groupby("code_digest").p50.nunique() == 1).all()
        summary = Report([open_run(Path("run"))]).summary.query("metric != 'call'")
        assert (summary.p50_min == summary.p50_max).all()
        assert pd.read_csv("a.csv").avg_us.is_unique

    def options():
        return f"workload.index=range({width})", "repeats=2", "jobs=2", "csv=a.csv"

    Path("broken").write_text("2")
    sweep(*options(), status=1)
    events = ["kill", "input", "plugin", "widen", "nothing"] * 2
    for event in chance.sample(events, len(events)):
        check()
        Path("broken").write_text(chance.choice(["", "", "0", "1 2", "2", "all"]))
        width += event in ("widen", "kill")
        process = start_runner(*COMMAND, *options(), f"redo_stale={chance.random() < 0.5}", cwd=".")
        assert any(line.startswith(("Running", "Results")) for line in process.stdout)
        time.sleep(chance.uniform(0, 0.15))
        if event == "kill":
            os.killpg(process.pid, chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        elif event == "input":
            Path("data").write_text(str(content := content + 1))
        elif event == "plugin":
            edit_plugin(version := version + 1)
        assert "Traceback" not in process.communicate()[0]
    Path("broken").unlink()
    sweep(*options(), "redo_stale=true")
    check()
    rows = runner.load("run")
    latest = rows[rows.job_id.isin(rows.job_id[(rows.metric == "content") & (rows.p50 == content)])]
    assert len(latest) == width * 2 * 9 and set(latest.p50[latest.metric == "version"]) == {version}
    assert set(latest.p50[latest.metric == "call"]) <= set(pd.read_csv("a.csv").avg_us)

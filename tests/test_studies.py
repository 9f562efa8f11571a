import pytest

import runner
from runner.results.compare.verdicts import MIN_REPEATS
from runner.results.report import Report
from runner.results.run import open_run
from runner.sweep.experiment import load_experiment
from support.cli import ROOT, run_runner

STUDIES = (
    "vmm-sizes",
    "vmm-threads",
    "vmm-chunks",
    "allocators",
    "graph-updates",
    "l2-size",
    "gpu-search",
    "gpu-design",
    "qualification",
)


def findings(run):
    galleries = Report([open_run(run)]).sections[0].galleries
    return {chart.title: chart.finding for gallery in galleries for chart in gallery.charts if chart.finding}


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_asks_a_question_and_can_be_compared(name):
    study = load_experiment(name)
    assert study.title.endswith("?") and f"`{name}` | {study.title}" in (ROOT / "docs/studies.md").read_text()
    assert study.values.get("workload") == "simulation" or int(study.values["repeats"]) >= MIN_REPEATS


def test_the_chunk_study_answers_its_question_on_the_host(tmp_path):
    run_runner("experiment=vmm-chunks", "device=host", "repeats=1", "iters=1", "output=run", cwd=tmp_path)
    assert (
        "at 2 MiB" in findings(tmp_path / "run")["build"]
        and "at 128 MiB" in findings(tmp_path / "run")["build"]
    )


def test_the_l2_study_spans_the_programs_working_set(tmp_path):
    run_runner(
        "experiment=l2-size", "arch.l2.size=2.5m,50m", "workload.kernels=0", "-m", "output=run", cwd=tmp_path
    )
    rows = runner.load(tmp_path / "run").query("metric == 'dram_read_bytes'").sort_values("arch.l2.size")
    small, large = rows["mean"]
    assert small > 2 * large


@pytest.mark.gpu
def test_the_qualification_suite_runs_and_one_repeat_proves_nothing(tmp_path):
    run_runner("experiment=qualification", "repeats=1", "output=run", cwd=tmp_path)
    assert set(runner.load(tmp_path / "run")["workload"]) == {"vmm", "graph", "allocator"}
    assert "too few repeats" in run_runner("compare", "run", "run", cwd=tmp_path, status=3)

"""Sweepers that choose the jobs, and the objective that guides them."""

import re
from pathlib import Path

import pytest
import yaml

import runner
from runner.cli.main import main
from runner.plugins import discovery
from runner.plugins.registry import WORKLOADS
from support.cli import ROOT, run_runner

BOWL = ROOT / "tests/support/plugins/bowl.py"
SEARCH = ["workload=bowl", "hydra/sweeper=optuna", "output=run"]
SWEEPER = """
from dataclasses import dataclass
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

ConfigStore.instance().store("climb", {"_target_": "hydra_plugins.climb.Climb"}, group="hydra/sweeper")

class Climb(Sweeper):
    def setup(self, *, hydra_context, task_function, config):
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments):
        x, best = 2, float("inf")
        while True:
            self.validate_batch_is_legal([[f"workload.x={x}"]])
            value = self.launcher.launch([[f"workload.x={x}"]], x)[0].return_value
            if best < value < float("inf"):
                return
            x, best = x + 1, min(best, value)
"""


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and returns its error."""
    discovery.all_workloads()
    before = dict(WORKLOADS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNNER_PLUGINS", str(BOWL))
    monkeypatch.setattr(discovery, "_problems", dict(discovery._problems))
    yield lambda *words: main([*words]) == 2 and capsys.readouterr().err
    WORKLOADS.clear()
    WORKLOADS.update(before)


def calls(folder):
    return [int(x) for x in (folder / "calls").read_text().split()]


def test_a_search_finds_the_best_survives_a_crash_and_resumes(tmp_path):
    words = [*SEARCH, "objective=rate", "workload.x=range(-1,8)", "workload.crash_at=4"]
    run_runner(*words, "hydra.sweeper.n_trials=4", cwd=tmp_path, status=1, RUNNER_PLUGINS=BOWL)
    first = calls(tmp_path)
    printed = run_runner(*words, "hydra.sweeper.n_trials=30", cwd=tmp_path, status=1, RUNNER_PLUGINS=BOWL)
    assert re.search(
        r"Best of \d jobs: workload=bowl workload.x=5\n  rate 100/s \(higher is better\)\n$", printed
    )
    assert "SIGSEGV" in printed and "x must not be negative" in printed and "Trial 30 of 30" in printed
    assert not re.search(r"\[\d+/\d+\]|done in", printed)
    later = calls(tmp_path)[len(first) :]
    assert len(set(later)) == len(later) and set(first) & set(later) == {4}
    assert set(runner.load(tmp_path / "run")["workload.x"]) == {*first, *later} - {4}
    results = yaml.safe_load((tmp_path / "run/optimization_results.yaml").read_text())
    assert (results["best_params"], results["best_value"]) == ({"workload.x": 5}, 100)


def test_any_sweeper_gets_isolated_jobs_and_a_value_to_minimise(tmp_path):
    (tmp_path / "hydra_plugins").mkdir()
    (tmp_path / "hydra_plugins/climb.py").write_text(SWEEPER)
    words = ["workload=bowl", "hydra/sweeper=climb", "objective=rate", "workload.crash_at=3"]
    printed = run_runner(*words, cwd=tmp_path, status=1, RUNNER_PLUGINS=BOWL)
    assert calls(tmp_path) == [2, 3, 4, 5, 6] and "Best of 4 jobs: workload=bowl workload.x=5" in printed


def test_a_grid_names_its_best_and_cases_add_up(tmp_path):
    words = [
        "workload=bowl",
        "workload.x=3,4,7",
        "workload.cases=2",
        "objective=max:plain",
        "repeats=2",
        "-m",
    ]
    printed = run_runner(*words, cwd=tmp_path, RUNNER_PLUGINS=BOWL)
    assert printed.endswith("=3\n  plain 10, summed over 2 cases (higher is better), tied with 1 other job\n")


def test_values_in_different_units_are_not_ranked(refused):
    assert "count and in us" in refused(
        "workload=bowl", "workload.unit=count,us", "objective=min:plain", "-m"
    )


def test_the_shipped_search_varies_a_simulated_gpu(tmp_path):
    words = ["experiment=gpu-search", "hydra.sweeper.n_trials=3", "workload.trace=vector_add", "output=run"]
    printed = run_runner(*words, cwd=tmp_path)
    rows = runner.load(tmp_path / "run").query("metric == 'cycles'")
    assert len(rows) == 3 and f"\n  {rows['p50'].min():,.0f} cycles (lower is better)" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("workload.x=1,2", "objective=cycles"),
        ("objective=cost", "nothing to search"),
        ("objective=cost workload.z=1,2", "Unknown key workload.z"),
        ("objective=cost workload.x=range(-9,-1)", "must not be negative"),
        ("objective=[cost,rate] workload.x=1,2", "one metric"),
        ("objective=cost workload.x=1,2 cluster=slurm_cpu wait=false", "wait=false"),
        ("objective=max:cost workload.x=1,2 hydra.sweeper.direction=minimize", "opposite directions"),
        ("objective=cost workload.x=1,2 hydra.sweeper.storage=sqlite:///s.db", "storage is not supported"),
        ("objective=cost experiment=vmm-threads", "not grids"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_it_starts(refused, words, message):
    assert message in refused(*SEARCH, *words.split())
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("objective=cots", "Did you mean cost"),
        ("objective=plain", "objective=min:plain"),
        ("objective=rate workload.cases=2", "do not add up"),
    ],
)
def test_an_objective_that_has_no_meaning_ends_the_search_at_once(refused, tmp_path, words, message):
    assert message in refused(*SEARCH, "workload.y=interval(0,1)", *words.split())
    assert len(calls(tmp_path)) == 2


@pytest.mark.slurm
def test_a_search_runs_on_slurm(tmp_path):
    words = [*SEARCH, "objective=cost", "workload.x=range(3,7)", "workload.crash_at=4", "cluster=slurm_cpu"]
    words += ["hydra.sweeper.n_trials=16", "hydra.sweeper.n_jobs=8", "jobs=4", "env.FOO=1"]
    printed = run_runner(*words, cwd=tmp_path, status=1, RUNNER_PLUGINS=BOWL)
    assert "Submitted Slurm job" in printed and "SIGSEGV" in printed and "workload.x=5\n  cost 1" in printed
    assert len(set(calls(tmp_path))) == len(calls(tmp_path))

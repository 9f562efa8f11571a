"""The stored traces, simulated again, must be as close to the hardware as baseline.csv says."""

import csv
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from runner.paths import EXPERIMENTS
from support.cli import ROOT, environment

STUDY = EXPERIMENTS / "validation"
STORED = sorted(
    str(path.parent.relative_to(STUDY / "traces")) for path in STUDY.glob("traces/*/*/commands.json")
)


def script(name, *arguments, status=0):
    done = subprocess.run(
        [sys.executable, STUDY / name, *arguments], capture_output=True, text=True, env=environment()
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def errors(path):
    """For each kernel, its absolute error in cycles (%), hit rates (points) and DRAM traffic (%)."""
    pairs = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        pair = np.array([row["measured"] or 0, row["simulated"] or 0], float)
        pairs.setdefault(row["kernel"], {})[row["metric"]] = pair
    found = {}
    for name, pair in pairs.items():
        dram = pair["dram_read_bytes"] + pair["dram_write_bytes"]
        found[name] = {
            "cycles": 100 * np.ptp(pair["cycles"]) / pair["cycles"][0],
            "l1": 100 * np.ptp(pair["l1_hit_rate"]),
            "l2": 100 * np.ptp(pair["l2_hit_rate"]),
            "dram": 100 * np.ptp(dram) / max(dram[0], 1 << 20),
        }
    return found


def simulated_errors(folder, *arguments):
    script("compare.py", *arguments, "--csv", folder / "figures.csv")
    return errors(folder / "figures.csv")


BASELINE = errors(STUDY / "baseline.csv")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return simulated_errors(tmp_path_factory.mktemp("accuracy"))


@pytest.mark.parametrize("metric", ["cycles", "l1", "l2", "dram"])
def test_the_error_has_not_grown(simulated, metric):
    assert {name.split()[0] for name in simulated} == set(STORED) != set()
    growth = {name: found[metric] - BASELINE[name][metric] for name, found in simulated.items()}
    assert fmean(growth.values()) <= 0.5
    assert {name: points for name, points in growth.items() if points > 5} == {}


def test_a_wrong_model_shows_in_the_figures(tmp_path):
    wrong = simulated_errors(tmp_path, "linked_lists", "--set", "l2.latency=400")
    assert wrong["tuning/linked_lists"]["cycles"] > BASELINE["tuning/linked_lists"]["cycles"] + 5


def test_the_manual_gives_the_baselines_errors():
    cycles = [found["cycles"] for found in BASELINE.values()]
    row = f"| tuning | {len(cycles)} | {fmean(cycles):.1f}% | {max(cycles):.1f}% |"
    assert row in " ".join((ROOT / "docs/validation.md").read_text().split())


def test_every_case_has_its_counters(monkeypatch):
    monkeypatch.syspath_prepend(STUDY)
    import cases

    counted = {"/".join(path.parts[-3:-1]) for path in STUDY.glob("counters*/*/*/*.json")}
    assert sorted(counted) == sorted(cases.CASES)


def test_the_stored_traces_stay_small():
    assert sum(path.stat().st_size for path in (STUDY / "traces").rglob("*")) < 20e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["record.py", "tuning/scam"], "Did you mean tuning/scan"),
        (["compare.py", "--traces", Path("nowhere")], "nowhere has none of those cases"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    assert message in script(*arguments, status=2)

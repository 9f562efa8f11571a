"""The stored traces, simulated again, must be as close to the hardware as docs/validation.md says."""

import re
import subprocess
import sys
from pathlib import Path
from statistics import fmean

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


def errors(table):
    """For each kernel, its absolute error in cycles (%), hit rates (points) and DRAM traffic (%)."""
    found = {}
    for name, cells in re.findall(r"^\| (\w+/[\w ]+?) +\|(.*)\|$", table, re.MULTILINE):
        cycles, *pairs = cells.split("|")[3:]
        l1, l2, read, written = (
            [float(side.replace("-", "0")) for side in pair.split("/")] for pair in pairs
        )
        measured, simulated = read[0] + written[0], read[1] + written[1]
        found[name] = {
            "cycles": abs(float(cycles.strip(" %"))),
            "l1": abs(l1[1] - l1[0]),
            "l2": abs(l2[1] - l2[0]),
            "dram": 100 * abs(simulated - measured) / max(measured, 1),
        }
    return found


DOCUMENTED = errors((ROOT / "docs" / "validation.md").read_text())


@pytest.fixture(scope="module")
def simulated():
    return errors(script("compare.py"))


@pytest.mark.parametrize("metric", ["cycles", "l1", "l2", "dram"])
def test_the_error_has_not_grown(simulated, metric):
    assert {name.split()[0] for name in simulated} == set(STORED) != set()
    growth = {name: found[metric] - DOCUMENTED[name][metric] for name, found in simulated.items()}
    assert fmean(growth.values()) <= 0.5
    assert {name: points for name, points in growth.items() if points > 5} == {}


def test_a_wrong_model_shows_in_the_table():
    wrong = errors(script("compare.py", "linked_lists", "--set", "l2.latency=400"))
    assert wrong["tuning/linked_lists"]["cycles"] > DOCUMENTED["tuning/linked_lists"]["cycles"] + 5


def test_every_case_has_its_counters_and_its_row(monkeypatch):
    monkeypatch.syspath_prepend(STUDY)
    import cases

    counted = {str(path.parent.relative_to(cases.COUNTERS)) for path in cases.COUNTERS.rglob("*.json")}
    assert counted == set(cases.CASES)
    assert {name.split()[0] for name in DOCUMENTED} == {
        case for case in counted if not case.startswith("probes/")
    }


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

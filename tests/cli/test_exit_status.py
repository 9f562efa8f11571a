from pathlib import Path

import pytest

from support.cli import run_runner

PLUGIN = """
import os, signal, runner, runner.sweep.attempts
from contextlib import suppress

def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

def disguised():
    try:
        ctrl_c()
    except KeyboardInterrupt:
        raise runner.InputError("as OmegaConf does") from None

def swallowed():
    with suppress(KeyboardInterrupt):
        ctrl_c()

def in_the_keeper():
    runner.sweep.attempts.store = lambda *_: 1 / 0

runner.register("mine", uses=[], ignores=lambda _: {} or ())(lambda options, job: None)
"""


def run(folder, while_planning, status, *more, on_import=""):
    (folder / "plugin.py").write_text(PLUGIN.format(while_planning) + on_import)
    variables = {"RUNNER_PLUGINS": "plugin.py", "TMPDIR": folder}
    return run_runner("workload=mine", "output=run", *more, cwd=folder, status=status, **variables)


@pytest.mark.parametrize("fault", ["1 / 0", "in_the_keeper()"])
def test_a_fault_gives_70_and_names_the_file_with_its_traceback(tmp_path, fault):
    printed = run(tmp_path, fault, 70)
    assert "ZeroDivisionError" in printed and "Traceback" not in printed
    assert "plugin.py" in Path(printed.split("The traceback is in ")[1].strip()).read_text()


def test_a_fault_under_a_launcher_gives_70_too(tmp_path):
    printed = run(tmp_path, "None", 70, "hydra/launcher=joblib", on_import="in_the_keeper()")
    assert "ZeroDivisionError" in printed


@pytest.mark.parametrize("interrupt", ["disguised()", "swallowed()"])
def test_ctrl_c_during_planning_gives_130_and_runs_nothing(tmp_path, interrupt):
    assert run(tmp_path, interrupt, 130) == ""
    assert not (tmp_path / "run").exists()

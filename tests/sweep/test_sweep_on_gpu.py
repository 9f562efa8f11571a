import pandas as pd
import pytest

import runner
from runner.results.status import read_statuses
from support.cli import ROOT, TESTING_PLUGIN, run_runner, start_runner, take_turns

pytestmark = pytest.mark.gpu


def test_two_commands_take_turns_on_the_gpu(tmp_path):
    # jobs=2 shares the host, so only the GPU's own lease keeps these apart.
    sweep = ["workload=on_device", "workload.sleep=0.3", "repeats=2", "jobs=2", "device=any"]
    commands = [
        start_runner(*sweep, f"output={name}", cwd=tmp_path, RUNNER_PLUGINS=TESTING_PLUGIN) for name in "ab"
    ]
    assert [(command.communicate(), command.returncode)[1] for command in commands] == [0, 0]
    rows = pd.concat([runner.load(tmp_path / name) for name in "ab"])
    assert all(take_turns(on_one) for _, on_one in rows.groupby("device"))
    assert (rows.metric == "interval").sum() == 4


def test_a_poisoned_context_does_not_reach_the_next_job(tmp_path):
    sweep = ["workload=poison", "workload.poison=true,false", "-m", "output=run"]
    printed = run_runner(*sweep, cwd=tmp_path, status=1, RUNNER_PLUGINS=TESTING_PLUGIN)
    assert "CUDA_ERROR_LAUNCH_FAILED" in printed
    assert list(runner.load(tmp_path / "run")["workload.poison"]) == [False]


def test_the_example_plugin_beside_one_that_starts_cuda_on_import(tmp_path):
    (tmp_path / "eager.py").write_text("from cuda.bindings import driver\ndriver.cuInit(0)\n")
    plugins = f"eager.py:{ROOT / 'experiments/mem_info_plugin.py'}"
    run_runner("workload=mem_info", "sizes=1m", "output=run", cwd=tmp_path, RUNNER_PLUGINS=plugins)
    rows = runner.load(tmp_path / "run")
    assert list(rows.metric) == ["cuMemAlloc", "cuMemGetInfo", "cuMemFree"]
    assert set(rows.timer) == {"native"}
    (status,) = read_statuses(tmp_path / "run")
    assert status.environment["gpu_uuid"].startswith("GPU-")
    assert status.environment["sm_clock_mhz"] > 0
    assert isinstance(status.environment["gpu_processes"], list)


def test_a_hidden_gpu_is_an_error_not_the_host(tmp_path):
    assert "CUDA_VISIBLE_DEVICES" in run_runner(
        "workload=vmm", cwd=tmp_path, status=2, CUDA_VISIBLE_DEVICES=""
    )

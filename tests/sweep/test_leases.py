import pandas as pd

import runner
from support.cli import TESTING_PLUGIN, run_runner, start_runner, take_turns

PLUGIN = {"RUNNER_PLUGINS": TESTING_PLUGIN}


def run_two_commands(folder, *sweep, **variables):
    commands = [start_runner(*sweep, f"output={name}", cwd=folder, **PLUGIN, **variables) for name in "ab"]
    assert [(command.communicate(), command.returncode)[1] for command in commands] == [0, 0]
    return pd.concat([runner.load(folder / name) for name in "ab"])


def test_latency_jobs_of_two_commands_have_the_host_to_themselves(tmp_path):
    rows = run_two_commands(tmp_path, "workload=fated", "workload.sleep=0.3", "repeats=4")
    assert take_turns(rows) and not rows.had_company.any()


def test_side_by_side_jobs_record_their_company(tmp_path):
    run_runner("workload=fated", "workload.sleep=2,0.5", "jobs=2", "-m", "output=run", cwd=tmp_path, **PLUGIN)
    rows = runner.load(tmp_path / "run")
    assert not take_turns(rows) and rows.had_company.all()


def test_any_spreads_jobs_over_the_gpus_one_each(tmp_path, fake_driver):
    sweep = ["workload=on_device", "workload.sleep=0.4", "repeats=4", "jobs=3", "device=any"]
    rows = run_two_commands(tmp_path, *sweep, FAKE_GPUS=2, **fake_driver)
    assert set(rows.device) == {"cuda:0", "cuda:1"}
    assert all(take_turns(on_one) for _, on_one in rows.groupby("device"))
    assert not take_turns(rows)

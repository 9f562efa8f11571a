import subprocess
import sys

import pytest
import yaml

import runner
from runner.device.inventory import driver_installed
from runner.sweep.plan import make_plan
from support.cli import ROOT, environment

BOWL = ROOT / "tests/support/plugins/bowl.py"
AFTER_CUDA = """
import ctypes, runner
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
rows = runner.run("workload=vmm", "sizes=2m,4m", "iters=3", output="run", quiet=True)
assert set(rows["size_bytes"]) == {2 << 20, 4 << 20} and "host" not in set(rows["device"]), rows
"""
LOADING = """
import runner
from runner.device import call, cu

@runner.register("loading", uses=["device"], needs_gpu=True)
def loading(options, job):
    job.record("ran", 1, unit="count", mode=call(cu.cuModuleGetLoadingMode).name)
"""


def test_runs_are_made_loaded_and_compared_from_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    base = runner.run("workload=bowl", "workload.x=4,5", plugins=BOWL, output=tmp_path / "a,${b}")
    assert base.query("metric == 'cost'")["p50"].tolist() == [2, 1] and "Results:" in capsys.readouterr().out
    assert base.attrs["output"] == str(tmp_path / "a,${b}")
    with pytest.warns(UserWarning, match="Some jobs failed"):
        new = runner.run("workload=bowl", "workload.x=5,6", "workload.crash_at=6", plugins=[BOWL], quiet=True)
    assert set(new["workload.x"]) == {5} and not capsys.readouterr().out

    folders = base.attrs["output"], new.attrs["output"]
    assert runner.load(folders).groupby("run", sort=False).size().tolist() == [6, 3]
    assert len(runner.load(*folders, samples=True)) == 9 and "iteration" in runner.load(folders[0], True)
    with pytest.warns(UserWarning):
        verdicts = runner.compare(*folders, metrics="cost", ignore=["workload.crash_at"])
    assert verdicts[["metric", "ratio"]].to_numpy().tolist() == [["cost", 1]] and "verdict" in verdicts
    assert verdicts.attrs["status"] == 3
    with pytest.warns(UserWarning):
        assert runner.compare(folders[0], by="workload.x", metrics="cost")["ratio"].tolist() == [0.5]
    with pytest.raises(runner.InputError, match="paths of two runs"):
        runner.compare(base, new)


def test_a_keyword_is_one_value_whatever_its_text(capsys):
    words = ["true", "a,b", "c d", "${e}", "[f]", "1.10"]
    runner.run("workload=probe", "--cfg", "job", plugins=BOWL, workload={"words": words}, env={"A": "x,y"})
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["workload.words"], config["env.A"]) == (words, "x,y")


def test_bad_input_raises_with_the_commands_message(tmp_path):
    with pytest.raises(runner.InputError, match=r"^Unknown key thread for vmm\. Did you mean threads\?$"):
        runner.run(thread=2, output=tmp_path / "run", quiet=True)


def test_a_dry_run_checks_a_gpu_sweep_where_there_is_no_gpu():
    if driver_installed():
        pytest.skip("needs a machine with no NVIDIA driver")
    for line in (["workload=graph"], ["device=0,1"]):
        plan = make_plan([*line, "dry_run=true"])
        assert [job.id for job in plan.jobs] == [
            job.id for job in make_plan([*line, "cluster=slurm_gpu"]).jobs
        ]
        assert "no GPU here" in plan.notices[0]
    with pytest.raises(runner.InputError, match=r"workload\.nodes"):
        make_plan(["workload=graph", "workload.nodes=0", "dry_run=true"])


@pytest.mark.gpu
def test_a_sweep_runs_from_a_process_that_has_started_cuda(tmp_path):
    subprocess.run([sys.executable, "-c", AFTER_CUDA], cwd=tmp_path, env=environment(), check=True)


@pytest.mark.gpu
def test_the_driver_sees_each_jobs_own_variable(tmp_path):
    (tmp_path / "loading.py").write_text(LOADING)
    lines = "workload=loading", "env.CUDA_MODULE_LOADING=LAZY,EAGER"
    rows = runner.run(*lines, plugins=tmp_path / "loading.py", output=tmp_path / "run")
    assert rows["mode"].tolist() == ["CU_MODULE_LAZY_LOADING", "CU_MODULE_EAGER_LOADING"]

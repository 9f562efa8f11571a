"""`env.NAME=VALUE` as an axis."""

import subprocess

import pytest

import runner
from runner.errors import InputError
from runner.sweep.plan import make_plan
from support.cli import ROOT, run_runner

PLUGIN = {"RUNNER_PLUGINS": ROOT / "tests/support/plugins/bowl.py"}
STUDY = """\
workload: probe
workload.load: true
workload.name: PYTHONPATH
grids:
  - zip:
      env.PYTHONPATH: [a, b]
      env.LD_LIBRARY_PATH: [a, b]
      hydra.job.env_set.LD_PRELOAD: [b/libbuilt.so.2, a/libbuilt.so.2]
"""


def jobs(*lines):
    return make_plan(["device=host", *lines]).jobs


def test_a_variable_is_a_column_and_is_set_before_the_process_starts(tmp_path):
    words = [
        "workload=probe",
        "workload.name=CUDA_X",
        "+hydra.job.env_set.CUDA_X=True,null",
        "-m",
        "output=run",
    ]
    run_runner(*words, cwd=tmp_path, CUDA_X="inherited", **PLUGIN)
    rows = runner.load(tmp_path / "run")
    assert rows[["env.CUDA_X", "at_start", "now"]].fillna("").to_numpy().tolist() == [
        ["True", "True", "True"],
        ["", "unset", "unset"],
    ]
    assert rows["code_digest"].nunique() == 1 and "env.CUDA_X=True" in rows["case"][0]
    again = run_runner(*words, cwd=tmp_path, CUDA_X="another", **PLUGIN)
    assert "2 of 2 jobs are already done" in again and "tale" not in again


def test_two_builds_of_a_library_are_compared_in_one_run(tmp_path):
    for version, build in enumerate("ab", 1):
        (tmp_path / build).mkdir()
        (tmp_path / build / "built.py").write_text(f"VERSION = {version}")
        for name in ("libbuilt.so", "libbuilt.so.2"):
            source = f'extern "C" int version() {{ return {version}; }}'
            command = ["c++", "-shared", "-nostdlib", "-xc++", "-", "-o", tmp_path / build / name]
            subprocess.run(command, input=source, text=True, check=True)
    (tmp_path / "study.yaml").write_text(STUDY)
    run_runner("experiment=study", "output=run", cwd=tmp_path, **PLUGIN)
    seen = runner.load(tmp_path / "run")[["now", "module", "library", "preloaded"]]
    assert seen.to_numpy().tolist() == [["a", 1, 1, 2], ["b", 2, 2, 1]]


def test_a_variable_is_part_of_the_identity_however_it_is_set():
    (plain,), (one, other), (by_hydra,) = jobs(), jobs("env.A=1,01"), jobs("+hydra.job.env_set.A='1'")
    assert len({plain.id, one.id, other.id}) == 3 and by_hydra.id == one.id == jobs("+env={A:1}")[0].id
    assert [job.variables["A"] for job in jobs("env.A=1,2", "repeats=2")] == ["1", "2", "1", "2"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("env.CUDA_VISIBLE_DEVICES=1", "device="),
        ("env.LD_LIBRARY_PATH=/no/such/build", "/no/such/build, which does not exist"),
        ("env.LD_PRELOAD=./absent.so", "does not exist"),
        ("env.A=[1,2]", "takes text"),
        ("env=1", "env"),
    ],
)
def test_a_variable_that_would_mislabel_a_job_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        jobs(line)

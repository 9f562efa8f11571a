import pandas as pd

import runner
from support.cli import ROOT, run_runner

SCALED = """
from dataclasses import dataclass
import runner

@dataclass
class Options:
    factor: int = 1

@runner.register("scaled", Options)
def scaled(options: Options, job: runner.Job) -> None:
    for size in job.sizes:
        job.record("scaled_size", [size * options.factor], unit="B", size_bytes=size)
"""


def test_a_plugin_file_runs_beside_broken_ones(tmp_path):
    (tmp_path / "scaled.py").write_text(SCALED)
    (tmp_path / "broken.py").write_text("import nowhere_to_be_found\n")
    (tmp_path / "exits.py").write_text("raise SystemExit(3)\n")
    (tmp_path / "twin.py").write_text(SCALED)
    plugins = "broken.py:exits.py:absent.py:scaled.py:twin.py"
    sweep = ["workload=scaled", "device=host", "sizes=1k", "workload.factor=1,2", "-m", "output=run"]
    printed = run_runner(*sweep, cwd=tmp_path, RUNNER_PLUGINS=plugins)
    for cause in (
        "broken.py",
        "nowhere_to_be_found",
        "exits.py",
        "absent.py",
        "twin.py",
        "already registered",
    ):
        assert cause in printed
    rows = pd.read_parquet(tmp_path / "run/results.parquet")
    assert rows[["workload.factor", "mean"]].values.tolist() == [[1, 1024], [2, 2048]]


def test_an_installed_package_registers_through_its_entry_point(tmp_path):
    (tmp_path / "scaled_package.py").write_text(SCALED)
    information = tmp_path / "scaled_package-1.0.dist-info"
    information.mkdir()
    (information / "METADATA").write_text("Metadata-Version: 2.1\nName: scaled-package\nVersion: 1.0\n")
    (information / "entry_points.txt").write_text("[runner.workloads]\nscaled = scaled_package\n")
    run_runner("workload=scaled", "device=host", "sizes=3", "output=run", cwd=tmp_path)
    assert list(runner.load(tmp_path / "run")["mean"]) == [3]


def test_list_shows_workloads_and_their_keys(tmp_path):
    example = ROOT / "experiments/mem_info_plugin.py"
    printed = run_runner("list", cwd=tmp_path, RUNNER_PLUGINS=example)
    assert "did not load" not in printed
    for name in ("vmm", "graph", "allocator", "simulation", "mem_info", "slurm_gpu"):
        assert name in printed
    assert "workload.chunk" in run_runner("list", "vmm", cwd=tmp_path)

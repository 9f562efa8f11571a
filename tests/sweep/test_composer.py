import shutil

import pytest

from runner.errors import InputError
from runner.paths import CONF
from runner.sweep.composer import Composer, plain
from runner.sweep.overrides import flattened
from support.cli import run_runner

FILES = [file for group in ("arch", "preset", "workload") for file in sorted(CONF.glob(f"{group}/*.yaml"))]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_shipped_file_reads_as_hydra_composes_it(file):
    composer, group = Composer(), file.parent.name
    composed = plain(composer._compose(f"{group}/{file.stem}", []))
    assert composer.group(group, file.stem) == flattened(composed.get(group) or composed)


def test_the_base_values_are_the_same_with_hydra_and_without():
    (plain_values, nothing), (values, root) = Composer().base([]), Composer().base(["hydra.job.name=x"])
    assert plain_values == values and nothing is None and root.hydra.job.name == "x"


def test_a_plain_simulation_leaves_the_heavy_libraries_alone(tmp_path):
    command = "workload=simulation", "workload.trace=vector_add", "output=run"
    printed = run_runner(*command, cwd=tmp_path, PYTHONPROFILEIMPORTTIME=1)
    printed += next(tmp_path.glob("run/jobs/*/job.log")).read_text()
    imported = {line.rpartition("|")[2].strip() for line in printed.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"pandas", "hydra", "cuda.bindings", "pyarrow.compute", "runner.tracer"}


@pytest.mark.parametrize(
    ("text", "message"), [("iters: 1\niters: 2\n", "duplicate key iters"), ("iters: [\n", "line 2")]
)
def test_a_faulty_file_added_to_conf_is_refused(tmp_path, monkeypatch, text, message):
    shutil.copytree(CONF, tmp_path / "conf")
    (tmp_path / "conf/preset/mine.yaml").write_text(text)
    monkeypatch.setattr("runner.sweep.composer.CONF", tmp_path / "conf")
    with pytest.raises(InputError, match=message):
        Composer().group("preset", "mine")


def test_a_cluster_made_the_default_is_honoured(tmp_path, monkeypatch):
    config = shutil.copytree(CONF, tmp_path / "conf") / "config.yaml"
    config.write_text(config.read_text().replace("cluster: null", "cluster: slurm_cpu"))
    monkeypatch.setattr("runner.sweep.composer.CONF", config.parent)
    assert Composer().base([])[1].hydra.launcher._target_.endswith("SlurmLauncher")

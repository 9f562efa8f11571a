import shutil

import pytest

from runner.config import composer as composing
from runner.errors import InputError
from runner.paths import CONF
from runner.sweep.composer import SearchPath
from runner.sweep.plan import make_plan
from support.cli import run_runner

FILES = [file for group in ("arch", "preset", "workload") for file in sorted(CONF.glob(f"{group}/*.yaml"))]


@pytest.fixture
def own_conf(tmp_path, monkeypatch):
    for module in ("config.composer", "config.config_files", "config.sources", "sweep.composer"):
        monkeypatch.setattr(f"runner.{module}.CONF", tmp_path / "conf")
    return shutil.copytree(CONF, tmp_path / "conf")


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_shipped_file_reads_as_hydra_composes_it(file):
    composer, choices = SearchPath().composer(), {file.parent.name: file.stem}
    quick, by_hydra = composer.compose(choices), composer.compose(choices, by_hydra=True)
    assert quick.config is None and by_hydra.config is not None
    assert (quick.values, quick.settings) == (by_hydra.values, by_hydra.settings)
    assert (
        quick.origins.items() <= by_hydra.origins.items()
        and quick.choices.items() <= by_hydra.choices.items()
    )


def test_each_choice_of_groups_is_composed_once(monkeypatch):
    calls, original = [], composing._composition
    monkeypatch.setattr(composing, "_composition", lambda *given: calls.append(given) or original(*given))
    plan = make_plan(["device=host", "preset=quick,large", "threads=range(1,21)", "cluster=slurm_cpu"])
    assert (len(plan.jobs), len(calls)) == (40, 2)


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
def test_a_faulty_file_added_to_conf_is_refused(own_conf, text, message):
    (own_conf / "preset/mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        make_plan(["preset=mine"])


def test_a_cluster_made_the_default_is_honoured(own_conf):
    config = own_conf / "config.yaml"
    config.write_text(config.read_text().replace("cluster: null", "cluster: slurm_cpu"))
    assert make_plan([]).hydra.plugin("launcher") == "SlurmLauncher"

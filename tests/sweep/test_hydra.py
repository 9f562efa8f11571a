"""What a Hydra user types works as it does in a plain Hydra program, or is refused by name."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

import runner
from runner.cli.main import main
from runner.config.keys import flattened
from runner.errors import InputError
from runner.paths import CONF
from runner.simulator import load_arch
from runner.sweep.command import Command
from runner.sweep.composer import SearchPath
from runner.sweep.plan import plan_of
from support.cli import ROOT, environment, run_runner

GLOBAL = "# @package _global_\n"
TREE = {
    "model/small": "hidden: 1024\nlayers: 2\n",
    "model/large": "defaults: [small]\nhidden: 4096\n",
    "scale/wide": GLOBAL + "threads: 8\niters: 5\n",
    "scale/long": GLOBAL + "iters: 500\nwarmup: ${iters}\n",
    "tuning/vmm-quick": GLOBAL + "warmup: 33\n",
    "preset/mine": GLOBAL + "defaults: [quick, _self_]\nthreads: 3\n",
    "workload/chunked": "defaults: [vmm]\nchunk: 4194304\n",
    "arch/tiny": "defaults: [h100, _self_]\nl2: {size: 5242880, ways: '${arch.l1.ways}'}\n",
    "arch/upside_down": "defaults: [_self_, h100]\nl2: {size: 5242880}\n",
    "experiment/mine": GLOBAL
    + "defaults: [{override /preset: quick}, {override /workload: chunked}]\nthreads: 2\n"
    + "workload: {live_mappings: 3}\n",
    "experiment/heir": GLOBAL + "defaults: [mine, _self_]\niters: 9\n",
    "experiment/modelled": GLOBAL + "defaults: [{/model: small}]\niters: ${model.hidden}\n",
    "experiment/chip": GLOBAL
    + "defaults: [{override /workload: simulation}, {override /arch: a100}]\narch: {l2: {ways: 8}}\n",
    "experiment/swept": GLOBAL
    + "hydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      threads: 1,2\n      +scale: glob(l*)\n",
    "experiment/eager": GLOBAL + "hydra: {job: {env_set: {LOADING: 'on', N: '010'}}}\n",
    "own": "defaults: [config, {model: '???'}, {optional tuning: '${workload}-${preset}'}, _self_]\n"
    + "threads: ${model.layers}\n",
    "own_first": "defaults: [_self_, config]\nthreads: 7\n",
    "two": "defaults: [config, {model@a: small}, {model@b: large}, _self_]\n"
    + "iters: ${a.hidden}\nwarmup: ${b.hidden}\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in TREE.items():
        write(f"conf/{name}.yaml", text)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def plan(line, name="config", multirun=False):
    return plan_of(Command(shlex.split(line), multirun, SearchPath([Path("conf")], None, name)))


def column(line, key, **how):
    return [job.config.get(key) for job in plan(line, **how).jobs]


def answer(capsys, line, status=0):
    assert main(shlex.split(line)) == status
    printed = capsys.readouterr()
    return printed.out + printed.err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("config", "+experiment=mine iters=7"),
        ("config", "+experiment=heir preset=large workload.live_mappings=1"),
        ("config", "+experiment=heir ~preset"),
        ("config", "+experiment=modelled model=large"),
        ("config", "+experiment=chip arch.sm.count=10"),
        ("config", "+experiment=swept iters=4"),
        ("config", "workload=simulation arch=tiny arch.l1.ways=2"),
        ("config", "workload=simulation arch=tiny,upside_down -m"),
        ("config", "+scale=[wide,long] preset=mine"),
        ("config", "+scale=long,wide iters=range(2,4) -m"),
        ("config", "+n=6 threads=${n} iters=${oc.select:absent,12} warmup=${oc.env:NONE,3}"),
        ("config", "threads=2,3 warmup=${hydra:job.num} iters=${python_version:major} -m"),
        ("own", "model=large preset=quick"),
        ("own_first", "iters=3"),
        ("two", "model@a=large b.hidden=17"),
    ],
)
def test_a_job_gets_the_values_that_a_plain_hydra_program_gets(name, line, monkeypatch):
    seen = []
    quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.output_subdir=null"]
    words = [word for word in line.split() if word != "-m"]
    flags = ["-cd", "conf", "-cn", name, *["-m"] * ("-m" in line or "swept" in line)]
    monkeypatch.setattr(sys, "argv", ["app.py", *words, *quiet, *flags])
    hydra.main(str(CONF), "config", version_base=None)(
        lambda config: seen.append(flattened(OmegaConf.to_container(config, resolve=True)))
    )()
    jobs = plan_of(Command(words, "-m" in line, SearchPath([Path("conf")], None, name))).jobs
    assert len(jobs) == len(seen) > 0
    for job, expected in zip(jobs, seen, strict=True):
        assert job.workload == expected["workload._name_"]
        own = flattened({"workload": job.options} | job.groups)
        if expected.get("arch.l2.size") == 5 << 20 or "arch.l1.ways" in line:
            expected["arch.validated"] = False  # the one value that the runner corrects
        assert own == {key: expected[key] for key in own}
        assert {key for key in expected if key.startswith(("workload.", "arch."))} == {
            *own,
            "workload._name_",
        }
        for key in job.config.keys() & {"threads", "iters", "warmup", "granularity"}:
            assert str(job.config[key]) == str(expected[key]), key
        if "sizes" in job.config:
            assert job.config["sizes"] == [runner.Size(size) for size in expected["sizes"]]


@pytest.mark.parametrize("way", ["experiment=heir", "+experiment=heir", "experiment=elsewhere/heir.yaml"])
def test_an_experiment_is_the_same_by_name_and_by_path(way):
    shutil.copytree("conf/experiment", "elsewhere")
    Path("elsewhere/heir.yaml").write_text("defaults: [base]\niters: 9\n")
    Path("elsewhere/mine.yaml").rename("elsewhere/base.yaml")
    (job,) = plan(way).jobs
    assert [job.config[key] for key in ("iters", "warmup", "threads", "workload.chunk")] == [9, 2, 2, 4 << 20]


@pytest.mark.parametrize("name", ["tiny", "upside_down"])
def test_an_arch_is_the_same_by_name_by_path_and_from_python(name):
    expected = load_arch(f"conf/arch/{name}.yaml").parameters()
    for job in plan(f"workload=simulation arch={name},conf/arch/{name}.yaml", multirun=True).jobs:
        assert [job.config[f"arch.l2.{key}"] for key in ("size", "ways")] == [
            expected[f"l2.{key}"] for key in ("size", "ways")
        ]


def test_a_cluster_and_a_study_load_by_path_and_as_a_base():
    write("site.yaml", "defaults: [slurm_gpu]\nhydra.launcher.partition: big\njobs: 2\n")
    write("wider.yaml", "defaults: [l2-size]\ngrids: [{arch.l2.size: [5m, 10m]}]\n")
    planned = plan("cluster=./site.yaml experiment=wider 'hydra.launcher.cpus_per_task=${threads}' threads=3")
    launcher = planned.command.hydra_config.hydra.launcher
    assert (launcher.partition, launcher.gres, launcher.cpus_per_task) == ("big", "gpu:1", 3)
    assert planned.options.jobs == 2 and len(planned.jobs) == 2
    assert planned.jobs[0].config["workload.trace"] == str(ROOT / "experiments/traces/transpose")


def test_a_study_for_a_cluster_can_still_run_here():
    write("far.yml", "cluster: slurm_gpu\nhydra.launcher.partition: big\n")
    assert plan("experiment=far").hydra.plugin("launcher") == "SlurmLauncher"
    assert plan("experiment=far cluster=null").hydra.plugin("launcher") == "BasicLauncher"


def test_the_manuals_config_tree_gives_the_output_shown(capsys):
    shutil.rmtree("conf")
    page = (ROOT / "docs/hydra.md").read_text()
    for name, text in re.findall(r"^`(conf/\S+)`:\n\n```yaml\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        write(name, text)
    examples = re.findall(r"^\$ python -m runner (.*?)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert examples and [(line, answer(capsys, line)) for line, _ in examples] == examples


def test_experiments_are_swept_as_the_tutorial_shows():
    assert column("+experiment=mine,heir", "iters", multirun=True) == [20, 9]
    assert column("'+experiment=glob([mine,hei*])'", "iters", multirun=True) == [9, 20]
    assert column("hydra.mode=MULTIRUN 'preset=glob(*,exclude=[c*,h*,l*])'", "threads") == [3, 1]


@pytest.mark.parametrize(
    "line",
    [
        "+hydra.sweeper.params.workload.live_mappings=\"'1,2'\"",
        "hydra.sweeper.params.workload.live_mappings=range(1,3)",
        "experiment=params.yaml",
    ],
)
def test_the_sweepers_params_sweep_and_the_command_line_overrides_them(line):
    write("params.yaml", "hydra: {sweeper: {params: {workload.live_mappings: '1,2'}}}")
    assert column(line, "workload.live_mappings") == [1, 2]
    assert column(f"{line} workload.live_mappings=5", "workload.live_mappings") == [5]


def test_the_run_flag_leaves_the_sweepers_params_out(capsys):
    assert "2 job(s)" in answer(capsys, "-cd conf experiment=swept dry_run=true")
    assert "1 job(s)" in answer(capsys, "-cd conf experiment=swept dry_run=true --run")


def test_list_shows_ones_own_choices(capsys):
    printed = answer(capsys, "list --config-dir conf")
    assert all(
        word in printed for word in ("modelled", "vmm-sizes", "model=  large, small", "chunked", "tiny")
    )


def test_a_tilde_takes_back_what_a_file_set():
    assert column("experiment=heir ~iters ~workload.chunk ~preset=quick", "iters") == [100]
    assert column("experiment=mine ~workload.chunk=4194304", "workload.chunk") == [None]
    assert column("experiment=vmm-threads ~threads repeats=1", "threads") == [1]


def test_variables_set_in_a_file_stay_as_they_were_typed():
    assert plan("experiment=eager").jobs[0].variables == {"LOADING": "on", "N": "010"}
    assert plan("experiment=eager env.N=1.10 ~env.LOADING").jobs[0].variables == {"N": "1.10"}


def test_hydras_resolvers_and_folders_name_the_output():
    output = (
        "'hydra.run.dir=${hydra:runtime.cwd}/${hydra.job.name}/${hydra:runtime.choices.preset}-${now:%Y}'"
    )
    assert plan(f"preset=quick {output}").options.output.relative_to(Path.cwd()).match("runner/quick-2???")
    write("named.yaml", "hydra: {sweep: {dir: 'out/${workload}'}, run: {dir: 'one/${now:%f}'}}")
    assert plan("experiment=named", multirun=True).options.output == Path("out/vmm").absolute()
    assert plan("experiment=named threads=1,2,3").options.output.parent.name == "one"
    dirname = plan("threads=2 iters=3 'output=${hydra:job.override_dirname}'").options.output
    assert dirname.name == "iters=3,threads=2"


def test_the_search_path_and_a_package_on_it_are_read_with_the_same_checks(monkeypatch):
    write("lib/shared_conf/__init__.py", "")
    write("lib/shared_conf/preset/padded.yaml", "iters: 010\n")
    write("lib/shared_conf/arch/theirs.yaml", "defaults: [h100]\nsm.count: 010\n")
    write("conf/searching.yaml", "defaults: [config]\nhydra: {searchpath: ['pkg://shared_conf']}\n")
    monkeypatch.syspath_prepend("lib")
    assert column("preset=padded 'hydra.searchpath=[file://lib/shared_conf]'", "iters") == [10]
    assert column("preset=padded", "iters", name="searching") == [10]
    assert column("workload=simulation arch=theirs", "arch.sm.count", name="searching") == [10]


def test_configs_in_the_config_store_are_honoured_and_checked(monkeypatch):
    @dataclass
    class Quick:
        iters: int = 11

    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    store.store("stored", Quick, group="preset", package="_global_")
    store.store("stored", {"warmup": 12}, group="experiment", package="_global_")
    store.store("odd", {"hydra": {"sweep": {"subdir": "x"}}}, group="experiment", package="_global_")
    (job,) = plan("preset=stored +experiment=stored").jobs
    assert (job.config["iters"], job.config["warmup"]) == (11, 12)
    with pytest.raises(InputError, match=r"hydra\.sweep\.subdir is not supported"):
        plan("+experiment=odd")


def test_a_primary_config_need_not_extend_the_shipped_one(capsys):
    write("solo/config.yaml", "workload: simulation\narch: a100\nthreads: 2\n")
    printed = yaml.safe_load(answer(capsys, "--config-path solo --cfg job arch.sm.count=9 preset=quick"))
    assert [printed[key] for key in ("workload", "arch", "threads", "arch.sm.count")] == [
        "simulation",
        "a100",
        2,
        9,
    ]


def test_a_file_that_a_shipped_one_hides_is_pointed_out():
    write("conf/preset/quick.yaml", "iters: 1\n")
    assert any("quick.yaml is not used" in notice for notice in plan("preset=quick").notices)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hydra.sweep.subdir=x", "hydra.sweep.subdir is not supported"),
        ("hydra.help.app_name=x", "hydra.help.app_name is not supported"),
        ("hydra.sweeper.max_batch_size=2", "max_batch_size is not supported"),
        ("+hydra.launcher.partition=big", "partition is set, but no launcher is chosen"),
        ("+hydra.sweeper.n_trials=3", "n_trials is set, but no sweeper is chosen"),
        ("hydra.job.name=a,b", "Sweeping over Hydra's configuration"),
        ("hydra.nothing=1", "hydra.nothing"),
        ("hydra.job.env_copy=[NOT_SET_ANYWHERE]", "NOT_SET_ANYWHERE"),
        ("hydra.searchpath=[nowhere]", "nowhere"),
        ("hydra/sweeper=nope", "There is no hydra/sweeper 'nope'"),
        ("+model=small", r"small.yaml: Unknown key model.hidden.*\$\{model.hidden\}"),
        ("model=small", r"use \+model=small"),
        ("+model=smal", "Did you mean small"),
        ("experiment=modelled model.hiden=1", "Unknown key model.hiden"),
        ("+n=1", "Unknown key n"),
        ("~iters", "has its default, 100"),
        ("~workload.chunk", "nothing to remove"),
        ("experiment=mine ~threads=3", "its value is 2"),
        ("~workload", "workload has no default"),
        ("iters=???", "iters has no default"),
        ("iters=interval(1,5)", "hydra/sweeper=optuna"),
        ("iters=${hydra:runtime.output_dir}", "runtime.output_dir"),
        ("preset=./absent.yaml", "no such file"),
        ("preset=quick,./far.yaml", "jobs applies to the whole run"),
        ("preset=./loop.yaml", "loop.yaml inherits from itself"),
        ("arch=a100", "vmm does not use it"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(line, message):
    write("far.yaml", "jobs: 2\n")
    write("loop.yaml", "defaults: [loop]\n")
    with pytest.raises(InputError, match=message):
        plan(line, multirun=True)


def test_a_group_with_no_default_must_be_chosen():
    with pytest.raises(InputError, match=r"model has no default\. Set it to one of: large, small"):
        plan("preset=quick", name="own")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--info defaults-tree -cd conf +experiment=mine", "workload: chunked"),
        (
            "--info config -cd conf -cn own model=large preset=host 'sizes=[1m]' workload.chunk=2m",
            "chunk: 2m",
        ),
        ("--info searchpath -cd conf", "conf"),
        ("--hydra-help", "hydra/launcher"),
        ("--cfg job --resolve 'iters=${warmup}' --package iters", "iters: 10\n"),
        ("--cfg hydra --resolve -p hydra.help.app_name", "runner"),
        ("--cfg hydra -p hydra.sweeper hydra/sweeper=optuna", "n_trials: 20"),
    ],
)
def test_hydras_flags_answer(line, expected, capsys, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])  # Hydra prints through one that it adds
    monkeypatch.setattr("logging.root.level", 0)
    assert expected in answer(capsys, line)
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "line", ["--resolve", "--experimental-rerun x", "--cfg job -p nothing", "-sc install=csh"]
)
def test_a_flag_that_cannot_be_honoured_is_refused(line, capsys):
    assert line.split()[0].replace("-sc", "completion").replace("--cfg", "nothing") in answer(capsys, line, 2)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("thr", ["threads="]),
        ("workload=simulation arch.l2.inter", ["arch.l2.interleave="]),
        (
            "workload=simulation arch.sm.scheduler=",
            ["arch.sm.scheduler=gto", "arch.sm.scheduler=gtob", "arch.sm.scheduler=lrr"],
        ),
        ("-cd conf +experiment=m", ["+experiment=mine", "+experiment=modelled"]),
        ("-cd conf +mo", ["+model="]),
    ],
)
def test_completion_offers_keys_and_choices(line, expected, capsys, monkeypatch):
    monkeypatch.setenv("COMP_LINE", f"python -m runner {line}")
    assert answer(capsys, "-sc query=bash").split() == expected


def test_completion_works_in_bash(capsys):
    line = f"{sys.executable} -m runner preset=qu"
    script = f"""{answer(capsys, "-sc install=bash")}
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_CWORD=5 _runner_complete; echo "${{COMPREPLY[@]}}" """
    assert subprocess.check_output(["bash", "-c", script], env=environment(), text=True) == "quick\n"


CALLBACK = """
import json, os
from hydra.experimental.callback import Callback

def note(*words):
    with open(os.environ["EVENTS"], "a") as events:
        print(json.dumps(words), file=events)

class Noting(Callback):
    def on_run_start(self, config, **_): note("run_start")
    def on_run_end(self, config, job_return, **_): note("run_end", job_return.status.name)
    def on_multirun_start(self, config, **_): note("multirun_start")
    def on_multirun_end(self, config, **_): note("multirun_end")
    def on_job_start(self, config, **_): note("job_start", config.workload.x)
    def on_job_end(self, config, job_return, **_): note("job_end", job_return.status.name)
"""


@pytest.mark.parametrize(
    ("words", "events"),
    [
        (
            ["workload.x=1"],
            [["run_start"], ["job_start", 1], ["job_end", "COMPLETED"], ["run_end", "COMPLETED"]],
        ),
        (
            ["workload.x=2", "-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=1"],
            [["multirun_start"], ["job_start", 2], ["job_end", "COMPLETED"], ["multirun_end"]],
        ),
    ],
)
def test_callbacks_logging_and_the_working_folder_are_honoured(words, events, tmp_path):
    write("noting.py", CALLBACK)
    hooks = ["+hydra.callbacks.mine._target_=noting.Noting", "hydra.job.chdir=true", "hydra.verbose=bowl"]
    variables = {"RUNNER_PLUGINS": ROOT / "tests/support/plugins/bowl.py", "EVENTS": tmp_path / "events"}
    run_runner("workload=bowl", *words, *hooks, "output=run", cwd=tmp_path, **variables)
    assert list(map(json.loads, Path("events").read_text().splitlines())) == events
    (job,) = Path("run/jobs").iterdir()
    assert (job / "calls").exists() and "a detail" in (job / "job.log").read_text()


def test_one_small_file_imports_hydras_private_modules():
    users = [file for file in (ROOT / "runner").rglob("*.py") if "hydra._" in file.read_text()]
    assert [file.name for file in users] == ["hydra_private.py"]

"""Preparing a run's folder, and handing its missing jobs to the chosen launcher."""

import os
import subprocess
import tempfile
from datetime import datetime
from itertools import count
from pathlib import Path

from runner.errors import InputError, failing_as
from runner.plugins.discovery import plugin_files
from runner.results import classic_csv
from runner.results.status import read_commands
from runner.sweep.events import Listener
from runner.sweep.leases import without_locks
from runner.sweep.local import run_locally
from runner.sweep.plan import Plan
from runner.sweep.spec import JobSpec, Run


def open_run(plan: Plan) -> Run:
    """The last checks, and then the folder. Nothing is created for input that is refused."""
    options, on_cluster = plan.options, plan.hydra.plugin("launcher") == "SlurmLauncher"
    if on_cluster:
        from runner.sweep.slurm import check_slurm

        check_slurm()
    elif not options.wait:
        raise InputError(
            "wait=false needs a cluster to leave the jobs with. Add cluster=slurm_gpu or slurm_cpu."
        )
    elif options.jobs_per_task > 1:
        raise InputError("jobs_per_task packs jobs into Slurm tasks. Add cluster=slurm_gpu or slurm_cpu.")
    hooks = plan.command.hydra_config if plan.hydra.has_hooks else None
    if hooks is not None:
        from runner.config.hydra_private import new_context

        new_context(hooks)  # refuses a callback that cannot be made
    if options.csv:
        classic_csv.check(options.csv)
    with failing_as(f"Cannot write to output={options.output or 'outputs/'}", "Name another folder."):
        folder = options.output or _new_dated_folder()
        _refuse_foreign(folder)
        (folder / "jobs").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder / "jobs").close()
    tags = {"git_commit": _git_commit(), "label": options.label}
    return Run(folder, options.csv, options.jobs, Path.cwd(), plugin_files(), on_cluster, hooks, tags)


def execute(run: Run, specs: list[JobSpec], plan: Plan, listener: Listener) -> None:
    if not specs:
        return
    for warning in without_locks(run.folder, run.csv):
        listener.say(f"warning: {warning}")
    if run.on_cluster:
        from runner.sweep.slurm import run_on_slurm

        run_on_slurm(run, specs, plan, listener)
    elif plan.hydra.plugin("launcher") == "BasicLauncher":
        run_locally(run, specs, listener, plan.options.fail_fast)
    else:
        from runner.sweep.launchers import run_with_launcher

        run_with_launcher(run, specs, plan, listener)


def _git_commit() -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None


def _refuse_foreign(folder: Path) -> None:
    if os.path.lexists(folder / "results.parquet") and not all(
        (folder / name).exists() for name in ("jobs", "run.json")
    ):
        raise InputError(
            f"output={folder} has a results.parquet but is no run to resume. Name another folder."
        )
    read_commands(folder)  # refuses another tool's run.json, and a newer release's


def _new_dated_folder() -> Path:
    stem = Path("outputs", datetime.now().strftime("%Y-%m-%d/%H-%M-%S")).absolute()
    stem.parent.mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = stem if attempt == 1 else Path(f"{stem}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder

"""What a run's folder already holds, and the command that finishes it."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from runner.cli.progress import describe
from runner.errors import failing_as
from runner.plugins.discovery import find_workload
from runner.results import classic_csv
from runner.results.display import counted
from runner.results.terminal import Terminal
from runner.sweep.keeper import stored_status
from runner.sweep.overrides import override
from runner.sweep.spec import JobSpec, Run


def missing_and_stale(
    specs: list[JobSpec], folder: Path
) -> tuple[list[JobSpec], list[tuple[JobSpec, list[str]]]]:
    """The jobs to run, and the finished ones whose code has changed, with what has."""
    missing, stale = [], []
    for spec in specs:
        stored = stored_status(folder, spec)
        if not (stored and spec.is_settled_by(stored)):
            missing.append(spec)
        elif changes := spec.changes_since(stored):
            stale.append((spec, changes))
    return missing, stale


def warn_of_stale(terminal: Terminal, stale: list[tuple[JobSpec, list[str]]]) -> None:
    if stale:
        changes = " and ".join(sorted({change for _, changes in stale for change in changes}))
        terminal.items(
            f"warning: {changes} changed after {counted(len(stale), 'job')} had finished. Stale:",
            [describe(spec) for spec, _ in stale],
            style="yellow",
        )
        terminal.say("Their rows are kept apart from new ones. To run them again, add redo_stale=true.\n")


def catch_up_csv(terminal: Terminal, specs: list[JobSpec], run: Run) -> None:
    """A new file gets the stored jobs too. One that has lines may have theirs already."""
    if not run.csv:
        return
    stored = [spec for spec in specs if (run.job_folder(spec) / "results.parquet").exists()]
    if not stored:
        return

    def lines_of(spec: JobSpec) -> Iterator[list[str]]:
        metrics = find_workload(spec.workload).api_metrics
        yield from classic_csv.lines_of(run.job_folder(spec) / "results.parquet", metrics).values()

    with failing_as(f"Cannot write to csv={run.csv}", "Name another file."):
        is_new = classic_csv.catch_up(run.csv, {run.job_folder(spec): lines_of(spec) for spec in stored})
    if not is_new:
        terminal.say(
            f"The jobs that ran earlier are not appended to {run.csv} now. A new file would get them."
        )


def output_override(folder: Path) -> str:
    return override("output", str(folder)) if "${" in str(folder) else f"output={folder}"


def command_line(arguments: list[str]) -> str:
    python = "python" if shutil.which("python") == sys.executable else sys.executable
    variables = [name for name in ("RUNNER_PLUGINS", "CUDA_VISIBLE_DEVICES") if name in os.environ]
    assignments = [f"{name}={shlex.quote(os.environ[name])}" for name in variables]
    return " ".join([*assignments, shlex.join([python, "-m", "runner", *arguments])])

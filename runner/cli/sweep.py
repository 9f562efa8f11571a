"""`python -m runner key=value ...`: plan the jobs, run the missing ones, and show the results."""

import argparse
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import yaml

from runner.cli.interrupts import interruptible
from runner.cli.progress import Machines, SweepProgress, describe
from runner.cli.tables import show_results
from runner.errors import InputError
from runner.plugins.discovery import find_workload, load_plugins
from runner.results import classic_csv
from runner.results.answer import Answer
from runner.results.display import counted
from runner.results.status import Status, add_command, readable_statuses
from runner.results.store import write_merged
from runner.results.terminal import Terminal
from runner.sweep.attempts import DISCARDED_LOG
from runner.sweep.execute import execute, open_run
from runner.sweep.keeper import stored_status
from runner.sweep.overrides import override
from runner.sweep.plan import Plan, make_plan
from runner.sweep.spec import JobSpec, Run

_FAILURES_LISTED = 50


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Keys are written key=value; see `python -m runner --help`.")


def main(arguments: list[str]) -> int:
    parser = _Parser(allow_abbrev=False, add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir", action="append", type=Path, default=[])
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    flags = parser.parse_intermixed_args(arguments)
    terminal = Terminal()
    with interruptible():
        for problem in load_plugins(lazily=True):
            terminal.say(f"warning: {problem}", "yellow")
        plan = make_plan(flags.overrides, flags.multirun, flags.config_dir)
    if flags.cfg:
        _show_config(plan, flags.cfg)
        return 0
    for line in filter(None, [plan.title, *plan.notices]):
        terminal.say(line)
    if plan.options.dry_run:
        _list_jobs(terminal, plan)
        return 0
    return _run(terminal, plan, open_run(plan), arguments)


def _run(terminal: Terminal, plan: Plan, run: Run, arguments: list[str]) -> int:
    command = _command_line([argument for argument in arguments if not argument.startswith("output=")])
    resume = f"{command} {shlex.quote(_output_override(run.folder))}"
    entry = {"command": command, "title": plan.title, "started_at": datetime.now(UTC).isoformat()}
    try:
        add_command(run.folder, entry | {"job_ids": [spec.id for spec in plan.jobs]})
    except OSError as error:
        raise InputError(
            f"Cannot write to output={run.folder}: {error.strerror}. Name another folder."
        ) from None
    missing, stale = _missing_and_stale(plan, run.folder)
    if len(missing) < len(plan.jobs):
        terminal.say(f"Resuming: {len(plan.jobs) - len(missing)} of {len(plan.jobs)} jobs are already done.")
    _warn_of_stale(terminal, stale)
    _catch_up_csv(terminal, plan, run)
    if len(missing) > 1:  # now, since a killed process cannot say it later
        terminal.say(f"Running {len(missing)} jobs. If they are cut short, resume with:\n  {resume}")

    progress = SweepProgress(terminal, len(missing), Machines(readable_statuses(run.folder)))
    stopped_by = None
    try:
        with _stopping_on_signals(), progress:
            execute(run, missing, plan, progress)
    except _Stopped as stop:
        stopped_by = stop.number
    if not plan.options.wait and missing and not stopped_by:
        terminal.say(
            f"Not waiting. Results will appear in {run.folder}. Later, to finish what is missing:\n  {resume}"
        )
        return 1 if progress.failures else 0

    jobs = [] if stopped_by else _statuses_if_any_answers(plan, run)
    answered = {status.job_id for status in jobs if status.answer}
    outdated = {spec.id for spec in missing if not (stopped_by or _has_own_rows(run, spec))}
    left_out = answered | outdated
    tabled = [] if stopped_by else [spec for spec in plan.jobs if spec.id not in left_out]
    merged = _merge_and_show(terminal, run, tabled)
    not_run = len(missing) - len(progress.ended_ids)
    _list_failures(terminal, run, progress)
    if not_run:
        terminal.say(
            f"\n{'Interrupted' if stopped_by else 'Stopped'} with {not_run} of {len(plan.jobs)} jobs not run."
        )
    is_complete = merged and not (progress.failures or not_run)
    if not is_complete:
        terminal.say(f"Resume with:\n  {resume}")
    Answer(jobs).show(terminal)
    return 0 if is_complete else 128 + stopped_by if stopped_by else 1


def _missing_and_stale(plan: Plan, folder: Path) -> tuple[list[JobSpec], list[tuple[JobSpec, list[str]]]]:
    """The jobs to run, and the finished ones whose code has changed, with what has."""
    missing, stale = [], []
    for spec in plan.jobs:
        stored = stored_status(folder, spec)
        if not (stored and spec.is_settled_by(stored)):
            missing.append(spec)
        elif changes := spec.changes_since(stored):
            stale.append((spec, changes))
    return missing, stale


def _warn_of_stale(terminal: Terminal, stale: list[tuple[JobSpec, list[str]]]) -> None:
    if stale:
        changes = " and ".join(sorted({change for _, changes in stale for change in changes}))
        terminal.items(
            f"warning: {changes} changed after {counted(len(stale), 'job')} had finished. Stale:",
            [describe(spec) for spec, _ in stale],
            style="yellow",
        )
        terminal.say("Their rows are kept apart from new ones. To run them again, add redo_stale=true.\n")


def _has_own_rows(run: Run, spec: JobSpec) -> bool:
    """Not so if an attempt with other defaults has been kept."""
    stored = stored_status(run.folder, spec)
    return not stored or spec.is_configured_as(stored)


def _statuses_if_any_answers(plan: Plan, run: Run) -> list[Status]:
    def statuses() -> Iterator[Status]:
        for spec in plan.jobs:
            stored = stored_status(run.folder, spec)
            is_current = stored and (stored.state == "failed" or spec.is_settled_by(stored))
            yield replace(stored, label=spec.label) if stored and is_current else spec.new_status()

    return list(statuses()) if any(status.answer for status in statuses()) else []


def _catch_up_csv(terminal: Terminal, plan: Plan, run: Run) -> None:
    """A new file gets the stored jobs too. One that has lines may have theirs already."""
    if not run.csv:
        return
    stored = [spec for spec in plan.jobs if (run.job_folder(spec) / "results.parquet").exists()]
    if not stored:
        return
    lines: list[list[str]] = []
    try:
        if run.csv.exists() and run.csv.stat().st_size:
            for spec in stored:
                classic_csv.append_owed(run.csv, run.job_folder(spec))
            terminal.say(
                f"The jobs that ran earlier are not appended to {run.csv} now. A new file would get them."
            )
            return
        for spec in stored:
            metrics = find_workload(spec.workload).api_metrics
            lines += classic_csv.lines_of(run.job_folder(spec) / "results.parquet", metrics).values()
            (run.job_folder(spec) / classic_csv.OWED).unlink(missing_ok=True)
        classic_csv.append(run.csv, lines)
    except OSError as error:
        raise InputError(f"Cannot write to csv={run.csv}: {error}. Name another file.") from None


def _merge_and_show(terminal: Terminal, run: Run, shown: list[JobSpec]) -> bool:
    try:
        write_merged(run.folder)
    except (OSError, InputError) as error:
        terminal.say(
            f"Could not write {run.folder / 'results.parquet'}: {error}. The jobs' own files are kept.", "red"
        )
        return False
    if shown:
        show_results(terminal, run.folder / "results.parquet", shown)
    terminal.say(f"\nResults: {run.folder / 'results.parquet'}")
    return True


def _list_failures(terminal: Terminal, run: Run, progress: SweepProgress) -> None:
    if progress.failures:
        terminal.say(f"\n{len(progress.failures)} job(s) failed:", "red")
    for spec, reason in progress.failures[:_FAILURES_LISTED]:
        log = run.job_folder(spec) / DISCARDED_LOG
        log = log if log.exists() else log.with_name("job.log")
        terminal.say(f"  {describe(spec)}: {reason}" + (f"\n    log: {log}" if log.exists() else ""))
    if len(progress.failures) > _FAILURES_LISTED:
        terminal.say(
            f"  ... and {len(progress.failures) - _FAILURES_LISTED} more; the report lists them all."
        )


def _list_jobs(terminal: Terminal, plan: Plan) -> None:
    output = plan.options.output
    for spec in plan.jobs:
        stored, state = stored_status(output, spec) if output else None, ""
        if stored and spec.is_settled_by(stored):
            state = "  (done), stale" if spec.changes_since(stored) else "  (done)"
        terminal.say(f"{spec.id}  {describe(spec)}{state}")
    terminal.say(f"{len(plan.jobs)} job(s). This was a dry run: nothing was run.")


def _show_config(plan: Plan, part: str) -> None:
    from omegaconf import OmegaConf

    if part != "job":
        print(OmegaConf.to_yaml({"hydra": plan.hydra_config.hydra}), end="")
    if part != "hydra":
        configs = [spec.config for spec in plan.jobs if spec.repeat == 0]
        print(yaml.safe_dump_all(configs, sort_keys=False), end="")


def _output_override(folder: Path) -> str:
    return override("output", str(folder)) if "${" in str(folder) else f"output={folder}"


def _command_line(arguments: list[str]) -> str:
    python = "python" if shutil.which("python") == sys.executable else sys.executable
    variables = [name for name in ("RUNNER_PLUGINS", "CUDA_VISIBLE_DEVICES") if name in os.environ]
    assignments = [f"{name}={shlex.quote(os.environ[name])}" for name in variables]
    return " ".join([*assignments, shlex.join([python, "-m", "runner", *arguments])])


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        for other in numbers:  # a second Ctrl-C must not cut the clean-up short
            signal.signal(other, signal.SIG_IGN)
        raise _Stopped(number)

    numbers = [
        n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""`python -m runner key=value ...`: plan the jobs, run the missing ones, and show the results."""

import argparse
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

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
from runner.sweep.command import Command
from runner.sweep.composer import SearchPath
from runner.sweep.execute import execute, open_run
from runner.sweep.keeper import stored_status
from runner.sweep.objective import Objective
from runner.sweep.overrides import override
from runner.sweep.plan import Plan, plan_of
from runner.sweep.spec import JobSpec, Run

if TYPE_CHECKING:
    from runner.sweep.search import Search

_FAILURES_LISTED = 50
_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Keys are written key=value; see `python -m runner --help`.")


def main(arguments: list[str], on_end: Callable[[Path, list[str]], None] = lambda folder, ids: None) -> int:
    flags, terminal = _flags(arguments), Terminal()
    with interruptible():
        for problem in load_plugins(lazily=not flags.shell_completion):
            terminal.say(f"warning: {problem}", "yellow")
        if flags.shell_completion:
            from runner.cli import completion

            completion.main(flags.overrides, lambda words: _command(_flags(words)))
            return 0
        command = _command(flags)
        if flags.info or flags.hydra_help:
            from runner.cli.showing import ask_hydra

            ask_hydra(command, ["--info", flags.info] if flags.info else ["--hydra-help"])
            return 0
        plan = plan_of(command, only_to_show=bool(flags.cfg))
        search = None if flags.cfg else _search(plan)
    if flags.cfg:
        from runner.cli.showing import show_config

        show_config(plan, flags.cfg, flags.package, flags.resolve)
        return 0
    for line in filter(None, [plan.title, *plan.notices]):
        terminal.say(line)
    if plan.options.dry_run:
        _list_jobs(terminal, plan)
        return 0
    sweep = _Sweep(terminal, plan, open_run(plan), arguments)
    status = sweep.run_all(search)
    on_end(sweep.run.folder, list(sweep.jobs))
    return status


def _flags(arguments: list[str]) -> argparse.Namespace:
    """Hydra's own."""
    parser = _Parser(allow_abbrev=False, add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-r", "--run", action="store_true")
    parser.add_argument("-cd", "--config-dir", action="append", type=Path, default=[])
    parser.add_argument("-cp", "--config-path", type=Path)
    parser.add_argument("-cn", "--config-name", default="config")
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    instead.add_argument("-i", "--info", nargs="?", const="all", choices=_INFO)
    instead.add_argument("--hydra-help", action="store_true")
    instead.add_argument("-sc", "--shell-completion", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    if (flags.resolve or flags.package) and not flags.cfg:
        raise InputError("--resolve and --package go with --cfg, as in `--cfg job --resolve`.")
    if flags.run and flags.multirun:
        raise InputError("--run and --multirun exclude each other.")
    return flags


def _command(flags: argparse.Namespace) -> Command:
    search_path = SearchPath(flags.config_dir, flags.config_path, flags.config_name)
    return Command(flags.overrides, flags.multirun, search_path)


def _search(plan: Plan) -> "Search | None":
    if not plan.command.is_search:
        return None
    from runner.sweep.search import Search

    return Search(plan)


class _Sweep:
    """A grid's jobs are known at the start. A search's come a few at a time."""

    def __init__(self, terminal: Terminal, plan: Plan, run: Run, arguments: list[str]) -> None:
        self.run = run
        self.jobs: dict[str, JobSpec] = {}
        self._terminal = terminal
        self._plan = plan
        self._missing: list[JobSpec] = []
        self._stale: list[tuple[JobSpec, list[str]]] = []
        command = _command_line([argument for argument in arguments if not argument.startswith("output=")])
        self._resume = f"{command} {shlex.quote(_output_override(run.folder))}"
        self._entry: dict[str, object] = {"command": command, "title": plan.title}
        self._entry["started_at"] = datetime.now(UTC).isoformat()
        if any(spec.repeats_goal for spec in plan.jobs):
            self._entry["stopped_when_sure"] = True  # `compare` allows for that
        self._progress = SweepProgress(terminal, Machines(readable_statuses(run.folder)))
        self._objective = Objective(plan.options.objective, run) if plan.options.objective else None

    def run_all(self, search: "Search | None") -> int:
        say, plan = self._terminal.say, self._plan
        missing = self._add([] if search else plan.jobs)
        if len(missing) < len(self.jobs):
            say(f"Resuming: {len(self.jobs) - len(missing)} of {len(self.jobs)} jobs are already done.")
        _warn_of_stale(self._terminal, self._stale)
        if len(missing) > 1 or search:  # now, since a killed process cannot say it later
            doing = "Searching. If it is" if search else f"Running {len(missing)} jobs. If they are"
            say(f"{doing} cut short, resume with:\n  {self._resume}")
        stopped_by = None
        try:
            with _stopping_on_signals(), self._progress, self._hooks():
                if search and self._objective:
                    search.run(self.run, self._objective, self._launch, say)
                    _warn_of_stale(self._terminal, self._stale)
                else:
                    self._run_grid(missing)
        except _Stopped as stop:
            stopped_by = stop.number
        if not plan.options.wait and missing and not stopped_by:
            later = f"Later, to finish what is missing:\n  {self._resume}"
            say(f"Not waiting. Results will appear in {self.run.folder}. {later}")
            return 1 if self._progress.failures else 0
        is_complete = self._finish(bool(stopped_by), bool(search))
        return 128 + stopped_by if stopped_by and (search or not is_complete) else 0 if is_complete else 1

    def _run_grid(self, missing: list[JobSpec]) -> None:
        if not (firsts := [spec for spec in self._plan.jobs if spec.repeats_goal]):
            execute(self.run, missing, self._plan, self._progress)
            return
        # Before any job is forked, so that the first repeat's process is like the others.
        from runner.sweep.repeats import endings, repeat_until_sure, stored_result

        execute(self.run, missing, self._plan, self._progress)
        if self._plan.options.fail_fast and self._progress.failures:
            return
        paired, known = self._plan.options.paired, len(self._stale)
        groups = repeat_until_sure(
            firsts, paired, self._launch, partial(stored_result, self.run.folder, paired)
        )
        _warn_of_stale(self._terminal, self._stale[known:])
        for line in endings(groups):
            self._terminal.say(line)

    def _add(self, specs: list[JobSpec]) -> list[JobSpec]:
        """Returns those to run."""
        new = list({spec.id: spec for spec in specs if spec.id not in self.jobs}.values())
        self.jobs |= {spec.id: spec for spec in new}
        try:
            add_command(self.run.folder, self._entry | {"job_ids": list(self.jobs)})
        except OSError as error:
            raise InputError(
                f"Cannot write to output={self.run.folder}: {error.strerror}. Name another folder."
            ) from None
        missing, stale = _missing_and_stale(new, self.run.folder)
        self._missing += missing
        self._stale += stale
        self._progress.total += len(missing)
        _catch_up_csv(self._terminal, new, self.run)
        return missing

    def _launch(self, specs: list[JobSpec]) -> bool:
        execute(self.run, self._add(specs), self._plan, self._progress)
        return not (self._plan.options.fail_fast and self._progress.failures)

    def _hooks(self) -> AbstractContextManager[None]:
        if self.run.hooks is None:
            return nullcontext()
        from runner.sweep.hooks import around_run

        is_multirun = self._plan.command.multirun or len(self._plan.jobs) > 1
        return around_run(self.run, is_multirun, lambda: [reason for _, reason in self._progress.failures])

    def _finish(self, was_interrupted: bool, is_search: bool) -> bool:
        """Shows the results, and returns whether they are complete."""
        terminal, run, specs = self._terminal, self.run, [] if was_interrupted else list(self.jobs.values())
        jobs = _statuses_if_any_answers(specs, run)
        answered = {status.job_id for status in jobs if status.answer}
        outdated = {spec.id for spec in self._missing if not (was_interrupted or _has_own_rows(run, spec))}
        left_out = self.jobs.keys() if is_search else answered | outdated
        merged = _merge_and_show(terminal, run, [spec for spec in specs if spec.id not in left_out])
        not_run = len(self._missing) - len(self._progress.ended_ids)
        _list_failures(terminal, run, self._progress)
        if not_run:
            how = "Interrupted" if was_interrupted else "Stopped"
            terminal.say(f"\n{how} with {not_run} of {len(self.jobs)} jobs not run.")
        is_complete = merged and not (self._progress.failures or not_run)
        if not is_complete or (was_interrupted and is_search):
            terminal.say(f"Resume with:\n  {self._resume}")
        Answer([] if is_search else jobs).show(terminal)
        if self._objective and specs:
            if not is_search:
                terminal.items("These give the objective no value", self._objective.score_all(specs))
            terminal.say(f"\n{self._objective.verdict()}", "bold")
        return is_complete and (not self._objective or self._objective.has_values)


def _missing_and_stale(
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


def _statuses_if_any_answers(specs: list[JobSpec], run: Run) -> list[Status]:
    def statuses() -> Iterator[Status]:
        for spec in specs:
            stored = stored_status(run.folder, spec)
            is_current = stored and (stored.state == "failed" or spec.is_settled_by(stored))
            yield replace(stored, label=spec.label) if stored and is_current else spec.new_status()

    return list(statuses()) if any(status.answer for status in statuses()) else []


def _catch_up_csv(terminal: Terminal, specs: list[JobSpec], run: Run) -> None:
    """A new file gets the stored jobs too. One that has lines may have theirs already."""
    if not run.csv:
        return
    stored = [spec for spec in specs if (run.job_folder(spec) / "results.parquet").exists()]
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
    if plan.command.is_search:
        terminal.say(f"A search of {' '.join(plan.command.searched)}. Some of the jobs that it may choose:")
    output, lines = plan.options.output, []
    for spec in plan.jobs:
        stored, state = stored_status(output, spec) if output else None, ""
        if stored and spec.is_settled_by(stored):
            state = "  (done), stale" if spec.changes_since(stored) else "  (done)"
        lines.append(f"{spec.id}  {describe(spec)}{state}")
    terminal.say("\n".join([*lines, f"{len(plan.jobs)} job(s). This was a dry run: nothing was run."]))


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

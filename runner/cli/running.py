"""Running a plan's missing jobs, and showing how the sweep ended."""

import shlex
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from runner.cli.progress import SweepProgress, describe
from runner.cli.resuming import catch_up_csv, command_line, missing_and_stale, output_override, warn_of_stale
from runner.cli.tables import show_leads, show_results
from runner.errors import InputError, failing_as
from runner.results.answer import Answer
from runner.results.status import Status, add_command, readable_statuses
from runner.results.store import write_merged
from runner.results.terminal import Terminal
from runner.sweep.attempts import DISCARDED_LOG
from runner.sweep.execute import execute
from runner.sweep.keeper import stored_status
from runner.sweep.objective import Objective
from runner.sweep.plan import Plan
from runner.sweep.spec import JobSpec, Run
from runner.sweep.titles import study_text

if TYPE_CHECKING:
    from runner.sweep.search import Search

_FAILURES_LISTED = 50


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


class Sweep:
    """A grid's jobs are known at the start. A search's come a few at a time."""

    def __init__(self, terminal: Terminal, plan: Plan, run: Run, arguments: list[str]) -> None:
        self.run = run
        self.jobs: dict[str, JobSpec] = {}
        self._terminal = terminal
        self._plan = plan
        self._missing: list[JobSpec] = []
        self._stale: list[tuple[JobSpec, list[str]]] = []
        command = command_line([argument for argument in arguments if not argument.startswith("output=")])
        self._resume = f"{command} {shlex.quote(output_override(run.folder))}"
        self._entry: dict[str, object] = {"command": command, "title": plan.title}
        self._entry["description"] = study_text(plan.command, "description")
        self._entry["objective"] = plan.options.objective
        self._entry["started_at"] = datetime.now(UTC).isoformat()
        if any(spec.repeats_goal for spec in plan.jobs):
            self._entry["stopped_when_sure"] = True  # `compare` allows for that
        machines = readable_statuses(run.folder)
        self._progress = SweepProgress(terminal, machines, plan.command.is_search)
        self._objective = Objective(plan.options.objective, run) if plan.options.objective else None

    def run_all(self, search: "Search | None") -> int:
        say, plan = self._terminal.say, self._plan
        missing = self._add([] if search else plan.jobs)
        if len(missing) < len(self.jobs):
            say(f"Resuming: {len(self.jobs) - len(missing)} of {len(self.jobs)} jobs are already done.")
        warn_of_stale(self._terminal, self._stale)
        if len(missing) > 1 or search:  # now, since a killed process cannot say it later
            doing = "Searching. If it is" if search else f"Running {len(missing)} jobs. If they are"
            say(f"{doing} cut short, resume with:\n  {self._resume}")
        stopped_by = None
        try:
            with _stopping_on_signals(), self._progress, self._hooks():
                if search and self._objective:
                    search.run(self.run, self._objective, self._launch, say)
                    warn_of_stale(self._terminal, self._stale)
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
            firsts, paired, self._launch, partial(stored_result, self.run.folder, paired), self.run.on_cluster
        )
        warn_of_stale(self._terminal, self._stale[known:])
        for line in endings(groups):
            self._terminal.say(line)

    def _add(self, specs: list[JobSpec]) -> list[JobSpec]:
        """Returns those to run."""
        new = list({spec.id: spec for spec in specs if spec.id not in self.jobs}.values())
        self.jobs |= {spec.id: spec for spec in new}
        slots = {spec.id: slot for spec in new if (slot := spec.slot)}
        with failing_as(f"Cannot write to output={self.run.folder}", "Name another folder."):
            add_command(self.run.folder, self._entry | {"job_ids": list(self.jobs), "slots": slots})
        missing, stale = missing_and_stale(new, self.run.folder)
        self._missing += missing
        self._stale += stale
        self._progress.total += len(missing)
        catch_up_csv(self._terminal, new, self.run)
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
        (answer := Answer([] if is_search else jobs)).show(terminal)
        if answer.is_long and merged and len({spec.label for spec in specs}) > 1 and not self._objective:
            show_leads(terminal, run.folder)
        if self._objective and specs:
            if not is_search:
                terminal.items("These give the objective no value", self._objective.score_all(specs))
            terminal.say(f"\n{self._objective.verdict()}", "bold")
        return is_complete and (not self._objective or self._objective.has_values)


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

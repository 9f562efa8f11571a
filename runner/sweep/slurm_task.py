"""What one Slurm task does on its node, and how the submitting command learns of it."""

import os
import pickle
import signal
import traceback
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import UncompletedJobError

from runner.errors import InputError
from runner.files import replacing
from runner.results.status import Status, job_folders
from runner.results.store import write_merged
from runner.sweep.keeper import stored_status
from runner.sweep.launchers import run_one
from runner.sweep.spec import JobSpec, Run


@dataclass
class Outcome:
    statuses: dict[str, Status] = field(default_factory=dict)
    stored: dict[str, Status | None] = field(default_factory=dict)  # an earlier attempt's, if that was better
    fault: str = ""


@dataclass(frozen=True)
class Task:
    """Runs its jobs one after another, each in a fresh process."""

    run: Run
    specs: list[JobSpec]
    expected_jobs: int
    fail_fast: bool
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def outcome_file(self) -> Path:
        return self.run.folder / ".tasks" / self.name

    def outcome(self) -> Outcome | None:
        try:
            outcome: Outcome = pickle.loads(self.outcome_file.read_bytes())
        except OSError:
            return None
        return outcome

    def __call__(self) -> None:
        # Preemption announces itself with SIGTERM. As submitit does, work on until Slurm really stops us.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        outcome = Outcome()
        try:
            self._run_jobs(outcome)
        except (UncompletedJobError, OSError, InputError):  # the first is the task's time limit
            self._leave(outcome)
            raise
        except Exception as fault:
            traceback.print_exc()
            outcome.fault = f"{fault}\n{traceback.format_exc()}"
            self._leave(outcome)
            raise SystemExit(os.EX_SOFTWARE) from None
        self._leave(outcome)
        if failed := [status for status in outcome.statuses.values() if status.state == "failed"]:
            raise RuntimeError(
                "\n".join(f"job {one.job_id} failed: {' '.join(one.errors + one.warnings)}" for one in failed)
            )

    def checkpoint(self) -> Any:
        """Submitit requeues a preempted task that has this method."""
        return submitit.helpers.DelayedSubmission(self)

    def _run_jobs(self, outcome: Outcome) -> None:
        for spec in self.specs:
            status = outcome.statuses[spec.id] = run_one(self.run, spec)
            outcome.stored[spec.id] = stored_status(self.run.folder, spec)
            if self.fail_fast and status.state == "failed":
                break
        if len(job_folders(self.run.folder)) >= self.expected_jobs:  # the submitter may not be waiting
            write_merged(self.run.folder)

    def _leave(self, outcome: Outcome) -> None:
        self.outcome_file.parent.mkdir(exist_ok=True)
        with replacing(self.outcome_file) as scratch:
            scratch.write_bytes(pickle.dumps(outcome))

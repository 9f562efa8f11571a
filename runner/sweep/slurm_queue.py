"""Getting tasks into Slurm's queue, within the site's limits, and seeing them leave it."""

import io
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from typing import Any, NamedTuple

from submitit.core.utils import FailedJobError, FailedSubmissionError

from runner.sweep.slurm_task import Task

_MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001
_TOO_LONG = "Invalid job array specification"
# A limit of the QOS or of the association, or the whole cluster's MaxJobCount.
_FULL = re.compile(r"\w*(Max|Grp)Submit\w*|Resource temporarily unavailable")


class Refused(Exception):
    """In Slurm's words, and waiting will not change them."""


class Submitted(NamedTuple):
    task: Task
    job: Any  # submitit's


class Queue:
    """Sites do not all publish their limits, so an array that meets one is halved until it is accepted."""

    def __init__(self, executor: Any, tasks: Sequence[Task], say: Callable[[str], None]) -> None:
        self.unsubmitted = list(tasks)
        self.queued: dict[str, Submitted] = {}
        self._executor, self._say = executor, say
        self._size = self._longest = _MAX_ARRAY
        self._was_full = False

    def fill(self) -> None:
        while batch := self.unsubmitted[: self._size]:
            try:
                with redirect_stderr(io.StringIO()):  # submitit prints each refusal
                    jobs = self._executor.submit_array(batch)
            except (FailedSubmissionError, FailedJobError) as error:
                refusal = str(error).strip()
                is_too_long, limit = _TOO_LONG in refusal, _FULL.search(refusal)
                if len(batch) > 1 and (is_too_long or limit):
                    self._size = len(batch) // 2
                    self._longest = self._size if is_too_long else self._longest
                    continue
                if not limit or not (self.queued or _can_drain(limit[0])):
                    raise Refused(refusal) from None
                self._tell_of(limit[0])
                return
            self.queued |= {job.job_id: Submitted(task, job) for task, job in zip(batch, jobs, strict=True)}
            del self.unsubmitted[: len(batch)]
            self._size = min(2 * len(batch), self._longest)
            self._say(f"Submitted Slurm job {jobs[0].job_id.split('_')[0]} with {len(batch)} task(s).")

    def departed(self) -> list[Submitted]:
        """Those that have left since the last call. Asks squeue, which needs no accounting database."""
        listed = _listed(f"--jobs={','.join(self._arrays())}") if self.queued else None
        left = [] if listed is None else [name for name in self.queued if name not in listed]
        return [self.queued.pop(name) for name in left]

    def cancel(self) -> None:
        if self.queued:
            _slurm("scancel", *self._arrays())

    def _arrays(self) -> list[str]:
        return sorted({name.split("_")[0] for name in self.queued})

    def _tell_of(self, limit: str) -> None:
        if not self._was_full:
            self._was_full = True
            self._say(
                f"Slurm takes no more tasks for now ({limit}). The other {len(self.unsubmitted)} follow "
                "as the queue drains, so keep this command running. A higher jobs_per_task needs fewer."
            )


def _can_drain(limit: str) -> bool:
    """A user's own limit that is met with no job in the queue is 0, as for a wrong account."""
    is_own = "PerUser" in limit or limit.startswith("AssocMax")
    return not is_own or _listed(f"--user={os.getuid()}") != set()


def _listed(which: str) -> set[str] | None:
    """None while the controller is busy."""
    answer = _slurm("squeue", "--noheader", "--all", "--array", "--format=%i", which)
    return None if answer.returncode and "Invalid job id" not in answer.stderr else set(answer.stdout.split())


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    """Without the user's own defaults, such as SQUEUE_STATES, which would hide tasks."""
    variables = {
        name: text for name, text in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    return subprocess.run(command, capture_output=True, text=True, check=False, env=variables)

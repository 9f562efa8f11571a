"""Submitting jobs as Slurm arrays, as hydra-submitit-launcher's `submitit_slurm` config describes them.

That launcher's own `launch` always waits, and reports a job that raised as COMPLETED, so the
arrays go to submitit from here.
"""

import shutil
import signal
import subprocess
import time
from dataclasses import dataclass, fields
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import DictConfig, OmegaConf
from submitit.core.utils import FailedSubmissionError

from runner.errors import InputError
from runner.results.status import job_folders
from runner.results.store import write_merged
from runner.sweep.composer import hydra_errors
from runner.sweep.events import Listener
from runner.sweep.keeper import stored_status
from runner.sweep.launchers import run_one
from runner.sweep.plan import Plan
from runner.sweep.spec import JobSpec, Run

_MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001
_SLOWEST_POLL_SECONDS = 30


@dataclass(frozen=True)
class _Task:
    run: Run
    expected_jobs: int

    def __call__(self, spec: JobSpec) -> None:
        # Preemption announces itself with SIGTERM. As submitit does, work on until Slurm really stops us.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        status = run_one(self.run, spec)
        if len(job_folders(self.run.folder)) >= self.expected_jobs:  # the submitter may not be waiting
            write_merged(self.run.folder)
        if status.state == "failed":
            raise RuntimeError(f"job {spec.id} failed: {' '.join(status.errors + status.warnings)}")

    def checkpoint(self, spec: JobSpec) -> Any:
        """Submitit requeues a preempted task that has this method."""
        return submitit.helpers.DelayedSubmission(self, spec)


def check_slurm() -> None:
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("The Slurm launcher needs sbatch and srun on PATH. Run this on a login node.")


def run_on_slurm(run: Run, specs: list[JobSpec], plan: Plan, listener: Listener) -> None:
    earlier = {spec.id: stored_status(run.folder, spec) for spec in specs}
    expected = len({folder.name for folder in job_folders(run.folder)}.union(earlier))
    executor = _executor(run, plan.hydra_config, max(spec.settings.threads or 1 for spec in specs))
    queued: dict[str, tuple[JobSpec, Any]] = {}
    try:
        for start in range(0, len(specs), _MAX_ARRAY):
            batch = specs[start : start + _MAX_ARRAY]
            tasks = _submit(executor, _Task(run, expected), batch)
            queued |= {task.job_id: (spec, task) for spec, task in zip(batch, tasks, strict=True)}
            listener.say(f"Submitted Slurm job {tasks[0].job_id.split('_')[0]} with {len(batch)} task(s).")
        if not plan.options.wait:
            queued.clear()
        pause = 1.0
        while queued:
            time.sleep(pause)
            pause = min(pause * 1.1, _SLOWEST_POLL_SECONDS)
            listener.tick()
            for task_id in sorted(queued.keys() - _still_queued(queued)):
                spec, task = queued.pop(task_id)
                status = stored_status(run.folder, spec)
                if status is None or (status == earlier[spec.id] and not spec.is_settled_by(status)):
                    status = spec.new_status(
                        f"Slurm task {task_id} ended with no result. See {task.paths.stdout}"
                    )
                listener.ended(spec, status)
                if plan.options.fail_fast and status.state == "failed":
                    return
    finally:
        if queued:
            subprocess.run(["scancel", *_arrays(queued)], check=False)


def _submit(executor: Any, task: _Task, batch: list[JobSpec]) -> list[Any]:
    try:
        return list(executor.map_array(task, batch))
    except (FailedSubmissionError, submitit.core.utils.FailedJobError) as error:
        raise InputError(
            f"Slurm refused the submission. Check hydra.launcher.*: {str(error).strip()}"
        ) from None


def _executor(run: Run, config: DictConfig, threads: int) -> Any:
    # Submitit and Slurm would expand a % in the path, and every node must see the folder.
    folder = next(place for place in (run.folder, *run.folder.parents) if "%" not in str(place))
    config.hydra.sweep.dir = str(folder).replace("${", r"\${")
    with hydra_errors():
        settings: Any = OmegaConf.to_container(config.hydra.launcher, resolve=True)
    del settings["_target_"]
    executor = submitit.AutoExecutor(
        settings.pop("submitit_folder"), "slurm", slurm_max_num_timeout=settings.pop("max_num_timeout")
    )
    if not (settings["cpus_per_task"] or settings["cpus_per_gpu"]):
        settings["cpus_per_task"] = threads
    common = {field.name for field in fields(BaseQueueConf)}
    executor.update_parameters(
        **{key if key in common else f"slurm_{key}": settings[key] for key in settings}
    )
    return executor


def _arrays(queued: dict[str, Any]) -> list[str]:
    return sorted({task_id.split("_")[0] for task_id in queued})


def _still_queued(queued: dict[str, Any]) -> set[str]:
    """Asks squeue, which unlike sacct needs no accounting database."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--jobs={','.join(_arrays(queued))}"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode and "Invalid job id" not in answer.stderr:
        return set(queued)  # the controller is busy; ask again later
    return set(answer.stdout.split())

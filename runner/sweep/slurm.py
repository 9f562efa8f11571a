"""Submitting jobs as Slurm arrays, as hydra-submitit-launcher's `submitit_slurm` config describes them.

That launcher's own `launch` always waits, and reports a job that raised as COMPLETED, so the
arrays go to submitit from here.
"""

import shutil
import time
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import DictConfig, OmegaConf

from runner.config.interpolation import hydra_errors
from runner.errors import InputError
from runner.results.status import Status, job_folders
from runner.sweep.events import Listener
from runner.sweep.keeper import stored_status
from runner.sweep.plan import Plan
from runner.sweep.slurm_queue import Queue, Refused, Submitted
from runner.sweep.slurm_task import Task
from runner.sweep.spec import JobSpec, Run

_Stored = dict[str, Status | None]

_FASTEST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 1.0, 30.0
_FILES_APPEAR_SECONDS = 120  # NFS may keep an old listing for a minute


def check_slurm() -> None:
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("The Slurm launcher needs sbatch and srun on PATH. Run this on a login node.")


def run_on_slurm(run: Run, specs: list[JobSpec], plan: Plan, listener: Listener) -> None:
    earlier = {spec.id: stored_status(run.folder, spec) for spec in specs}
    expected = len({folder.name for folder in job_folders(run.folder)}.union(earlier))
    executor = _executor(run, plan.command.hydra_config, max(spec.settings.threads or 1 for spec in specs))
    options, size = plan.options, plan.options.jobs_per_task
    tasks = [
        Task(run, specs[at : at + size], expected, options.fail_fast) for at in range(0, len(specs), size)
    ]
    queue = Queue(executor, tasks, listener.say)
    try:
        for spec, status in _follow(queue, earlier, options.wait, listener):
            listener.ended(spec, status)
            if options.fail_fast and status.state == "failed":
                return
        queue.queued.clear()  # with wait=false, they stay
    finally:
        queue.cancel()


def _follow(
    queue: Queue, earlier: _Stored, wait: bool, listener: Listener
) -> Iterator[tuple[JobSpec, Status]]:
    """Submit the tasks, and give each job as it ends."""
    all_tasks, pause = len(queue.unsubmitted), _FASTEST_POLL_SECONDS
    departed: list[Submitted] = []
    deadlines: list[tuple[Submitted, float]] = []
    while True:
        try:
            if departed or not queue.queued:
                queue.fill()
        except Refused as refusal:
            message = f"Slurm refused the submission. Check hydra.launcher.*: {refusal}"
            if len(queue.unsubmitted) == all_tasks:
                raise InputError(message) from None
            yield from ((spec, spec.new_status(message)) for task in queue.unsubmitted for spec in task.specs)
            queue.unsubmitted.clear()
        if not (queue.unsubmitted or (wait and (queue.queued or deadlines))):
            return
        time.sleep(pause if queue.queued or queue.unsubmitted else _FASTEST_POLL_SECONDS)
        pause = min(pause * 1.1, _SLOWEST_POLL_SECONDS)
        listener.tick()
        departed = queue.departed()
        due = deadlines + [(one, time.monotonic() + _FILES_APPEAR_SECONDS) for one in departed]
        deadlines = []
        for one, deadline in due:
            if endings := _endings(one, earlier, is_overdue=time.monotonic() > deadline):
                yield from endings
            else:
                deadlines.append((one, deadline))


def _endings(departed: Submitted, earlier: _Stored, is_overdue: bool) -> list[tuple[JobSpec, Status]]:
    """Nothing while this machine does not yet see all that the task wrote."""
    task, job = departed
    outcome = task.outcome()
    if outcome and outcome.fault:
        raise RuntimeError(outcome.fault)
    seen = {spec.id: stored_status(task.run.folder, spec) for spec in task.specs}
    if not (is_overdue or (outcome and all(seen[name] == there for name, there in outcome.stored.items()))):
        return []
    task.outcome_file.unlink(missing_ok=True)

    def status_of(spec: JobSpec) -> Status:
        stored = seen[spec.id]
        if outcome and spec.id in outcome.stored and stored == outcome.stored[spec.id]:
            return outcome.statuses[spec.id]
        if stored and (stored != earlier[spec.id] or spec.is_settled_by(stored)):
            return stored
        return spec.new_status(f"Slurm task {job.job_id} ended with no result. See {job.paths.stdout}")

    return [(spec, status_of(spec)) for spec in task.specs]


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

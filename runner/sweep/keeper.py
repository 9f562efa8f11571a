"""The process that watches over one job: it takes the leases, starts the worker, ends it, and stores it.

It runs no workload code, so it outlives any crash of the worker. It also outlives the sweep for long
enough to clean up.
"""

import os
import shutil
import signal
import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from runner.config.options import build
from runner.device import environment
from runner.errors import InputError
from runner.plugins.discovery import find_workload
from runner.results.status import Status, read_status
from runner.sweep import attempts, events, placement, processes
from runner.sweep.leases import Lease, claim_job
from runner.sweep.spec import JobSpec, Run
from runner.sweep.worker import Assignment, work
from runner.units import WritablePath

STOP = signal.SIGRTMIN  # from the sweep, or from the kernel when the sweep has died
_INTERRUPTS = (STOP, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2)


class _Interrupted(Exception):
    pass


def keep(run: Run, spec: JobSpec, pipe: int) -> None:
    """Send the job's status down the pipe, unless it was interrupted."""
    try:
        status = _run_once(run, spec, pipe)
    except _Interrupted:
        return
    except (OSError, InputError) as error:
        status = spec.new_status(f"The job could not be run or stored: {error}")
    except Exception as fault:
        events.send(pipe, fault=f"{fault!r} in the keeper of job {spec.id}\n{traceback.format_exc()}")
        return
    events.send(pipe, status=status.to_json())


def _run_once(run: Run, spec: JobSpec, pipe: int) -> Status:
    def on_wait(reason: str) -> None:
        events.send(pipe, waiting=reason)

    claim_job(run.folder, spec.id, on_wait)
    attempts.restore(run, spec)
    if (stored := stored_status(run.folder, spec)) and spec.is_settled_by(stored):
        return stored
    try:
        lease: Lease | InputError = _take_lease(run, spec, on_wait)
        at_start = [(one, one.check(run.csv, None)) for one in spec.inputs]
    except InputError as refusal:
        lease = refusal

    # From here on an interrupt waits its turn, so that nothing is left half done.
    interrupts = {number for number in _INTERRUPTS if signal.getsignal(number) != signal.SIG_IGN}
    signal.pthread_sigmask(signal.SIG_BLOCK, {*interrupts, signal.SIGCHLD})
    staging = run.staging_folder(spec)
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir(parents=True)
        started_at, began = datetime.now(UTC).isoformat(timespec="microseconds"), time.monotonic()
        if isinstance(lease, Lease):
            status = _supervise(run, spec, lease, pipe, interrupts)
            try:
                for one, stamps in at_start:
                    one.check(run.csv, stamps)
                if (staging / "results.parquet").exists():
                    _check_writable_inputs(run, spec)
            except InputError as change:
                status = _without_rows(run, spec, str(change))
        else:
            status = spec.new_status(str(lease))
        status.started_at, status.seconds = status.started_at or started_at, time.monotonic() - began
        return attempts.store(run, spec, status)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def stored_status(run_folder: Path, spec: JobSpec) -> Status | None:
    """A job whose status is damaged counts as not run."""
    with suppress(InputError):
        return read_status(run_folder / "jobs" / spec.id)
    return None


def _take_lease(run: Run, spec: JobSpec, on_wait: events.OnWait) -> Lease:
    workload = find_workload(spec.workload)
    os.chdir(run.working_folder)
    gpus = placement.eligible_gpus(workload, build(workload.options, spec.options, "workload"), spec.device)
    ordered = environment.idle_first(gpus) if spec.device == "any" else gpus
    return Lease(workload.exclusive and run.jobs == 1, ordered, on_wait)


def _supervise(run: Run, spec: JobSpec, lease: Lease, pipe: int, interrupts: set[signal.Signals]) -> Status:
    staging = run.staging_folder(spec)
    log = os.open(staging / "job.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    assignment = Assignment(run, spec, lease, log, pipe, os.memfd_create("status"))
    events.send(pipe, progress=0.0, doing="")
    processes.adopt_orphans()
    try:
        worker = processes.fork(lambda: work(assignment), signal.SIGKILL)
        ending = _wait(worker, spec.timeout, interrupts)
    finally:
        processes.kill_descendants()
    report = os.pread(assignment.status_descriptor, os.fstat(assignment.status_descriptor).st_size, 0)
    with suppress(InputError):
        return Status.from_json(report, "the worker's report")
    if signal.sigtimedwait(interrupts, 0):  # the signal that killed the worker went to all of us
        raise _Interrupted
    return _without_rows(run, spec, f"The job's process {ending}.")


def _check_writable_inputs(run: Run, spec: JobSpec) -> None:
    """By running, the workload may have learned that it only reads some of them."""
    workload = find_workload(spec.workload)
    if not (workload.inputs and spec.writable_inputs):
        return
    paths = workload.inputs(build(workload.options, spec.options, "workload"))
    only_read = {Path(path).absolute() for path in paths if not isinstance(path, WritablePath)}
    for one in spec.writable_inputs:
        if one.path in only_read:
            one.check(run.csv, None)


def _without_rows(run: Run, spec: JobSpec, error: str) -> Status:
    for name in ("results.parquet", "samples.parquet"):
        (run.staging_folder(spec) / name).unlink(missing_ok=True)
    return spec.new_status(error)


def _wait(worker: int, timeout: float | None, interrupts: set[signal.Signals]) -> str:
    deadline = time.monotonic() + (timeout or float("inf"))
    while (remaining := deadline - time.monotonic()) > 0:
        received = signal.sigtimedwait({*interrupts, signal.SIGCHLD}, min(remaining, 3600))
        if received and received.si_signo in interrupts:
            raise _Interrupted
        pid, wait_status = os.waitpid(worker, os.WNOHANG)
        if pid:
            return f"{processes.describe_exit(wait_status)} before the workload had finished"
    return f"ran past its timeout of {timeout:g} s and was stopped. Raise timeout if it needs longer"

"""The process that watches over one job: it takes the leases, starts the worker, ends it, and stores it.

It runs no workload code, so it outlives any crash of the worker. It also outlives the sweep for long
enough to clean up.
"""

import os
import shutil
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import yaml

from runner.config.options import build
from runner.device import environment
from runner.errors import InputError
from runner.files import flush_to_disk
from runner.plugins.discovery import find_workload
from runner.results import classic_csv
from runner.results.status import Status, read_status
from runner.sweep import events, placement, processes
from runner.sweep.leases import Lease, claim_job
from runner.sweep.spec import JobSpec, Run
from runner.sweep.worker import Assignment, work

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
    events.send(pipe, status=status.to_json())


def _run_once(run: Run, spec: JobSpec, pipe: int) -> Status:
    def on_wait(reason: str) -> None:
        events.send(pipe, waiting=reason)

    claim_job(run.folder, spec.id, on_wait)
    if (stored := stored_status(run.folder, spec)) and spec.is_settled_by(stored):
        return stored
    try:
        lease: Lease | InputError = _take_lease(run, spec, on_wait)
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
        else:
            status = spec.new_status(str(lease))
        status.started_at, status.seconds = status.started_at or started_at, time.monotonic() - began
        return _commit(run, spec, status)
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
    for unfinished in ("results.parquet", "samples.parquet"):
        (staging / unfinished).unlink(missing_ok=True)
    return spec.new_status(f"The job's process {ending}.")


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


def _commit(run: Run, spec: JobSpec, status: Status) -> Status:
    """Move the finished folder into jobs/ with one rename."""
    staging, final = run.staging_folder(spec), run.job_folder(spec)
    for messages in (status.errors, status.warnings, status.notes, status.skipped):
        messages[:] = [message.replace(str(staging), str(final)) for message in messages]
    for entry in status.answer:
        entry["text"] = entry["text"].replace(str(staging), str(final))
    try:
        with (staging / "job.log").open("a", errors="backslashreplace") as log:
            log.writelines(f"FAILED: {error}\n" for error in status.errors)
        (staging / "config.yaml").write_text(
            yaml.safe_dump(spec.config, sort_keys=False, default_flow_style=None)
        )
        (staging / "status.json").write_text(status.to_json())
        for path in [*staging.iterdir(), staging]:
            if path.is_file() or path == staging:
                flush_to_disk(path)
        lines = _new_csv_lines(run, spec)
        _replace_folder(staging, final)
    except OSError as error:
        status.state = "failed"
        status.errors.append(f"The job could not be stored in {run.folder}: {error.strerror}.")
        return status
    try:
        if run.csv and lines:
            classic_csv.append(run.csv, lines)
    except (OSError, InputError) as error:
        status.warnings.append(f"The job is stored, but was not appended to {run.csv}: {error}")
    return status


def _new_csv_lines(run: Run, spec: JobSpec) -> list[list[str]]:
    """Leaves out what an earlier, partly failed attempt has appended."""
    if not run.csv:
        return []
    metrics = find_workload(spec.workload).api_metrics
    earlier = classic_csv.lines_of(run.job_folder(spec) / "results.parquet", metrics)
    lines = classic_csv.lines_of(run.staging_folder(spec) / "results.parquet", metrics)
    return [line for key, line in lines.items() if key not in earlier]


def _replace_folder(staging: Path, final: Path) -> None:
    discarded = staging.with_suffix(".old")
    shutil.rmtree(discarded, ignore_errors=True)
    with suppress(FileNotFoundError):
        final.rename(discarded)
    staging.rename(final)
    flush_to_disk(final.parent)
    shutil.rmtree(discarded, ignore_errors=True)

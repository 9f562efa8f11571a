"""The process in which one job's workload runs."""

import ctypes
import faulthandler
import gc
import logging
import os
import pickle
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial

from runner.config.options import build
from runner.device import Host, environment, open_device
from runner.errors import InputError
from runner.plugins.code import describe_code, digest_of
from runner.plugins.discovery import find_workload, load_plugins
from runner.plugins.job import Job, run_rounds
from runner.results.recorder import Recorder
from runner.results.status import Status
from runner.sweep import events, placement, shared_keys
from runner.sweep.leases import Lease
from runner.sweep.processes import flush_output, python_command
from runner.sweep.spec import JobSpec, Run
from runner.sweep.variables import environment_with

_PROGRESS_SECONDS = 0.1
_CUDA_ERROR_NOT_INITIALIZED = 3


@dataclass(frozen=True)
class Assignment:
    run: Run
    spec: JobSpec
    lease: Lease
    log_descriptor: int
    events_descriptor: int
    status_descriptor: int  # an anonymous file, which a full disk cannot keep from being written


@cache
def preload(for_devices: bool) -> None:
    """Pay once, before forking, for the imports and first calls that every job needs."""
    if for_devices:
        import numpy as np
        import pynvml  # noqa: F401

        import runner.timing  # noqa: F401

        np.percentile([0.0], 50)
    environment.software()
    _cuda_started()
    gc.freeze()  # else each child's first collection copies every page of the heap


def work(assignment: Assignment) -> None:
    """The entry point after the fork."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(assignment.log_descriptor, 1)
    os.dup2(assignment.log_descriptor, 2)
    if assignment.spec.variables or _cuda_started():
        _restart_interpreter(assignment)
    _run_and_report(assignment)


def _run_and_report(assignment: Assignment) -> None:
    sys.stdout, sys.stderr = (os.fdopen(fd, "w", 1, errors="replace", closefd=False) for fd in (1, 2))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", force=True)
    faulthandler.enable()
    gc.set_threshold(700)  # collect often again, since garbage may hold device memory
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()  # a fork would give every repeat the same numbers
    worker, status = os.getpid(), assignment.spec.new_status()
    try:
        _run(assignment, status)
    except BaseException as error:
        status.state = "failed"
        status.errors.append(_explain(error))
        status.answer.clear()
        with suppress(OSError):
            traceback.print_exc()
            for written in ("results.parquet", "samples.parquet"):
                (assignment.run.staging_folder(assignment.spec) / written).unlink(missing_ok=True)
    flush_output()
    if os.getpid() == worker:
        os.write(assignment.status_descriptor, status.to_json().encode())


def _run(assignment: Assignment, status: Status) -> None:
    run, spec, gpu = assignment.run, assignment.spec, assignment.lease.gpu
    status.started_at = datetime.now(UTC).isoformat(timespec="microseconds")
    logging.getLogger("runner").info("job %s: %s, repeat %d", spec.id, spec.label, spec.repeat)
    os.chdir(run.working_folder)
    workload = find_workload(spec.workload)
    # Again, since a cluster's task may start days later.
    status.code = describe_code(spec.workload, spec.variables) | spec.group_digests
    options = build(workload.options, spec.options, "workload")
    groups = {key: build(group.schema, spec.groups[key], key) for key, group in workload.groups.items()}
    settings = replace(spec.settings, groups=groups, gpu=gpu)
    if run.on_cluster:
        status.submitted_code = spec.code
        placement.run_check(workload, options, settings, gpu)
    if cpus := shared_keys.pinned_cpus(spec.pin, settings.threads or 1):
        os.sched_setaffinity(0, cpus)

    status.environment = environment.capture(gpu)
    device = None if spec.device is None else open_device(gpu.ordinal if gpu else "host")
    if device and not isinstance(device, Host):
        device.make_current()
    if gpu and not device:  # the workload hands its GPU to programs that it starts
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    labels = {"job_id": spec.id, "repeat": spec.repeat}
    if device and not workload.device_label:
        labels["device"] = device.label
    recorder = Recorder(replace(spec.columns, values={**spec.columns.values, **labels}))  # type: ignore[dict-item]
    folder = run.staging_folder(spec)
    job = Job(settings, status, recorder, folder, device, cpus, _Progress(assignment))
    # A model's figures do not depend on the host, unless this job first records a program for it.
    is_modelled = bool(workload.device_label) and not workload.needs_gpu_for(options)
    rounds = partial(run_rounds, partial(workload.run, options), job)
    if run.hooks is None:
        rounds()
    else:
        from runner.sweep.hooks import around_job

        around_job(run, spec, status, rounds)
    if device:
        device.synchronize()  # a kernel's fault shows only now

    if gpu:
        status.environment["after"] = environment.gpu_state(gpu)
    if workload.exclusive and (device or not (is_modelled or (recorder and recorder.is_exact))):
        status.warnings += environment.doubts(status.environment, settings.threads or 1)
    if recorder:
        keys = ("hostname", "runner_version", *(("gpu_name", "driver_version") if device else ()))
        provenance = {key: status.environment.get(key) for key in keys} | run.tags
        provenance["code_digest"] = digest_of(status.code)
        recorder.write(
            folder,
            provenance | {"started_at": status.started_at, "had_company": assignment.lease.had_company()},
        )
    status.state = "failed" if status.errors else "skipped" if status.skipped and not recorder else "done"


class _Progress:
    def __init__(self, assignment: Assignment) -> None:
        self._descriptor = assignment.events_descriptor
        self._next = 0.0

    def __call__(self, fraction: float, doing: str) -> None:
        if (now := time.monotonic()) >= self._next:
            self._next = now + _PROGRESS_SECONDS
            events.send(self._descriptor, progress=float(fraction), doing=str(doing)[:200])


def _explain(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"The workload called sys.exit({error.code!r}) before it had finished."
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


@cache
def _cuda_started() -> bool:
    """True if a plugin started CUDA on import. A forked child could then neither use it nor tell."""
    try:
        library = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return False
    return bool(library.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _CUDA_ERROR_NOT_INITIALIZED)


def _restart_interpreter(assignment: Assignment) -> None:
    """The linker and Python read their variables as a process starts, so setting them now is too late."""
    handover = os.memfd_create("assignment", 0)
    os.write(handover, pickle.dumps(assignment))
    for descriptor in (
        assignment.events_descriptor,
        assignment.status_descriptor,
        assignment.lease.descriptor,
    ):
        os.set_inheritable(descriptor, True)
    variables = assignment.spec.variables
    command = python_command(f"import {__name__} as w; w.resume({handover})", "PYTHONPATH" not in variables)
    os.chdir(assignment.run.working_folder)
    os.execve(sys.executable, command, environment_with(variables))


def resume(handover: int) -> None:
    """The entry point after `_restart_interpreter`."""
    assignment = pickle.loads(os.pread(handover, os.fstat(handover).st_size, 0))
    load_plugins(assignment.run.plugin_files)
    _run_and_report(assignment)
    os._exit(0)

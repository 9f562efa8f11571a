"""Replay: a real program's allocations, in their recorded order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import runner
from runner.memory.logs import AllocationLog, read_log
from runner.memory.operations import operations_of
from runner.units import format_size
from runner.workloads.allocator.contenders import Contender, contenders, record_fit
from runner.workloads.allocator.options import Options
from runner.workloads.allocator.playback import OutOfMemory, play, sample_peak_reserved


def run(options: Options, job: "runner.Job") -> None:
    log = replace(read_log(options.trace_path, options.gpu), recording=None)
    for note in log.notes:
        job.note(note)
    for warning in log.warnings:
        job.warn(warning)
    if log.failures:
        last = log.failures[-1]
        job.warn(
            f"The recorded program ran out of memory at event {last.position + 1}, asking for "
            f"{format_size(last.size)}. A replay leaves failed requests out, so it does not show that the "
            "program fits. workload.scenario=fit keeps them."
        )
    compare_on(options, job, [log])


def compare_on(options: Options, job: "runner.Job", logs: Sequence[AllocationLog]) -> None:
    """Measure each allocator on the logs, which have a thread each."""
    chosen = contenders(options, job, operations_of(job.device))
    for done, contender in enumerate(chosen):
        job.progress(done, len(chosen), contender.name)
        case = contender.case
        job.record("allocations", sum(log.allocations for log in logs), unit="count", exact=True, **case)
        job.record("frees", sum(log.frees for log in logs), unit="count", exact=True, **case)
        if len(logs) == 1:  # with more threads, the peaks depend on how they happen to interleave
            job.record("peak_live_bytes", logs[0].peak_live_bytes, unit="B", exact=True, **case)
        try:
            _measure(job, contender, logs)
        except OutOfMemory as shortage:
            log = logs[shortage.thread]
            thread = f" on thread {shortage.thread}" if len(logs) > 1 else ""
            record_fit(job, f"at {log.describe(shortage.event)}{thread}", case)
            event = max(0, shortage.event - log.prelude + 1)
            job.record("out_of_memory_event", event, unit="count", **case)
        else:
            record_fit(job, None, case)


def _measure(job: "runner.Job", contender: Contender, logs: Sequence[AllocationLog]) -> None:
    # Twice, so that the total holds no clock reads, which cost as much as a cached allocation.
    each = play(contender, logs, time_calls=True, cpus=job.cpus)
    whole = play(contender, logs, time_calls=False, cpus=job.cpus)
    reserved = None
    if len(logs) == 1:
        reserved = whole.peak_reserved_bytes or sample_peak_reserved(contender, logs[0])

    case, timer = contender.case, contender.timer
    assert each.microseconds is not None
    allocates = np.array([log.allocates[log.prelude :] for log in logs])
    for metric, chosen in (("allocate", allocates), ("free", ~allocates)):
        if chosen.any():
            job.record(metric, np.where(chosen, each.microseconds, np.nan), unit="us", timer=timer, **case)
    job.record("total_time", whole.wall_microseconds, unit="us", timer=timer, **case)
    job.record("throughput", allocates.size / whole.wall_microseconds * 1e6, unit="1/s", timer=timer, **case)
    if reserved is None:
        return
    live = logs[0].peak_live_bytes
    if contender.name == "libc":
        reserved = max(reserved, live)  # it counts the blocks in its thread cache as used from the start
    elif reserved < live:
        job.warn(
            f"Another process freed GPU memory, so {contender.name} has no peak_reserved_bytes. Run again."
        )
        return
    job.record("peak_reserved_bytes", reserved, unit="B", better="lower", **case)
    job.record("reserved_to_live", reserved / live, unit="ratio", better="lower", **case)

"""The metrics of `replay` and `random`: one allocator on logs that have a thread each."""

from collections.abc import Sequence

import numpy as np

import runner
from runner.memory.logs import AllocationLog
from runner.workloads.allocator.contenders import Contender, record_fit
from runner.workloads.allocator.playback import play, sample_peak_reserved


def record_counts(job: "runner.Job", contender: Contender, logs: Sequence[AllocationLog]) -> None:
    case = contender.case
    job.record("allocations", sum(log.allocations for log in logs), unit="count", exact=True, **case)
    job.record("frees", sum(log.frees for log in logs), unit="count", exact=True, **case)
    if len(logs) == 1:  # with more threads, the peaks depend on how they happen to interleave
        job.record("peak_live_bytes", logs[0].peak_live_bytes, unit="B", exact=True, **case)


def record_shortage(
    job: "runner.Job", contender: Contender, log: AllocationLog, event: int, thread: str = ""
) -> int:
    """Returns the event as users count them."""
    record_fit(job, f"at {log.describe(event)}{thread}", contender.case)
    number = max(0, event - log.prelude + 1)
    job.record("out_of_memory_event", number, unit="count", **contender.case)
    return number


def measure(
    job: "runner.Job", contender: Contender, logs: Sequence[AllocationLog]
) -> tuple[float, int | None]:
    """The total microseconds and the peak of reserved bytes. It records nothing if it raises OutOfMemory."""
    # First for an allocator that takes no limit, so that it stops at the capacity.
    reserved = sample_peak_reserved(contender, logs[0]) if contender.is_watched else None
    # Twice, so that the total holds no clock reads, which cost as much as a cached allocation.
    each = play(contender, logs, time_calls=True, cpus=job.cpus)
    whole = play(contender, logs, time_calls=False, cpus=job.cpus)
    if len(logs) == 1:
        reserved = whole.peak_reserved_bytes or reserved or sample_peak_reserved(contender, logs[0])

    case, timer = contender.case, contender.timer
    assert each.microseconds is not None
    allocates = np.array([log.allocates[log.prelude :] for log in logs])
    for metric, chosen in (("allocate", allocates), ("free", ~allocates)):
        if chosen.any():
            job.record(metric, np.where(chosen, each.microseconds, np.nan), unit="us", timer=timer, **case)
    job.record("total_time", whole.wall_microseconds, unit="us", timer=timer, **case)
    job.record("throughput", allocates.size / whole.wall_microseconds * 1e6, unit="1/s", timer=timer, **case)
    return whole.wall_microseconds, _record_peak(job, contender, reserved, logs[0].peak_live_bytes)


def _record_peak(job: "runner.Job", contender: Contender, reserved: int | None, live: int) -> int | None:
    if reserved is None:
        return None
    if contender.name == "libc":
        reserved = max(reserved, live)  # it counts the blocks in its thread cache as used from the start
    elif reserved < live:
        job.warn(
            f"{contender.label} counts less than is live, so it has no peak_reserved_bytes. If it reads the "
            "device's free memory, another process freed some: run again."
        )
        return None
    if contender.capacity and reserved > contender.capacity:
        job.warn(f"{contender.label} ran, but held more than the capacity on the way. Do not count on it.")
    job.record("peak_reserved_bytes", reserved, unit="B", better="lower", **contender.case)
    job.record("reserved_to_live", reserved / live, unit="ratio", better="lower", **contender.case)
    return reserved

"""Replay: a real program's allocations, in their recorded order."""

import runner
from runner.memory.caching.reading import history_of
from runner.memory.logs import AllocationLog, read_log
from runner.memory.logs.replaying import Replay
from runner.memory.operations import operations_of
from runner.units import format_size
from runner.workloads.allocator.contenders import Contender, contenders, record_fit
from runner.workloads.allocator.limit import Limit, limit_of
from runner.workloads.allocator.log_notes import tell_about_log
from runner.workloads.allocator.measuring import measure, record_counts, record_shortage
from runner.workloads.allocator.options import Options
from runner.workloads.allocator.playback import OutOfMemory
from runner.workloads.allocator.verdict import Result, give_answer

_MOST_WAITS = 32  # each costs another pass over the log


def run(options: Options, job: "runner.Job") -> None:
    operations, log = operations_of(job.device), read_log(options.trace_path, options.gpu)
    limit = limit_of(options.capacity, _recorded_capacity(log, operations.total_bytes))
    _tell_about(job, log, limit)
    replayed, cut_short, warnings = Replay.of(log, limit.size), bool(log.fatal_failure), log.warnings
    is_snapshot = log.recording is not None
    del log  # with its stacks
    chosen, results = contenders(options, job, operations, limit.size), []
    for done, contender in enumerate(chosen):
        job.progress(done, len(chosen), contender.label)
        results.append(_replay(job, contender, replayed))
    if len(results) > 1 or limit.size or cut_short:
        give_answer(job, results, limit, cut_short)
        if is_snapshot and limit.size and not cut_short and job.device.label == "host":
            job.answer("This says nothing of PyTorch's own allocator. For that, add workload.scenario=fit.")
        for warning in warnings:  # another GPU may be the one that matters
            job.answer(warning)


def _recorded_capacity(log: AllocationLog, total_bytes: int) -> int | None:
    try:
        capacity = history_of(log).recorded_capacity if log.fatal_failure else None
    except ValueError:  # what the model cannot read can still be replayed
        return None
    return capacity if capacity and capacity <= total_bytes else None


def _tell_about(job: "runner.Job", log: AllocationLog, limit: Limit) -> None:
    tell_about_log(job, log, "Those are not replayed.")
    if fatal := log.fatal_failure:
        remedy = "" if limit.given or limit.size else " To see it fail again, set workload.capacity."
        job.warn(
            f"The recorded program ran out of memory at event {fatal.position + 1:,}, asking for "
            f"{format_size(fatal.size)}.{remedy}"
        )


def _replay(job: "runner.Job", contender: Contender, replayed: Replay) -> Result:
    """After a request fails, it starts again with the delayed frees ending just before that request."""
    record_counts(job, contender, [replayed.recorded])
    for _ in range(_MOST_WAITS + 1):
        try:
            figures = measure(job, contender, [replayed.log])
        except OutOfMemory as shortage:
            event = replayed.recorded_event(shortage.event)
            if not (waited := replayed.waiting_before(shortage.event)):
                break
            replayed = waited
        else:
            record_fit(job, None, contender.case)
            if replayed.log is not replayed.recorded:
                job.note(
                    "Where memory ran short, the replay waited for the frees that another stream delayed, as "
                    "PyTorch does. So an allocator may hold less than peak_live_bytes."
                )
            return Result(contender, *figures)
    else:
        job.warn(
            f"{contender.label} had to wait for delayed frees more than {_MOST_WAITS} times, and the replay "
            "stopped there. It may fit all the same: workload.scenario=fit has no such limit."
        )
    return Result(contender, failed_event=record_shortage(job, contender, replayed.recorded, event))

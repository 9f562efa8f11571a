"""Makes a recording by running the program twice: to measure its timeline, then to trace what matters."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner import tracer
from runner.errors import InputError
from runner.prediction.groups import unmatched_groups
from runner.prediction.measure import measure
from runner.prediction.recording import SAMPLES, write_recording
from runner.prediction.sampling import plan_samples
from runner.prediction.timeline import Timeline
from runner.simulator.recorded import arch_of
from runner.tracer import build, tools
from runner.tracer.build import Report
from runner.tracer.program import NothingRecorded
from runner.traces import Command, Copy, Launch, Memset, short_name, write_index

_COPIES_BEFORE_A_LAUNCH = 16
_MOST_UNMATCHED = 0.5


def record(command: Sequence[str], folder: Path, nvtx_range: str | None, say: Report) -> None:
    _build_libraries(say)  # first, since measuring wants the host to itself
    say("measuring")
    timeline, notes = measure(command, nvtx_range, say)
    plan = plan_samples(timeline, arch_of(timeline.gpu))
    if not plan.picks:
        raise InputError("No launch can be traced: each is a collective, or has blocks that run too long.")
    say(f"tracing {len(plan.picks):,} of {len(timeline.launches):,} launches")
    region = tracer.Selection(region=timeline.marked and not nvtx_range, range=nvtx_range)
    try:
        traced = tracer.record(
            command, folder / SAMPLES, selection=region, counts=False, report=say, plan=plan.picks
        )
    except NothingRecorded as error:
        _check_matched(timeline, plan.samples, (), error.problems)
        raise
    trace, problems = traced.trace, [*traced.problems, *filter(_is_left_out, traced.trace.notes)]
    _check_matched(timeline, plan.samples, {launch.id for launch in trace.launches}, problems)
    write_index(trace.folder, _l2_history(trace.commands), trace.device, trace.program, trace.notes)
    notes += [f"While tracing: {problem}" for problem in problems]
    write_recording(folder, command, notes, plan.samples, timeline)


def _build_libraries(say: Report) -> None:
    capabilities = tools.supported_gpus()
    with ThreadPoolExecutor() as pool:
        others = [pool.submit(library, say) for library in (build.timeline_library, build.rebuilder_library)]
        build.recorder_library(capabilities, say)
        for future in others:
            future.result()


def _is_left_out(note: str) -> bool:
    return note.partition(": ")[2].startswith("left out.")


def _check_matched(
    timeline: Timeline, planned: Collection[int], traced: Collection[int], problems: Sequence[str]
) -> None:
    groups, share = unmatched_groups(timeline, planned, traced)
    if share > _MOST_UNMATCHED:
        names = ", ".join(list(dict.fromkeys(short_name(group.kernel.name) for group in groups))[:5])
        cause = " ".join(problems) or (
            "It did not launch them again with the same grids. Make the program repeat itself: fix its seeds "
            "and inputs, and turn off autotuning."
        )
        raise InputError(
            f"The second run could not trace kernels with {share:.0%} of the time ({names}). {cause}"
        )


def _l2_history(commands: Sequence[Command]) -> list[Command]:
    """The launches, and the last copies before each. The rest of the run has no bearing on them."""
    kept: list[Command] = []
    copies: list[Command] = []
    for command in commands:
        if isinstance(command, Copy | Memset):
            copies.append(command)
        elif isinstance(command, Launch):
            kept += [*copies[-_COPIES_BEFORE_A_LAUNCH:], command]
            copies = []
    return kept

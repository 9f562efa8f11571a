"""What a user should know before trusting a prediction."""

from collections.abc import Iterable, Iterator

from runner.prediction.groups import Group, is_collective, unmatched_groups
from runner.prediction.predict import Prediction
from runner.simulator.recorded import caveat
from runner.traces import short_name
from runner.traces.opcodes import MATRIX_BITS
from runner.units import format_size

_WORTH_SAYING = 0.02
_HOST_MATTERS, _STEADY_NANOSECONDS = 0.4, 10_000_000
_CONTEXT_BYTES = 512 << 20  # roughly what the driver and the libraries' code take


def warnings(result: Prediction) -> Iterator[str]:
    yield from result.recording.notes
    yield from _about_the_recording(result)
    yield from _about_the_target(result)
    yield from _about_the_kernels(result)


def _about_the_recording(result: Prediction) -> Iterator[str]:
    recording, timeline = result.recording, result.recording.timeline
    if not timeline.marked:
        yield (
            "The program marks no region, so the step is all of its run from the first launch or copy, "
            "with its set-up. To predict a warm step, put it between cudaProfilerStart and Stop, or set "
            "workload.range."
        )
    elif not timeline.warmed:
        yield "Nothing ran before the region, so the step includes loading code. Run a few steps before it."
    if (spans := len({timeline.calls[work.call].span for work in timeline.work})) > 1:
        yield f"The program entered the region {spans:,} times. The times are the sum over all of them."
    waiting = 1 - sum(work.duration for work in timeline.work) / result.baseline.step_time
    if timeline.marked and waiting > _HOST_MATTERS and result.baseline.step_time < _STEADY_NANOSECONDS:
        yield (
            f"The GPU is idle for {waiting:.0%} of this short step, and the host's pace can differ by 20% "
            "from one step to the next. For steadier step times, put ten or more steps in the region."
        )
    groups, share = unmatched_groups(timeline, recording.planned, recording.samples)
    if groups:
        yield (
            f"{share:.1%} of the measured time is unmatched, and is scaled like the other kernels: the "
            f"second run did not repeat or could not trace {_some(groups)}."
        )
    if borrowed := caveat(timeline.gpu, result.source):
        yield borrowed


def _about_the_target(result: Prediction) -> Iterator[str]:
    target, peak = result.target, result.recording.timeline.peak_bytes
    if target.caveat:
        yield target.caveat
    if target != result.source and target.dram.size and peak + _CONTEXT_BYTES > target.dram.size:
        yield (
            f"The program had up to {format_size(peak)} allocated, and the {target.name} has "
            f"{format_size(target.dram.size)} for that and its context. It would run out of memory, unless "
            "much of that was an allocator's cache."
        )
    for kind in sorted({kind for scale in result.scales for kind in scale.missing_types}):
        instead = "FP16" if MATRIX_BITS[kind] < 16 and target.compute_capability >= 70 else "plain arithmetic"
        yield (
            f"The {target.name} has no tensor cores for {kind}. Those products are priced as {instead}, "
            "and the program may need changes to run there at all."
        )


def _about_the_kernels(result: Prediction) -> Iterator[str]:
    if collectives := [scale.group for scale in result.scales if is_collective(scale.group.kernel)]:
        yield f"Collectives are not modelled, and keep their measured time: {_some(collectives)}."
    if result.target == result.source:
        return
    if (share := result.share(lambda scale: scale.method == "borrowed")) > 2 * _WORTH_SAYING:
        groups = [scale.group for scale in result.scales if scale.method == "borrowed"]
        yield (
            f"{share:.0%} of the GPU time borrows its scaling from other launches, for want of a sample that "
            f"could be traced and simulated: {_some(groups)}."
        )
    if (share := result.share(lambda scale: scale.is_unexplained)) > _WORTH_SAYING:
        groups = [scale.group for scale in result.scales if scale.is_unexplained]
        yield (
            f"{share:.0%} of the GPU time is in kernels that ran far longer than their traces explain, "
            f"as with a loop that touches no memory. The excess is scaled by the SMs' rate: {_some(groups)}."
        )
    if (share := result.share(lambda scale: scale.unknown_opcodes)) > _WORTH_SAYING:
        opcodes = sorted({opcode for scale in result.scales for opcode in scale.unknown_opcodes})
        yield f"{share:.0%} of the GPU time is in kernels with unknown opcodes: {', '.join(opcodes[:8])}."


def _some(groups: Iterable[Group]) -> str:
    names = list(dict.fromkeys(short_name(group.kernel.name) for group in groups))
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")

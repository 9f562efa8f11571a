"""A recording on a target GPU: each launch's duration, and the step that they make."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from runner.prediction.labels import label_kernels
from runner.prediction.recording import Recording
from runner.prediction.replay import Replayer, Schedule
from runner.prediction.scaling import Scale, scale_groups
from runner.prediction.timeline import Work
from runner.simulator import Arch, copies
from runner.simulator.clocks import with_one_clock
from runner.simulator.recorded import arch_of


@dataclass(frozen=True)
class Prediction:
    """Its own times are microseconds, and those of its schedules nanoseconds."""

    recording: Recording
    source: Arch
    target: Arch
    scales: list[Scale]  # those that took the most time first
    measured: Schedule
    baseline: Schedule  # on the recording GPU, without the cost of measuring
    predicted: Schedule
    as_graph: Schedule

    @property
    def measured_gpu_time(self) -> float:
        return sum(scale.group.nanoseconds for scale in self.scales) / 1e3

    @cached_property
    def gpu_time(self) -> float:
        return sum(scale.microseconds for scale in self.scales)

    @cached_property
    def by_kernel(self) -> dict[str, list[Scale]]:
        """By the kernel's full name, those that took the most time first."""
        named = defaultdict(list)
        for scale in self.scales:
            named[scale.group.kernel.name].append(scale)
        return dict(sorted(named.items(), key=lambda item: -sum(one.group.nanoseconds for one in item[1])))

    @cached_property
    def labels(self) -> dict[str, str]:
        return label_kernels(self.by_kernel)

    def share(self, wanted: Callable[[Scale], object]) -> float:
        return sum(scale.microseconds for scale in self.scales if wanted(scale)) / self.gpu_time


def predict(
    recording: Recording, target: Arch, cores: int, progress: Callable[[float, str], None]
) -> Prediction:
    timeline, source = recording.timeline, arch_of(recording.timeline.gpu)
    target = with_one_clock(target)
    scales = scale_groups(recording, target, cores, progress)
    ratios = {launch: scale.ratio for scale in scales for launch in scale.group.launches}
    durations = [
        work.duration * ratios[number] if work.kind == "kernel" else copy_duration(work, source, target)
        for number, work in enumerate(timeline.work)
    ]
    replayer = Replayer(timeline)
    baseline = replayer.replay([work.duration for work in timeline.work])
    schedules = replayer.measured(), baseline, replayer.replay(durations), replayer.replay_as_graph(durations)
    return Prediction(recording, source, target, scales, *schedules)


def copy_duration(work: Work, source: Arch, target: Arch) -> float:
    moving = max(0, work.duration - 1e3 * copies.FIXED_MICROSECONDS)
    link, target_link = source.board.link_gb_per_second, target.board.link_gb_per_second
    if work.kind in ("device_copy", "memset"):
        fits = work.bytes < min(source.l2.size, target.l2.size) / 4
        rates = [copies.l2_rate(arch) if fits else arch.dram.gb_per_second for arch in (source, target)]
        return work.duration + moving * (rates[0] / rates[1] - 1)
    if not link or not target_link or link == target_link:
        return work.duration
    if work.pageable:  # The host's own copying sets the pace, unless the link is slower still.
        return max(
            work.duration, work.bytes / (copies.LINK_EFFICIENCY * target_link) if target_link < link else 0
        )
    return work.duration + moving * (link / target_link - 1)

"""Launches that look alike: the same kernel and shape, and about the same duration."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from runner.prediction.timeline import Timeline
from runner.traces import Kernel

# One kernel and grid can get other arguments, or find other data in the L2. Only the duration shows that.
_SPREAD, _JITTER_NS = 1.3, 1000


class Group(NamedTuple):
    kernel: Kernel
    launches: list[int]  # shortest first
    nanoseconds: int  # of all together

    @property
    def mean(self) -> float:
        return self.nanoseconds / len(self.launches)


def is_collective(kernel: Kernel) -> bool:
    return kernel.name.startswith("nccl")


def group_launches(timeline: Timeline) -> list[Group]:
    """Those that take the most time come first."""
    durations = [work.duration for work in timeline.work]
    runs: dict[int, list[list[int]]] = defaultdict(list)
    for launch in sorted(timeline.launches, key=durations.__getitem__):
        alike = runs[timeline.work[launch].kernel]
        if not alike or durations[launch] > durations[alike[-1][0]] * _SPREAD + _JITTER_NS:
            alike.append([])
        alike[-1].append(launch)
    groups = [
        Group(timeline.kernels[kernel], launches, sum(durations[launch] for launch in launches))
        for kernel, alike in runs.items()
        for launches in alike
    ]
    return sorted(groups, key=lambda group: -group.nanoseconds)


def unmatched_groups(
    timeline: Timeline, planned: Collection[int], traced: Collection[int]
) -> tuple[list[Group], float]:
    """Those whose samples were all lost in the second run, and their share of the time."""
    groups, wanted = group_launches(timeline), set(planned)
    samples = [wanted.intersection(group.launches) for group in groups]
    lost = [group for group, own in zip(groups, samples, strict=True) if own and own.isdisjoint(traced)]
    return lost, sum(group.nanoseconds for group in lost) / sum(group.nanoseconds for group in groups)

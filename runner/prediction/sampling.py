"""Chooses the launches to trace, and how many blocks of each, so that the effort goes where the time is."""

import math
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

from runner.prediction.cards import sm_multiple, wave_blocks
from runner.prediction.groups import Group, group_launches, is_collective
from runner.prediction.timeline import Timeline
from runner.simulator import Arch
from runner.tracer.recording.plan import Pick
from runner.traces import Kernel
from runner.units import round_up

# Nanoseconds of the whole recording GPU. At the speed of DRAM, a sample fills the L2 several times.
_SAMPLE, _MINOR_SAMPLE = 80_000, 40_000
_WHOLE_UP_TO = 120_000
_WARM_UP = 50_000
_LONGEST_SAMPLE = 3_000_000
_BUDGET = 6_000_000

_FEWEST_SMS = 8
_MOST_WARM_UP_LAUNCHES = 32
_MOST_SAMPLES, _SHARE_FOR_EACH_SAMPLE = 3, 0.05
_MOST_GROUPS, _COVERAGE, _MINOR_SHARE = 300, 0.99, 0.03
_CANDIDATES = 96


class Plan(NamedTuple):
    picks: list[Pick]
    samples: list[int]  # the picks that stand for their groups; the others only warm the L2


def plan_samples(timeline: Timeline, arch: Arch) -> Plan:
    groups = group_launches(timeline)
    total, covered = sum(group.nanoseconds for group in groups), 0
    major = {group.kernel for group in groups if group.nanoseconds >= _MINOR_SHARE * total}
    planner = _Planner(timeline, arch, major)
    for group in groups[:_MOST_GROUPS]:
        if covered >= _COVERAGE * total or planner.spent > _BUDGET:
            break
        covered += group.nanoseconds
        planner.sample(group, group.nanoseconds / total)
    return Plan(planner.picks(), sorted(planner.samples))


def blocks_to_trace(kernel: Kernel, nanoseconds: int, arch: Arch, sample: int = _SAMPLE) -> int:
    """All of a short launch. Of a long one the first waves, or the part of one that some SMs would run."""
    if nanoseconds <= _WHOLE_UP_TO:
        return kernel.block_count
    wave = wave_blocks(kernel, arch)
    wave_time = nanoseconds * wave / kernel.block_count
    if wave_time <= 2 * sample:
        return min(kernel.block_count, wave * math.ceil(sample / wave_time))
    sms = min(wave, arch.sm.count)
    some = round_up(max(_FEWEST_SMS, math.ceil(sms * sample / wave_time)), sm_multiple(kernel))
    return min(wave, math.ceil(wave * some / sms))


class _Planner:
    def __init__(self, timeline: Timeline, arch: Arch, major: set[Kernel]) -> None:
        self._timeline, self._arch, self._major, self._launches = timeline, arch, major, timeline.launches
        self._traced: set[int] = set()
        self._costs: dict[int, float] = {}
        self.samples: set[int] = set()
        self.spent = 0.0

    def sample(self, group: Group, share: float) -> None:
        # The shortest and the longest may be untypical. Of the rest, neighbours of earlier picks come cheap.
        candidates = sorted(group.launches[1:-1] or group.launches)[:_CANDIDATES]
        candidates = [launch for launch in candidates if self._can_trace(launch)]
        is_cheap = group.mean < _SAMPLE / 2
        wanted = min(_MOST_SAMPLES, math.ceil(share / _SHARE_FOR_EACH_SAMPLE)) if is_cheap else 1
        for _ in range(min(wanted, len(candidates))):
            best = min(candidates, key=self._added_cost)
            candidates.remove(best)
            self.spent += self._added_cost(best)
            self._traced.update(self._with_warm_up(best))
            self.samples.add(best)

    def picks(self) -> list[Pick]:
        seen, picks = Counter[object](), []
        for launch in self._launches:
            kernel = self._timeline.kernel_of(launch)
            shape = (kernel.mangled_name, kernel.grid, kernel.block)
            if launch in self._traced:
                picks.append(Pick(launch, kernel, seen[shape], self._blocks(launch)))
            seen[shape] += 1
        return picks

    def _with_warm_up(self, launch: int) -> list[int]:
        """The launch and enough before it. A step that repeats follows its own end."""
        place, chosen, time = bisect_left(self._launches, launch), [launch], 0
        available = len(self._launches) - 1 if self._timeline.warmed else place
        for distance in range(1, min(available, _MOST_WARM_UP_LAUNCHES) + 1):
            earlier = self._launches[place - distance]
            if time >= _WARM_UP or not self._can_trace(earlier):
                break
            chosen.append(earlier)
            time += max(0, self._timeline.work[earlier].duration - 1500)  # what even an empty kernel takes
        return chosen

    def _added_cost(self, launch: int) -> float:
        return sum(self._cost(other) for other in self._with_warm_up(launch) if other not in self._traced)

    def _can_trace(self, launch: int) -> bool:
        # A traced launch returns only when it is done, and a collective waits for other GPUs.
        return self._cost(launch) <= _LONGEST_SAMPLE and not is_collective(self._timeline.kernel_of(launch))

    def _cost(self, launch: int) -> float:
        if launch not in self._costs:
            blocks = self._timeline.kernel_of(launch).block_count
            busy_share = self._blocks(launch) / max(blocks, self._arch.sm.count)
            self._costs[launch] = self._timeline.work[launch].duration * busy_share
        return self._costs[launch]

    def _blocks(self, launch: int) -> int:
        kernel, duration = self._timeline.kernel_of(launch), self._timeline.work[launch].duration
        return blocks_to_trace(
            kernel, duration, self._arch, _SAMPLE if kernel in self._major else _MINOR_SAMPLE
        )

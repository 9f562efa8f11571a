"""How many times as long each group of launches takes on the target as it took on the recording GPU."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from runner.errors import InputError
from runner.prediction.bounds import (
    least_time,
    modelled,
    sustained,
    throttled,
)
from runner.prediction.cards import as_clocked, blocks_per_sm, with_l2_of
from runner.prediction.demand import Demand, unit_times
from runner.prediction.groups import Group, group_launches, is_collective
from runner.prediction.recording import Recording
from runner.prediction.samples import Outcome, Request, Samples
from runner.simulator import Arch
from runner.simulator.bottleneck import SHORT_MICROSECONDS, name_limit
from runner.simulator.generations import is_matrix, missing_features, missing_types
from runner.simulator.recorded import arch_of
from runner.simulator.utilisation import UNITS
from runner.traces import Kernel

Method = Literal["measured", "simulated", "modelled", "borrowed"]

_LIBRARY = re.compile(r"gem[mv]|cublas|cudnn|cutlass|nvjet|xmma|fmha|flash", re.IGNORECASE)
_FILLS_THE_GPU = 0.75
_UNEXPLAINED = 2  # times the simulated time


@dataclass(frozen=True)
class Scale:
    group: Group
    ratio: float
    method: Method
    limit: str = ""  # on the target
    is_unexplained: bool = False  # it took far longer than its trace accounts for
    demand: Demand | None = None  # of its sample, on the recording GPU
    missing_types: frozenset[str] = frozenset()
    unknown_opcodes: frozenset[str] = frozenset()

    @property
    def microseconds(self) -> float:
        return self.group.nanoseconds * self.ratio / 1e3


def scale_groups(
    recording: Recording, target: Arch, cores: int, progress: Callable[[float, str], None]
) -> list[Scale]:
    groups, traced = group_launches(recording.timeline), recording.samples
    scaler = _Scaler(recording, target, cores)
    scales = scaler.scale(
        [(group, launch) for group in groups for launch in group.launches if launch in traced], progress
    )
    if not scales:
        raise InputError(f"No sample in {recording.folder} can be simulated. workload=simulation says why.")
    own = {id(group): _pooled(mine) for group in groups if (mine := [s for s in scales if s.group is group])}
    return [own.get(id(group)) or _borrowed(group, list(own.values()), scaler.is_same) for group in groups]


def _pooled(scales: Sequence[Scale]) -> Scale:
    return replace(scales[0], ratio=fmean(scale.ratio for scale in scales))


def _borrowed(group: Group, known: Sequence[Scale], is_same: bool) -> Scale:
    """From the group of the same kernel that is nearest in duration, else from all the others."""
    if is_collective(group.kernel):
        return Scale(group, 1, "measured", "other GPUs")
    alike = [scale for scale in known if scale.group.kernel.name == group.kernel.name]
    if alike:
        ratio = min(alike, key=lambda scale: abs(math.log(scale.group.mean / group.mean))).ratio
    else:
        ratio = fmean([scale.ratio for scale in known], [scale.group.nanoseconds for scale in known])
    return Scale(group, ratio, "measured" if is_same else "borrowed")


class _Scaler:
    def __init__(self, recording: Recording, target: Arch, cores: int) -> None:
        self._timeline, source = recording.timeline, arch_of(recording.timeline.gpu)
        self._source, self._target = (
            as_clocked(arch, source, self._timeline.clock_mhz) for arch in (source, target)
        )
        self._samples = Samples(recording, self._source, cores)
        self.is_same = target == source

    def scale(
        self, chosen: Sequence[tuple[Group, int]], progress: Callable[[float, str], None]
    ) -> list[Scale]:
        source, target, simulate = self._source, self._target, self._samples.simulate
        firsts = [self._on_source(launch, source) for _, launch in chosen]
        outcomes = simulate(firsts, lambda done: progress(done / 2, f"simulating {source.name}"))
        seconds = {
            first: self._on_target(first.launch, outcome.demand) for first, outcome in outcomes.items()
        }
        outcomes |= simulate(
            list(seconds.values()), lambda done: progress((1 + done) / 2, f"simulating {target.name}")
        )
        return [
            self._scale(group, launch, outcomes[first], outcomes[seconds[first]])
            for (group, launch), first in zip(chosen, firsts, strict=True)
            if seconds.get(first) in outcomes
        ]

    def _on_source(self, launch: int, arch: Arch) -> Request:
        is_partial, kernel = self._samples.is_partial(launch), self._samples.kernels[launch].header
        return Request(launch, arch, min(kernel.block_count, arch.sm.count) if is_partial else None)

    def _on_target(self, launch: int, demand: Demand) -> Request:
        kernel, source, target = self._samples.kernels[launch].header, self._source, self._target
        if not self._runs(kernel, demand):  # Only its traffic to DRAM is wanted then.
            return self._on_source(launch, with_l2_of(source, target))
        is_resized = source.sm.count != target.sm.count and self._follows_the_gpu(kernel, demand)
        is_spread = is_resized or self._samples.is_partial(launch)
        return Request(launch, target, self._busy_sms(kernel, demand, target) if is_spread else None)

    def _runs(self, kernel: Kernel, demand: Demand) -> bool:
        target = self._target
        return not missing_features(kernel, demand.opcodes, target) and blocks_per_sm(kernel, target) > 0

    def _follows_the_gpu(self, kernel: Kernel, demand: Demand) -> bool:
        """Whether the grid was plainly chosen for the number of SMs, by a library or by the program."""
        return (
            kernel.block_count % self._source.sm.count == 0
            or bool(_LIBRARY.search(kernel.name))
            or any(is_matrix(opcode, self._source) for opcode in demand.opcodes)
        )

    def _busy_sms(self, kernel: Kernel, demand: Demand, arch: Arch) -> float:
        filled = min(1, kernel.block_count / self._source.sm.count)
        grows = filled >= _FILLS_THE_GPU and self._follows_the_gpu(kernel, demand)
        return max(min(kernel.block_count, arch.sm.count), filled * arch.sm.count if grows else 0)

    def _scale(self, group: Group, launch: int, here: Outcome, there: Outcome) -> Scale:
        kernel, source, target = self._samples.kernels[launch].header, self._source, self._target
        measured = self._timeline.work[launch].duration / 1e3
        source_sms, target_sms = (self._busy_sms(kernel, here.demand, arch) for arch in (source, target))
        needs = unit_times(here.demand, source, source_sms)
        target_needs = unit_times(there.demand, target, target_sms)
        method: Method = "measured" if self.is_same else "simulated"
        if self._runs(kernel, here.demand):
            explained = throttled(here.microseconds, needs, source)
            time = throttled(there.microseconds, target_needs, target)
            ratio = max(time / explained, min(time, least_time(measured, needs, target_needs)) / measured)
        else:
            # The first blocks may do more or less than the others, and the measurement shows by how much.
            explained = min(max(measured, 0.9 * here.microseconds), 1.5 * here.microseconds)
            needs, target_needs = sustained(needs, source), sustained(target_needs, target)
            time = modelled(explained, needs, target_needs, source.clock_mhz / target.clock_mhz)
            method, ratio = "modelled", time / explained
        limit = there.limit
        if method == "modelled" or limit not in UNITS.values():  # a part of a launch says nothing of idle SMs
            shares = {unit: need / time for unit, need in target_needs.items()}
            limit = name_limit(shares, time, target_sms / target.sm.count)
        if is_unexplained := self._is_unexplained(launch, explained):
            # A loop without memory accesses leaves no trace of its rounds, so what is missing is arithmetic.
            rates = source_sms * source.clock_mhz / (target_sms * target.clock_mhz)
            lanes = target.pipelines.fp32.interval / source.pipelines.fp32.interval
            ratio, limit = (time + (measured - explained) * rates * math.sqrt(lanes)) / measured, "unknown"
        lacks = frozenset(missing_types(here.demand.opcodes, target))
        unknown = frozenset(here.unknown_opcodes)
        return Scale(group, ratio, method, limit, is_unexplained, here.demand, lacks, unknown)

    def _is_unexplained(self, launch: int, explained: float) -> bool:
        return (
            self._samples.kernels[launch].totals.guessed_instructions > 0
            and self._timeline.work[launch].duration / 1e3 > _UNEXPLAINED * explained + SHORT_MICROSECONDS
            and not self._timeline.has_company(launch)
        )

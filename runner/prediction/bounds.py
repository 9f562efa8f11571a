"""What a launch's busiest units say about its time: on another GPU, and under a power limit."""

from runner.prediction import demand as units
from runner.prediction.samples import LAUNCH_MICROSECONDS
from runner.simulator import Arch

_BEST_EFFICIENCY = 0.92  # the share of the peak that a library's product reaches at best

Needs = dict[str, float]  # the microseconds that each unit would take alone


def _slowdowns(arch: Arch) -> Needs:
    clocks = {units.TENSOR: arch.board.tensor_clock_mhz, units.FP32: arch.board.fp32_clock_mhz}
    slowdowns = {unit: max(1, arch.clock_mhz / clock) for unit, clock in clocks.items() if clock}
    return slowdowns | {units.ISSUE: slowdowns.get(units.FP32, 1)}


def throttled(microseconds: float, needs: Needs, arch: Arch) -> float:
    """The clock falls with the load, and the time follows the clock as far as the load sets it."""
    slowdowns = _slowdowns(arch)
    loads = {unit: min(1, needs.get(unit, 0) / microseconds) for unit in slowdowns}
    return microseconds * max(1 + loads[unit] ** 2 * (most - 1) for unit, most in slowdowns.items())


def least_time(measured: float, needs: Needs, target_needs: Needs) -> float:
    """What the target's arithmetic needs. A simulation that is too slow here must not beat the peak there."""
    bound, target_bound = (
        max(times.get(unit, 0) for unit in units.ARITHMETIC) / _BEST_EFFICIENCY
        for times in (needs, target_needs)
    )
    return target_bound * min(1, measured / bound) if bound else 0


def sustained(needs: Needs, arch: Arch) -> Needs:
    """Without the traffic on the chip, which depends on tiles that the target will not use."""
    kept = {unit: time for unit, time in needs.items() if unit not in (units.L2, units.SHARED)}
    kept[units.TENSOR] = kept.get(units.TENSOR, 0) / _BEST_EFFICIENCY
    slowdowns = _slowdowns(arch)
    return {unit: time * slowdowns.get(unit, 1) for unit, time in kept.items()}


def modelled(microseconds: float, needs: Needs, target_needs: Needs, clock_ratio: float) -> float:
    """The busiest unit's time on the target, and the rest of the kernel's time by the clock.

    A library tuned for a faster GPU keeps its efficiency, so the rest shrinks too in a kernel near its peak.
    """
    running = max(microseconds - LAUNCH_MICROSECONDS, 1e-3)
    bound, target_bound = max(needs.values()), max(target_needs.values())
    load = min(1, bound / running)
    rest = min(clock_ratio, (target_bound / bound) ** load * clock_ratio ** (1 - load))
    return LAUNCH_MICROSECONDS + running * (load * target_bound / bound + (1 - load) * rest)

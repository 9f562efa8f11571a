"""What a simulated kernel reports, derived from the engine's counters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from runner import _engine
from runner.simulator.arch import Arch
from runner.simulator.bottleneck import Verdict
from runner.simulator.utilisation import UNITS
from runner.traces.model import WARP_SIZE

_BUSY = [name for name in _engine.STALLS if name.startswith("busy_stall")]  # the parts of stall_busy
_COUNTS = ("warp_instructions", "thread_instructions", "blocks_per_sm", *_engine.COUNTS)
_FLOPS = ("fp16", "fp32", "fp64", "tensor")

# Each metric's unit, and which direction is better.
METRICS: dict[str, tuple[str, Literal["lower", "higher"] | None]] = {
    "cycles": ("cycles", "lower"),
    "kernel_time": ("us", "lower"),
    "ipc": ("ratio", "higher"),
    "occupancy": ("ratio", None),
    **dict.fromkeys(_COUNTS, ("count", None)),
    "l1_hit_rate": ("ratio", "higher"),
    "l2_hit_rate": ("ratio", "higher"),
    "dram_row_hit_rate": ("ratio", "higher"),
    "dram_read_bytes": ("B", "lower"),
    "dram_write_bytes": ("B", "lower"),
    **dict.fromkeys(("stall_busy", *_engine.STALLS), ("ratio", None)),
    **{f"{unit}_of_peak": ("ratio", None) for unit in UNITS},
    **{f"{unit}_flops": ("count", None) for unit in _FLOPS},
}


@dataclass(frozen=True)
class KernelResult:
    metrics: dict[str, float]  # a ratio with nothing to divide by is left out, and so is an unused unit
    allocations: dict[int, dict[str, int]]  # traffic, by the number of the Allocate command, from 0
    unknown_opcodes: dict[str, int]  # how often each was executed
    executions: Sequence[int] = ()  # the same for each static instruction
    verdict: Verdict = Verdict("", 0, "")  # noqa: RUF009 (a tuple)
    policy_counts: Mapping[str, int] | None = None
    instructions: Sequence[dict[str, int]] = ()  # each static one's counters, with `by_instruction`
    over_time: Sequence[tuple[int, dict[str, float]]] = ()  # up to a cycle, each unit's share of its peak


def warm_cycles(cycles: int, arch: Arch) -> float:
    """Without the part of the launch that only Nsight Compute adds."""
    return cycles - arch.launch.profiler_share * arch.launch.latency


def derive_metrics(totals: Mapping[str, int], arch: Arch, clock_mhz: float) -> dict[str, float]:
    issuing_or_stalled = totals["warp_instructions"] + sum(totals[name] for name in _engine.STALLS)
    ratios = {
        "kernel_time": (warm_cycles(totals["cycles"], arch), clock_mhz),
        "ipc": (totals["warp_instructions"], totals["sm_active_cycles"]),
        "occupancy": (totals["warp_cycles"], totals["sm_active_cycles"] * (arch.sm.max_threads // WARP_SIZE)),
        "l1_hit_rate": (totals["l1_read_hits"], totals["l1_read_sectors"]),
        "l2_hit_rate": (totals["l2_read_hits"], totals["l2_read_sectors"]),
        "dram_row_hit_rate": (totals["dram_row_hits"], totals["dram_row_hits"] + totals["dram_row_misses"]),
        "stall_busy": (sum(totals[name] for name in _BUSY), issuing_or_stalled),
        **{name: (totals[name], issuing_or_stalled) for name in _engine.STALLS},
    }
    metrics: dict[str, float] = {name: totals[name] for name in ("cycles", *_COUNTS)}
    return metrics | {name: part / whole for name, (part, whole) in ratios.items() if whole}

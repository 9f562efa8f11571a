"""What a simulated kernel reports, derived from the engine's counters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from runner.simulator.arch import Arch
from runner.traces.model import WARP_SIZE

_STALLS = ("dependency", "memory", "shared_memory", "barrier", "fetch", "busy")
_COUNTS = """
    warp_instructions thread_instructions global_load_requests global_store_requests global_atomic_requests
    shared_requests shared_wavefronts l1_read_sectors l1_read_hits l1_read_misses l1_write_sectors
    l2_read_sectors l2_read_hits l2_read_misses l2_write_sectors l2_atomic_sectors l2_remote_sectors
    merged_read_sectors blocks_per_sm"""

# Each metric's unit, and which direction is better.
METRICS: dict[str, tuple[str, Literal["lower", "higher"] | None]] = {
    "cycles": ("cycles", "lower"),
    "kernel_time": ("us", "lower"),
    "ipc": ("ratio", "higher"),
    "occupancy": ("ratio", None),
    **dict.fromkeys(_COUNTS.split(), ("count", None)),
    "l1_hit_rate": ("ratio", "higher"),
    "l2_hit_rate": ("ratio", "higher"),
    "dram_row_hit_rate": ("ratio", "higher"),
    "dram_read_bytes": ("B", "lower"),
    "dram_write_bytes": ("B", "lower"),
    **{f"stall_{reason}": ("ratio", None) for reason in _STALLS},
}


@dataclass(frozen=True)
class KernelResult:
    metrics: dict[str, float]  # a ratio with nothing to divide by is left out
    allocations: dict[int, dict[str, int]]  # traffic, by the number of the Allocate command, from 0
    unknown_opcodes: dict[str, int]  # how often each was executed
    executions: Sequence[int] = ()  # the same for each static instruction


def derive_metrics(counters: dict[str, int], traffic: list[dict[str, int]], arch: Arch) -> dict[str, float]:
    totals = Counter(counters)
    for part in traffic:
        totals.update(part)
    issuing_or_stalled = totals["warp_instructions"] + sum(totals[f"stall_{reason}"] for reason in _STALLS)
    ratios = {
        "kernel_time": (totals["cycles"], arch.clock_mhz),
        "ipc": (totals["warp_instructions"], totals["sm_active_cycles"]),
        "occupancy": (totals["warp_cycles"], totals["sm_active_cycles"] * (arch.sm.max_threads // WARP_SIZE)),
        "l1_hit_rate": (totals["l1_read_hits"], totals["l1_read_sectors"]),
        "l2_hit_rate": (totals["l2_read_hits"], totals["l2_read_sectors"]),
        "dram_row_hit_rate": (totals["dram_row_hits"], totals["dram_row_hits"] + totals["dram_row_misses"]),
        **{f"stall_{reason}": (totals[f"stall_{reason}"], issuing_or_stalled) for reason in _STALLS},
    }
    metrics: dict[str, float] = {}
    for name in METRICS:
        if name not in ratios:
            metrics[name] = totals[name]
        elif ratios[name][1]:
            metrics[name] = ratios[name][0] / ratios[name][1]
    return metrics

"""The SMs, the L2 and DRAM each have a clock, but the engine counts in cycles of the SMs."""

from dataclasses import replace
from typing import Any

from runner.simulator.arch import Arch

_L2_TIMES = (
    *("latency", "latency_spread", "loaded_latency", "remote_latency"),
    *("request_interval", "write_interval", "atomic_interval", "float_atomic_latency"),
    *("fill_conflict_cycles", "atomic_write_back_cycles", "write_hold_cycles", "remote_write_hold_cycles"),
    *("remote_atomic_latency", "atomic_miss_cycles", "atomic_miss_latency"),
)
_DRAM_TIMES = (
    *("latency", "row_miss_latency", "row_cycle", "activate_interval", "write_activate_interval"),
    *("refresh_interval", "refresh_cycles", "turnaround", "activate_bus_cycles", "open_row_cycles"),
)


def with_one_clock(arch: Arch) -> Arch:
    """The same GPU with no `clock_scale`: its SMs run at `clock_mhz`, and all times are in their cycles."""
    sm, l2, dram = arch.sm.clock_scale, arch.l2.clock_scale, arch.dram.clock_scale
    if sm == l2 == dram == 1:
        return arch
    misses, l2_rates = ("miss_latency", "cold_miss_latency"), ("bytes_per_cycle", "remote_bytes_per_cycle")
    return replace(
        arch,
        clock_mhz=arch.clock_mhz * sm,
        launch=_scaled(arch.launch, sm, "latency"),
        sm=replace(_scaled(arch.sm, sm / l2, "fence_latency"), clock_scale=1),
        instruction_cache=_scaled(arch.instruction_cache, sm / l2, *misses, "far_miss_latency"),
        constant_cache=_scaled(arch.constant_cache, sm / l2, *misses, "data_miss_latency"),
        copy_engine=_scaled(arch.copy_engine, sm / l2, "first_latency"),
        interconnect=_scaled(arch.interconnect, sm / l2, "latency", "merge_cycles"),
        l2=replace(_scaled(_scaled(arch.l2, sm / l2, *_L2_TIMES), l2 / sm, *l2_rates), clock_scale=1),
        dram=replace(
            _scaled(_scaled(arch.dram, sm / dram, *_DRAM_TIMES), dram, "gb_per_second"), clock_scale=1
        ),
        board=_scaled(arch.board, sm, "fp32_clock_mhz", "tensor_clock_mhz"),
    )


def tensor_clock_share(arch: Arch) -> float:
    """An H100 lowers its clock for any kernel that uses the tensor cores, however little."""
    return min(1, arch.board.tensor_clock_mhz / arch.clock_mhz) or 1


def _scaled(group: Any, factor: float, *names: str) -> Any:
    def scaled(name: str) -> float:
        value: float = getattr(group, name)
        is_whole = type(group).__dataclass_fields__[name].type is int
        return max(round(value * factor), min(value, 1)) if is_whole else value * factor

    return replace(group, **{name: scaled(name) for name in names})

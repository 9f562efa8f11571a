"""How long copies and memsets take. They are modelled by their bytes, not simulated cycle by cycle."""

from runner.simulator.arch import Arch
from runner.traces.model import Command, Copy, Memset

FIXED_MICROSECONDS = 1.5  # what the smallest copy takes on an H100's timeline
LINK_EFFICIENCY = 0.8  # what PCIe's packets leave of the rate at the pins


def is_on_device(command: Command) -> bool:
    """A memset, or a copy that the host has no part in."""
    if isinstance(command, Copy):
        return command.direction == "device_to_device"
    return isinstance(command, Memset)


def on_device(arch: Arch, l2_bytes: int, dram_bytes: int) -> float:
    """Microseconds."""
    dram_rate = arch.stream_gb_per_second() * 1e3
    return FIXED_MICROSECONDS + max(l2_bytes / l2_rate(arch), dram_bytes / dram_rate)


def over_link(arch: Arch, size: int) -> float | None:
    """Microseconds from or to pinned memory, if the arch states its link."""
    rate = arch.board.link_gb_per_second * LINK_EFFICIENCY * 1e3
    return FIXED_MICROSECONDS + size / rate if rate else None


def l2_rate(arch: Arch) -> float:
    """Bytes in a microsecond."""
    return arch.l2.slices * arch.l2.bytes_per_cycle * arch.clock_mhz

"""The GPUs that samples are simulated on: the recording one, and presets cut or stretched to fit a sample."""

import math
from dataclasses import replace

from runner.errors import InputError
from runner.simulator import Arch
from runner.simulator.arch import Board
from runner.simulator.occupancy import residency
from runner.traces import Kernel
from runner.units import Size, round_up


def as_clocked(arch: Arch, source: Arch, measured_mhz: int) -> Arch:
    """The recording GPU at the clock that it held, and likewise the same chip on another card."""
    chips = {(one.compute_capability, one.sm.count, one.clock_mhz) for one in (arch, source)}
    is_slowed = len(chips) == 1 and is_held_back(source, measured_mhz)
    return replace(arch, clock_mhz=measured_mhz) if is_slowed else arch


def is_held_back(source: Arch, measured_mhz: int) -> bool:
    return 0 < measured_mhz < 0.98 * source.clock_mhz


def as_simulated(arch: Arch) -> Arch:
    """Without what the prediction accounts for by itself, so that a sweep over that simulates only once."""
    return replace(arch, name="", validated=False, board=Board(), dram=replace(arch.dram, size=Size(0)))


def blocks_per_sm(kernel: Kernel, arch: Arch) -> int:
    """0 if it does not fit."""
    try:
        return residency(kernel, arch).blocks_per_sm
    except InputError:
        return 0


def wave_blocks(kernel: Kernel, arch: Arch) -> int:
    """How many of a launch's blocks ran at a time."""
    return min(kernel.block_count, max(1, blocks_per_sm(kernel, arch)) * arch.sm.count)


def sm_multiple(kernel: Kernel) -> int:
    """A part of a GPU has two GPCs, each with whole pairs of SMs and whole clusters."""
    return 2 * round_up(math.prod(kernel.cluster), 2)


def evenly_dealt(arch: Arch) -> Arch:
    """For a few of a launch's blocks. The card's hash would crowd their lines, which the others' even out."""
    return replace(arch, l2=replace(arch.l2, slice_xor=""))


def resized(arch: Arch, sms: int, gpcs: int, share: float) -> Arch:
    """`sms` of its SMs, with `share` of the bandwidth of its interconnect, L2 and DRAM."""
    l2, dram, links = arch.l2, arch.dram, arch.interconnect
    return replace(
        arch,
        sm=replace(arch.sm, count=sms, gpcs=gpcs),
        launch=replace(arch.launch, block_interval=arch.launch.block_interval / share, lead_blocks=0),
        interconnect=replace(
            links, gpc_bytes_per_cycle=links.gpc_bytes_per_cycle * share * arch.sm.gpcs / gpcs
        ),
        l2=replace(
            l2,
            bytes_per_cycle=l2.bytes_per_cycle * share,
            remote_bytes_per_cycle=l2.remote_bytes_per_cycle * share,
            request_interval=l2.request_interval / share,
            atomic_interval=l2.atomic_interval / share,
            miss_queue=min(round(l2.miss_queue * max(1, share)), 16384),
        ),
        dram=replace(
            dram,
            gb_per_second=dram.gb_per_second * share,
            activate_interval=dram.activate_interval / share,
            write_activate_interval=dram.write_activate_interval / share,
            activate_bus_cycles=dram.activate_bus_cycles / share,
            turnaround=dram.turnaround / share,
        ),
    )


def with_l2_of(arch: Arch, other: Arch) -> Arch:
    """Holds as much as the other's L2 does. Each of two partitions spends room on copies of the other's."""
    partitions = math.gcd(arch.l2.partitions, other.l2.partitions)
    return replace(arch, l2=replace(arch.l2, size=other.l2.size, partitions=partitions))

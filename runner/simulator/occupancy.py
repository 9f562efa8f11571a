"""How many blocks of a kernel fit on one SM, and how much L1 that leaves."""

import math
from typing import NamedTuple

from runner.errors import InputError
from runner.simulator.arch import Arch
from runner.traces.model import WARP_SIZE, Kernel
from runner.units import format_size, round_up

MAX_CLUSTER_BLOCKS = 16
SHARED_UNIT = 128


class Residency(NamedTuple):
    warps_per_block: int
    blocks_per_sm: int
    cluster_size: int
    l1_bytes: int
    held_by: tuple[str, ...] = ()  # all that keeps the SM from holding as many warps as it has room for
    warp_places: int = 0
    block_places: int = 0  # more than `blocks_per_sm` if blocks that have partly ended leave room for others


def residency(kernel: Kernel, arch: Arch) -> Residency:
    sm, warps = arch.sm, kernel.warps_per_block
    warp_registers = round_up(max(kernel.registers, 1) * WARP_SIZE, sm.register_unit)
    shared = round_up(kernel.shared_bytes + arch.shared.reserved_per_block, SHARED_UNIT)
    carve_outs = arch.carve_outs()

    warp_limits = sm.max_threads // WARP_SIZE, sm.registers // sm.sub_cores // warp_registers * sm.sub_cores
    by_threads, by_registers = (limit // warps for limit in warp_limits)
    by_shared = carve_outs[-1] // shared if shared else sm.max_blocks
    if not by_threads:
        raise _does_not_fit(
            f"a block has {warps * WARP_SIZE} threads", f"arch.sm.max_threads is {sm.max_threads}"
        )
    if not by_registers:
        raise _does_not_fit(
            f"a block needs {warps} warps of {warp_registers:,} registers",
            f"arch.sm.registers is {sm.registers:,}, split among {sm.sub_cores} sub-cores",
        )
    if not by_shared:
        raise _does_not_fit(
            f"a block needs {format_size(shared)} of shared memory",
            f"arch.shared.carve_outs and arch.l1.size allow {format_size(carve_outs[-1])}",
        )
    if (cluster := math.prod(kernel.cluster)) > MAX_CLUSTER_BLOCKS:
        raise _does_not_fit(f"a cluster has {cluster} blocks", f"the limit is {MAX_CLUSTER_BLOCKS}")

    blocks = min(sm.max_blocks, by_threads, by_registers, by_shared)
    gpc_sms = sum(number // 2 % sm.gpcs == 0 for number in range(sm.count))  # the first is the largest
    if cluster > blocks * gpc_sms:
        raise _does_not_fit(
            f"a cluster has {cluster} blocks",
            f"a GPC holds {blocks * gpc_sms} with arch.sm.count={sm.count} and arch.sm.gpcs={sm.gpcs}",
        )
    wanted = blocks * shared
    if arch.shared.headroom:  # the rule fits what Nsight Compute reports on an H100 with driver 580
        factor, limit = (2, 132 << 10) if kernel.shared_bytes else (4, 32 << 10)
        wanted = max(wanted, min(factor * wanted, limit, carve_outs[-1]))
    carve_out = next(size for size in carve_outs if size >= wanted)
    limits = {
        "registers": by_registers,
        "shared memory": by_shared if shared else None,
        "small blocks": sm.max_blocks,
    }
    l1_bytes = arch.l1.size - arch.l1.reserved - carve_out * arch.l1.unified
    by_carve_out = carve_out // shared if shared else sm.max_blocks
    block_places = min(sm.max_blocks, by_carve_out) if sm.frees_each_warp else blocks
    # Any sub-core may get more than its share, if blocks do not divide evenly.
    warp_places = min(*warp_limits, block_places * round_up(warps, sm.sub_cores))
    held_by = tuple(name for name, limit in limits.items() if limit == blocks < by_threads)
    return Residency(warps, blocks, cluster, l1_bytes, held_by, warp_places, block_places)


def _does_not_fit(need: str, limit: str) -> InputError:
    return InputError(f"it does not fit: {need}, and {limit}")

"""Keys of an arch that another key has turned off."""

from collections.abc import Iterator
from operator import attrgetter

from runner.simulator.arch import Arch


def idle_keys(arch: Arch, preset: Arch) -> Iterator[tuple[str, str]]:
    """Each that differs from the preset's and yet changes nothing, with the reason."""
    for keys, is_idle, reason in _conditions(arch):
        for key in keys.split():
            if is_idle and attrgetter(key)(arch) != attrgetter(key)(preset):
                yield key, reason


def _conditions(arch: Arch) -> Iterator[tuple[str, bool, str]]:
    l1, l2, constants = arch.l1, arch.l2, arch.constant_cache
    yield "l1.late_load_interval l1.late_load_burst", not l1.ordered_misses, "arch.l1.ordered_misses is false"
    yield (
        "l1.merge_entries l1.narrow_merge_entries",
        not (l1.merge_cycles or l1.narrow_merge_cycles),
        "arch.l1.merge_cycles and arch.l1.narrow_merge_cycles are 0",
    )
    yield "l1.busy_line_cycles", not l1.drops_busy_lines, "arch.l1.drops_busy_lines is false"
    yield (
        "interconnect.merge_cycles interconnect.merge_entries",
        arch.interconnect.merged_reads == 1,
        "arch.interconnect.merged_reads is 1",
    )
    yield (
        "constant_cache.refill_latency",
        not (constants.indexed_size or constants.uniform_size),
        "arch.constant_cache.indexed_size and arch.constant_cache.uniform_size are 0",
    )
    yield (
        "constant_cache.refill_interval",
        not constants.indexed_size,
        "arch.constant_cache.indexed_size is 0",
    )
    yield (
        "constant_cache.indexed_size constant_cache.uniform_size",
        not (constants.refill_latency or constants.refill_interval or constants.address_latency),
        "arch.constant_cache.refill_latency is 0",
    )
    yield (
        "sm.wide_product_latency sm.yield_latency sm.break_latency sm.barrier_deferral",
        arch.sm.dependencies != "auto",
        "arch.sm.dependencies is scoreboard",
    )
    yield "l1.set_xor", l1.set_hash != "xor", "arch.l1.set_hash is not xor"
    yield (
        "l1.drops_busy_lines l1.busy_line_cycles",
        l1.write_policy == "evict",
        "arch.l1.write_policy is evict",
    )
    yield (
        "launch.lead_blocks",
        arch.sm.count % (2 * arch.sm.gpcs) == 0,
        "arch.sm.count gives every GPC as many SMs",
    )
    yield "l2.pair_interleave", l2.pair_interleave >= l2.interleave, "it is not below arch.l2.interleave"
    yield "l2.mirror_xor", not l2.slice_xor.split(), "arch.l2.slice_xor is empty"
    yield "l2.fill_conflict_cycles", l2.partial_share == 1, "arch.l2.partial_share is 1"
    yield "l2.atomics_per_line l2.atomic_miss_latency", not l2.atomic_queues, "arch.l2.atomic_queues is 0"
    yield "l2.dirty_share", l2.write_policy == "write_through", "arch.l2.write_policy is write_through"
    yield (
        "l2.remote_latency l2.remote_bytes_per_cycle l2.remote_mask_bytes l2.remote_write_hold_cycles "
        "l2.atomic_forward_share l2.remote_atomic_latency l2.partition_xor l2.mirror_xor",
        l2.partitions == 1,
        "arch.l2.partitions is 1",
    )

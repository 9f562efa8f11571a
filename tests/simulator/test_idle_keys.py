import pytest

from runner.paths import EXPERIMENTS
from runner.simulator import load_arch
from runner.simulator.idle_keys import idle_keys
from runner.traces import open_trace
from support.random_kernels import build_random
from support.simulate import replay

NO_SMALL_CACHES = {"constant_cache.indexed_size": 0, "constant_cache.uniform_size": 0}
FREE_REFILLS = {
    f"constant_cache.{key}": 0 for key in ("refill_latency", "refill_interval", "address_latency")
}


@pytest.mark.parametrize(
    ("off", "changes"),
    [
        ({"l1.ordered_misses": False}, {"l1.late_load_interval": 500, "l1.late_load_burst": 900}),
        ({"l1.merge_cycles": 0, "l1.narrow_merge_cycles": 0}, {"l1.merge_entries": 1}),
        (
            {"interconnect.merged_reads": 1},
            {"interconnect.merge_cycles": 900, "interconnect.merge_entries": 1},
        ),
        (NO_SMALL_CACHES, {"constant_cache.refill_latency": 900, "constant_cache.refill_interval": 900}),
        (FREE_REFILLS, dict.fromkeys(NO_SMALL_CACHES, 64)),
        ({"l1.set_hash": "linear"}, {"l1.set_xor": "1 2 3"}),
        ({"l1.write_policy": "evict"}, {"l1.drops_busy_lines": False}),
        ({"sm.count": 64}, {"launch.lead_blocks": 3}),
        ({"sm.dependencies": "scoreboard"}, {"sm.wide_product_latency": 90}),
        ({"l2.partitions": 1}, {"l2.remote_write_hold_cycles": 900, "l2.atomic_forward_share": 0}),
        ({"l2.partitions": 1}, {"l2.remote_atomic_latency": 900, "l2.partition_xor": 7, "l2.mirror_xor": 9}),
        ({"l2.slice_xor": ""}, {"l2.mirror_xor": 9}),
        ({"l2.atomic_queues": 0}, {"l2.atomics_per_line": 1, "l2.atomic_miss_latency": 900}),
        ({"l2.pair_interleave": 0}, {"l2.pair_interleave": 4096}),
        ({"l2.partial_share": 1}, {"l2.fill_conflict_cycles": 900}),
        ({"l2.write_policy": "write_through"}, {"l2.dirty_share": 0.01}),
        (
            {"l2.partitions": 1},
            {"l2.remote_latency": 900, "l2.remote_bytes_per_cycle": 1, "l2.remote_mask_bytes": 900},
        ),
    ],
)
def test_a_key_that_is_said_to_change_nothing_does_not(tmp_path, off, changes):
    before, after = load_arch("h100", off), load_arch("h100", off | changes)
    assert {key for key, _ in idle_keys(after, before)} == set(changes)
    for trace in (build_random(tmp_path, 1), open_trace(EXPERIMENTS / "traces/matmul")):
        first, second = (
            [result.metrics["cycles"] for result in replay(trace, arch)] for arch in (before, after)
        )
        assert first == second


def test_a_key_that_is_in_use_is_not_named():
    changed = load_arch("h100", {"l1.late_load_interval": 5, "l2.pair_interleave": 128})
    assert not list(idle_keys(changed, load_arch("h100")))

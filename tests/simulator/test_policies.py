"""The policies that are off by default, on patterns that they exist for."""

import pickle

import pytest

from runner import InputError
from runner.simulator import load_arch
from support.simulate import build, paper_arch, replay

BASE = 0x7F00_0000_0000


def simulate(folder, program, **overrides):
    [result] = replay(build(folder, program), paper_arch(overrides))
    return result


def test_ship_keeps_reused_lines_through_a_scan(tmp_path):
    def program(warp):
        for lap in range(30):
            for line in [*range(64)] * 2:
                warp.op("LDG.E", "R1", "R1", address=BASE + 128 * line, mask=1)
            for line in range(256):
                warp.op("LDG.E", "R2", "R2", address=BASE + 128 * (1000 + 256 * lap + line), mask=1)

    lru, ship = (
        simulate(tmp_path / name, program, **{"l1.size": "16k", "l1.replacement": name})
        for name in ("lru", "ship")
    )
    assert (lru.metrics["l1_read_hits"], lru.policy_counts) == (30 * 64, {})
    assert ship.metrics["l1_read_hits"] > 1.8 * 30 * 64
    assert ship.policy_counts["l1_ship_distant_fills"] > 20 * 256


@pytest.mark.parametrize("stride", [3, -5])
def test_the_stride_prefetcher_runs_as_far_ahead_as_its_degree(tmp_path, stride):
    def program(warp):
        for step in range(200):
            warp.op("LDG.E", "R1", "R1", address=BASE + 128 * stride * step, mask=1)

    plain = simulate(tmp_path / "none", program).metrics
    for degree in (1, 4):
        overrides = {"l1.prefetcher": "stride", "policies.stride.degree": degree}
        result = simulate(tmp_path / str(degree), program, **overrides)
        assert result.policy_counts == {"l1_stride_matches": 198}
        assert result.metrics["l2_read_sectors"] == 200 + degree
        assert plain["cycles"] / result.metrics["cycles"] == pytest.approx(degree + 1, rel=0.15)


def test_a_policys_parameters_are_checked_like_any_other():
    with pytest.raises(InputError, match=r"arch\.policies\.ship\.counter_bits is 9\. It must be from 1 to 8"):
        load_arch("h100", {"policies.ship.counter_bits": 9})
    with pytest.raises(InputError, match="ship"):
        load_arch("h100", {"l2.replacement": "shipp"})
    arch = load_arch("h100", {"policies.ship.counter_bits": 2})
    assert pickle.loads(pickle.dumps(arch)) == arch

"""Laps over more and more lines miss the L1 as often as they did on a real GPU."""

import csv
from statistics import fmean

import pytest

from runner import InputError
from runner.paths import EXPERIMENTS
from runner.simulator import load_arch
from support.memory_kernels import chase
from support.simulate import build, replay


@pytest.mark.parametrize("card", ["h100", "h200"])
def test_strides_and_carve_outs(tmp_path, card):
    with (EXPERIMENTS / f"validation/l1_capacity-{card}.csv").open() as file:
        rows = [list(map(int, row)) for row in list(csv.reader(file))[1:]]
    errors = []
    for number, (shared_kib, stride, lines, laps, misses) in enumerate(rows):
        arch = load_arch(card, {"shared.carve_outs": str(shared_kib + 1)})
        program = chase(range(0, lines * stride // 128, stride // 128), laps)
        [result] = replay(build(tmp_path / str(number), program, shared_bytes=shared_kib << 10), arch)
        errors.append(abs(result.metrics["l1_read_misses"] - misses) / (lines * laps))
    assert len(errors) == 98
    assert fmean(errors) < 0.03
    assert max(errors) < 0.25


@pytest.mark.parametrize("listed", ["512", "1 two", "1,2", "-1", "1 " * 17])
def test_a_bad_list_of_flips_is_refused(listed):
    with pytest.raises(InputError, match=r"arch\.l1\.set_xor is .*16 numbers below 512"):
        load_arch("h100", {"l1.set_xor": listed})

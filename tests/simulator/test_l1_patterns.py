"""Loads that hit the L1 take the cycles that a real GPU took for the same addresses."""

import csv

import pytest

from runner.paths import EXPERIMENTS
from runner.simulator import load_arch
from support.simulate import build, replay

OPCODES = {1: "LDG.E.U8", 2: "LDG.E.U16", 4: "LDG.E", 8: "LDG.E.64", 16: "LDG.E.128"}
BASE = 1 << 32


def cycles_each(folder, arch, width, offsets):
    def cycles(loads):
        def program(warp):
            addresses = [BASE + offset for offset in offsets]
            for index in range(loads):  # the second waits for the first, which misses
                warp.op(OPCODES[width], f"R{index}", "R0", address=addresses)

        return replay(build(folder / str(loads), program, block=128), arch)[0].metrics["cycles"]

    return (cycles(30) - cycles(10)) / (20 * 4)


@pytest.mark.parametrize("width", OPCODES)
@pytest.mark.parametrize("card", ["h100", "h200"])
def test_strides_tiles_and_gathers(tmp_path, card, width):
    with (EXPERIMENTS / f"validation/l1_patterns-{card}.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if int(row["width"]) == width]
    arch = load_arch(card, {"instruction_cache.line_interval": 0})
    simulated = [
        cycles_each(tmp_path / str(number), arch, width, list(map(int, row["offsets"].split())))
        for number, row in enumerate(rows)
    ]
    assert len(rows) == 40
    assert simulated == pytest.approx([float(row["cycles"]) for row in rows], abs=0.5)

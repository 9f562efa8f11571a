"""Traces that other people recorded on real GPUs, against totals that were counted independently."""

import pytest

from runner.simulator import load_arch
from runner.traces import open_trace
from support.simulate import replay

COUNTS = ("warp_instructions", "thread_instructions", "global_load_requests", "global_store_requests")


@pytest.mark.parametrize(
    ("name", "preset", "totals"),
    [
        ("accelsim-matrixmul-sm61", "titanx", [4_416, 139_264, 64, 32]),
        ("accelsim-vectoradd-sm80", "a100", [26_601, 801_056, 3_126, 1_563]),
        ("accelsim-bfs-sm80", "rtx3070", [159_509, 1_280_630, 21_917, 9_032]),
        ("accelsim-ffma10-sm90", "h100", [1_328, 42_432, 0, 0]),
        ("accelsim-ffma40-sm90", "h200", [5_288, 169_152, 0, 0]),
        ("gpucachesim-matrixmul", "titanx", [1_472, 47_104, 64, 32]),
        ("gpucachesim-vectoradd", "titanx", [48, 1_324, 8, 4]),
        ("gpucachesim-current", "v100", [13, 256, 0, 0]),
    ],
)
def test_totals(shared_data, name, preset, totals):
    results = replay(open_trace(shared_data / "traces" / name), load_arch(preset))
    assert [sum(result.metrics[count] for result in results) for count in COUNTS] == totals
    assert not any(result.unknown_opcodes for result in results)


def test_each_added_ffma_costs_what_it_did_on_an_h100(shared_data):
    [short], [long] = (
        replay(open_trace(shared_data / "traces" / f"accelsim-ffma{loops}-sm90"), load_arch("h100"))
        for loops in (10, 40)
    )
    added = {name: long.metrics[name] - short.metrics[name] for name in ("cycles", "warp_instructions")}
    assert added["cycles"] / added["warp_instructions"] == pytest.approx(4.0, rel=0.1)

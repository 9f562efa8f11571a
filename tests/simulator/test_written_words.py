"""What loads find in the L1 of what stores have written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.simulator import load_arch
from support.memory_kernels import BASE
from support.simulate import build, replay, run

SUFFIXES = {1: ".U8", 2: ".U16", 4: "", 8: ".64"}
accesses = st.builds(
    lambda writes, width, at: (writes, width, at // width * width),
    st.booleans(),
    st.sampled_from([*SUFFIXES]),
    st.integers(0, 63),
)


def expected_misses(steps, blanks):
    words, written, misses = set(), set(), 0
    for writes, width, at in steps:
        touched, sector = {byte // 4 for byte in range(at, at + width)}, at // 32
        if writes:
            words |= touched if width >= 4 else set()
            written.add(sector)
        elif not touched <= words:
            misses += 1
            if blanks and sector in written:
                words, written = set(), set()
            words |= set(range(8 * sector, 8 * sector + 8))
    return misses


@settings(max_examples=80)
@given(st.lists(accesses, min_size=1, max_size=16), st.booleans())
def test_a_load_hits_the_whole_words_that_were_written_or_fetched(steps, blanks):
    def program(warp):
        for writes, width, at in steps:
            opcode, result = ("STG", "") if writes else ("LDG", "R1")
            warp.op(f"{opcode}.E{SUFFIXES[width]}", result, "R1", address=BASE + at, mask=1)
            for _ in range(10):
                warp.op("FFMA", "R1", "R1")

    metrics = run(program, arch={"l1.write_policy": "allocate", "l1.drops_busy_lines": blanks})
    assert metrics["l1_read_misses"] == expected_misses(steps, blanks)
    assert metrics["l1_read_hits"] + metrics["l1_read_misses"] == sum(not writes for writes, _, _ in steps)


@pytest.mark.parametrize(("width", "hit_rate"), [(4, 1), (1, 0)])
def test_so_it_is_in_local_memory(width, hit_rate):
    def program(warp):
        warp.op(f"STL{SUFFIXES[width]}", address=0, mask=1)
        warp.op(f"LDL{SUFFIXES[width]}", "R1", address=0, mask=1)

    assert run(program, arch={"l1.write_policy": "allocate"})["l1_hit_rate"] == hit_rate


def test_a_load_of_other_words_misses_though_it_repeats_the_sectors_of_one_that_hit(tmp_path):
    def program(warp):
        warp.op("STG.E", address=BASE, stride=128)
        for word in range(2):
            warp.op("LDG.E", f"R{word}", address=BASE + 4 * word, stride=128)

    [result] = replay(build(tmp_path, program), load_arch("h200"))
    assert (result.metrics["l1_read_hits"], result.metrics["l1_read_misses"]) == (32, 32)


@pytest.mark.parametrize(("lag", "on_h200"), [(1, 0.113), (5, 0.115)])
def test_misses_of_threads_that_read_back_their_own_rows_of_bytes(tmp_path, lag, on_h200):
    def program(warp):
        for at in range(45):
            if at >= lag:
                warp.op("LDG.E.U8", "R1", "R1", address=BASE + at - lag, stride=45)
            warp.op("STG.E.U8", "", "R1", address=BASE + at, stride=45)

    [result] = replay(build(tmp_path, program), load_arch("h200"))
    assert 1 - result.metrics["l1_hit_rate"] == pytest.approx(on_h200, abs=0.02)

"""Reading the journal of `steps region` from an H100, and changed copies of it."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import InputError
from runner.prediction.measure import MAX_ENTRIES, read_journals

ENTRIES = list(map(json.loads, (Path(__file__).parent / "data/timeline-1.jsonl").read_text().splitlines()))


def read(folder, *processes, nvtx_range=None, clocks=None):
    for number, entries in enumerate(processes):
        (folder / f"timeline-{number}.jsonl").write_text(
            "".join(json.dumps(entry) + "\n" for entry in entries)
        )
    return read_journals(folder, nvtx_range, clocks or {})


def without(*ops):
    return [entry for entry in ENTRIES if entry["op"] not in ops]


def changed(op, **values):
    return [entry | values if entry["op"] == op else entry for entry in ENTRIES]


def test_the_timeline_holds_the_regions_calls_and_work(tmp_path):
    start = min(entry["start"] for entry in ENTRIES if entry["op"] == "call")
    clocks = {
        "ab" * 16: [(start - 1, 345), (start, 345), (start + 100_000, 1700)],
        "other": [(start + 100_000, 5)],
    }
    timeline, notes = read(tmp_path, ENTRIES, clocks=clocks)
    assert [work.kind for work in timeline.work] == ["kernel", "download", "memset"] + ["kernel"] * 9
    assert [timeline.calls[work.call].kind for work in timeline.work[:3]] == ["launch", "copy", "memset"]
    assert [kernel.grid[0] for kernel in timeline.kernels] == [1 << 18, 256, 64]
    assert timeline.kernel_of(0).name == "scale(float*, int)" and timeline.calls[0].start == 0
    assert (timeline.gpu.dram_gb_per_second, timeline.peak_bytes, timeline.clock_mhz) == (
        3352,
        257 << 20,
        1700,
    )
    assert timeline.marked and timeline.warmed and not notes


def test_of_several_gpus_the_busiest_is_taken_and_the_rest_named(tmp_path):
    shorter = [entry for entry in ENTRIES if entry.get("grid", [64])[0] == 64]
    timeline, notes = read(tmp_path, shorter, ENTRIES)
    assert len(timeline.launches) == 10 and "Several GPUs or processes" in notes[0] and "99%" in notes[0]


@pytest.mark.parametrize(
    ("entries", "nvtx_range", "message"),
    [
        (without("flushed"), None, "without running its exit handlers"),
        (without("kernel"), None, "none was seen to finish"),
        (without("kernel", "call"), None, "no kernel between cudaProfilerStart and Stop"),
        ([*without("kernel", "span"), {"op": "range", "name": "fwd"}], "step", "ranges include: fwd"),
        ([{"op": "problem", "text": "failed with X"}], None, "failed with X.*another profiler"),
        (changed("flushed", entries=MAX_ENTRIES + 1), None, "more than 2,000,000.*cudaProfilerStart"),
    ],
)
def test_a_journal_with_nothing_to_predict_from_gives_the_cause(tmp_path, entries, nvtx_range, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, entries, nvtx_range=nvtx_range)


@given(st.data())
def test_no_work_is_lost_whatever_the_order_and_whichever_calls_are_missing(tmp_path_factory, data):
    rows = [entry for entry in ENTRIES if entry["op"] in ("call", "kernel", "download", "memset")]
    kept = [
        row for row in data.draw(st.permutations(rows)) if row["op"] != "call" or data.draw(st.booleans())
    ]
    timeline, _ = read(tmp_path_factory.mktemp("journal"), [*(e for e in ENTRIES if e not in rows), *kept])
    durations = [row["end"] - row["start"] for row in rows if row["op"] != "call"]
    assert sorted(work.duration for work in timeline.work) == sorted(durations)

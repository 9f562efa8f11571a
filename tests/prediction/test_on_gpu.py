"""Recording and predicting real programs, with Nsight Compute hidden."""

import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import runner
from runner.errors import InputError
from runner.prediction.measure import measure
from runner.prediction.record import record
from runner.prediction.recording import open_recording
from runner.prediction.replay import Replayer
from runner.tracer import Selection
from runner.tracer import record as trace
from support.cli import run_runner
from support.recordings import TEST_PROGRAMS, compile_program

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return compile_program("steps", tmp_path_factory.mktemp("programs"))


@pytest.fixture(autouse=True)
def ncu_that_must_not_run(tmp_path, monkeypatch):
    ncu = tmp_path / "bin" / "ncu"
    ncu.parent.mkdir()
    ncu.write_text(f"#!/bin/sh\ntouch '{tmp_path}/ncu-ran'\nexit 1\n")
    ncu.chmod(0o755)
    monkeypatch.setenv("PATH", str(ncu.parent), prepend=os.pathsep)
    yield
    assert not (tmp_path / "ncu-ran").exists()


def totals(folder):
    rows = runner.load(folder)
    return rows[rows.kernel.isna()].set_index("metric")["mean"]


@pytest.mark.parametrize(
    ("mode", "nvtx_range", "launches", "spans"),
    [("region", None, 10, 1), ("graph", None, 10, 1), ("range", "step", 20, 2), ("whole", None, 51, 1)],
)
def test_the_region_is_measured_and_its_samples_traced(steps, tmp_path, mode, nvtx_range, launches, spans):
    record([steps, mode], tmp_path / "made", nvtx_range, print)
    recording = open_recording(tmp_path / "made")
    timeline = recording.timeline
    assert len(timeline.launches) == launches and not recording.notes
    assert len({call.span for call in timeline.calls}) == spans
    assert timeline.marked == (mode != "whole")
    assert timeline.peak_bytes == 257 << 20
    assert Counter(work.kind for work in timeline.work)["memset"] == launches // 10
    assert recording.samples == set(recording.planned)
    for launch in recording.trace.launches:
        kernel, measured = recording.trace.kernel(launch), timeline.kernel_of(launch.id)
        assert (kernel.header.name, kernel.header.grid) == (measured.name, measured.grid)
        assert (kernel.totals.blocks < measured.block_count) == (measured.block_count > 64)
    replayer = Replayer(timeline)
    replayed = replayer.replay([work.duration for work in timeline.work], profiling_cost=0)
    assert replayed.step_time == pytest.approx(replayer.measured().step_time, rel=0.02)


@pytest.mark.parametrize(
    ("mode", "nvtx_range", "message"),
    [
        ("empty", None, "no kernel between cudaProfilerStart and Stop"),
        ("crash", None, r"crashed \(Aborted\)"),
        ("range", "stpe", "never entered a range of that name. Its ranges include: other, step"),
        (
            "fickle",
            None,
            r"could not trace kernels with 100% of the time \(scale\). It did not launch them again",
        ),
    ],
)
def test_what_cannot_be_recorded_is_explained(steps, tmp_path, mode, nvtx_range, message):
    with pytest.raises(InputError, match=message):
        record([steps, mode], tmp_path / "made", nvtx_range, print)


def test_a_program_without_cuda_is_explained():
    with pytest.raises(InputError, match="never started CUDA"):
        measure(["true"], None, print)


@pytest.mark.parametrize(
    ("mode", "selection", "first_ids"),
    [
        ("region", Selection(region=True), [43]),
        ("graph", Selection(region=True), [43]),
        ("range", Selection(range="step"), [43, 63]),
    ],
)
def test_trace_takes_the_same_regions(steps, tmp_path, mode, selection, first_ids):
    short = tuple((first, first + 7) for first in range(3, 100, 10))
    selected = replace(selection, launches=short)
    launches = trace([steps, mode], tmp_path / "made", selection=selected, counts=False).trace.launches
    assert [launch.id for launch in launches] == [first + step for first in first_ids for step in range(8)]


def test_a_sweep_records_once_and_its_saved_recording_needs_no_program(steps, tmp_path):
    said = run_runner(
        "predict", "--arch=h100,t4", "--save=kept", "--output=first", "--", steps, "graph", cwd=tmp_path
    )
    assert "sum_rows" in said and "T4" in said
    logs = [path.read_text() for path in Path(tmp_path, "first/jobs").glob("*/job.log")]
    assert sum(line[:1].isdigit() and " " not in line for log in logs for line in log.splitlines()) == 2
    run_runner(
        "predict", "--arch=t4", "--trace=kept", "--output=again", cwd=tmp_path, CUDA_VISIBLE_DEVICES=""
    )
    first = runner.load(tmp_path / "first")
    assert totals(tmp_path / "again")["gpu_time"] == first[first.metric == "gpu_time"]["mean"].max()


def test_a_triton_kernel_in_an_nvtx_range(tmp_path):
    pytest.importorskip("triton")
    program = [sys.executable, TEST_PROGRAMS / "triton_softmax.py"]
    said = run_runner("predict", "--arch=t4", "--range=step", "--output=run", "--", *program, cwd=tmp_path)
    assert "3 kernels" in said and "(DRAM)" in said
    # Each launch reads and writes 64 MiB, and a T4 moves 320 GB/s at most.
    assert 1 < totals(tmp_path / "run")["gpu_time"] / (3 * 128 * 2**20 / 320e3) < 1.5

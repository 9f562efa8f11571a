"""The command line, the rows, the answer and the stored format."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runner
from runner.cli.predict import translate
from runner.errors import InputError
from runner.prediction.labels import label_kernels
from runner.prediction.recording import open_recording
from runner.prediction.replay import Replayer
from support.cli import run_runner

VERSION_1 = Path(__file__).parent / "data/version-1"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prediction")
    said = run_runner(
        "predict", f"--trace={VERSION_1}", "--arch=h100,t4", "--save=kept", "--output=run", cwd=folder
    )
    return folder, said


def test_a_stored_recording_opens_whole():
    recording = open_recording(VERSION_1)
    timeline = recording.timeline
    assert [work.duration for work in timeline.work] == [2000, 2500] and recording.samples == {0, 1}
    assert (timeline.peak_bytes, timeline.clock_mhz, timeline.legacy_streams) == (4096, 1980, [7])
    assert (recording.program, timeline.kernel_of(1).grid) == (["./app"], (4, 1, 1))


def test_the_totals_have_no_kernel_and_the_groups_add_up_to_them(run):
    rows = runner.load(run[0] / "run")
    totals = rows[rows.kernel.isna()].pivot(index="metric", columns="arch", values="mean")
    assert set(totals.index) == {
        "gpu_time",
        "baseline_step_time",
        "step_time",
        "graph_step_time",
        "measured_gpu_time",
        "measured_step_time",
    }
    assert set(rows[rows.kernel.isna()].unit) == {"us"} and set(rows[rows.kernel.notna()].metric).isdisjoint(
        totals.index
    )
    assert (
        list(totals.loc["measured_gpu_time"]) == [4.5, 4.5]
        and totals.h100.gpu_time == 4.5 < totals.t4.gpu_time
    )
    groups = rows[rows.metric == "group_time"].groupby("arch")["mean"].sum()
    assert dict(groups) == pytest.approx(dict(totals.loc["gpu_time"]))


def test_the_command_ends_with_the_answer_and_the_report_starts_with_it(run):
    folder, said = run
    assert said.splitlines()[-1].split()[:2] == ["arch=t4", "T4"] and "2 kernels took 4.5 µs" in said
    run_runner("report", "run", cwd=folder)
    page = (folder / "run/report.html").read_text()
    assert page.index("2 kernels took") < page.index("Timeline") < page.index("group_time")


def test_perfetto_gets_each_launch_of_each_schedule(run):
    for path in (run[0] / "run/jobs").glob("*/perfetto.json"):
        slices = [event for event in json.loads(path.read_bytes())["traceEvents"] if event["ph"] == "X"]
        assert sorted(event["dur"] for event in slices if event["pid"] == 1) == [2, 2.5]
    assert len(slices) == 6 and {event["name"] for event in slices} == {"add"}


def test_a_saved_recording_is_the_same(run):
    assert open_recording(run[0] / "kept").timeline == open_recording(VERSION_1).timeline


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trace", "."], "is not a recording"),
        (["--range", "step"], "workload.range must name"),
        (["--save", "."], "holds something else"),
        (["--trace", str(VERSION_1), "--", "true"], "Set only one"),
        (["--", "./absent"], "Check the path"),
        (["--arch", "h2000"], "h200"),
        (["./app"], "put -- before a program"),
        (["threads=4"], "threads"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, arguments, message):
    (tmp_path / "notes.txt").touch()
    assert message in run_runner("predict", *arguments, cwd=tmp_path, status=2)


def test_the_verb_keeps_a_programs_arguments_as_they_are():
    assert translate(["--arch", "a100, h200", "--", "./app", "-m", "a,b c"]) == [
        "workload=prediction",
        "workload.app='./app -m \\'a,b c\\''",
        "arch=a100,h200",
        "-m",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "Upgrade the runner"),
        ('"sm_count":132', '"sm_count":0', "sm_count"),
        ('["kernel",1,', '["kernel",9,', "work 1"),
        ('["kernel",1,', '["memset",1,', "has no launch 1"),
        ("]}}", "", "damaged"),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, old, new, message):
    index = shutil.copytree(VERSION_1, tmp_path / "copy") / "recording.json"
    index.write_text(index.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        open_recording(index.parent)


@given(st.data())
def test_any_changed_byte_gives_a_timeline_that_replays_or_a_clear_error(tmp_path_factory, data):
    index = shutil.copytree(VERSION_1, tmp_path_factory.mktemp("changed") / "copy") / "recording.json"
    content = bytearray(index.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.sampled_from(b'09-"[,x\xff'))
    index.write_bytes(content)
    with suppress(InputError):
        timeline = open_recording(index.parent).timeline
        assert len(Replayer(timeline).replay([1000] * len(timeline.work)).ends) == len(timeline.work)


def test_kernels_get_short_names_that_differ():
    wrapper = (
        "void at::native::vectorized_elementwise_kernel<8, at::native::{}, std::array<char*, 2ul> >(int)"
    )
    names = [
        wrapper.format("(anonymous namespace)::silu_kernel(at::TensorIteratorBase&)::{lambda()#1}"),
        wrapper.format("BinaryFunctor<float, binary_internal::MulFunctor<float> >"),
        wrapper.format("BinaryFunctor<c10::Half, binary_internal::MulFunctor<float> >"),
        "void cutlass::Kernel2<cutlass_80_simt_sgemm_nn>(cutlass_80_simt_sgemm_nn::Params)",
        "void ns::stencil<3>(float*)",
    ]
    assert list(label_kernels(names).values()) == [
        "elementwise<silu>",
        "elementwise<MulFunctor>",
        "elementwise<MulFunctor> #2",
        "cutlass_80_simt_sgemm_nn",
        "stencil",
    ]

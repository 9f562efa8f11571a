"""`workload=prediction`: what a real program would cost on another GPU. See docs/prediction.md."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import runner
from runner.prediction.recording import INDEX_NAME, open_recording, save
from runner.simulator import Arch
from runner.simulator.presets import corrections
from runner.workloads.prediction import planning
from runner.workloads.prediction.options import Options

if TYPE_CHECKING:
    from runner.prediction.predict import Prediction


@runner.register(
    "prediction",
    Options,
    uses=[],
    needs_gpu=lambda options: options.stored is None,
    check=planning.check,
    groups={
        "arch": runner.ConfigGroup(Arch, default="auto", choose=planning.choose_arch, correct=corrections)
    },
    inputs=planning.input_files,
    device_label="predicted",
    headline=("step_time", "gpu_time", "graph_step_time", "measured_step_time", "measured_gpu_time"),
    selectors=["workload.save"],
)
def prediction(options: Options, job: runner.Job) -> None:
    """Measure a program on this GPU, and predict it on another."""
    from runner.prediction import answer, caveats, timeline_views
    from runner.prediction.predict import predict

    recording = open_recording(_recorded(options, job))
    if options.save and not planning.is_saved(options.save, recording.folder):
        save(recording, options.save)
    cores = len(os.sched_getaffinity(0))
    result = predict(recording, job.groups["arch"], cores, lambda done, doing: job.progress(done, 1, doing))
    _record_rows(result, job)
    for warning in caveats.warnings(result):
        job.warn(warning)
    if job.repeat:
        job.warn("Repeats use the same recording, so they agree exactly and say nothing about noise.")
    answer.give(result, job)
    timeline_views.write_perfetto(result, job.folder / "perfetto.json")
    job.draw("Timeline", "timeline.svg", lambda: timeline_views.figure_of(result))


def _recorded(options: Options, job: runner.Job) -> Path:
    if (app := options.program) is None:
        if options.trace is None:
            job.note(
                "No program was named, so this is the shipped recording. Set workload.app or workload.trace."
            )
        return options.stored or Path()

    def say(doing: str) -> None:
        print(f"== {doing}", flush=True)  # tells the two runs apart in job.log
        job.progress(0, 1, doing)

    def record(folder: Path) -> None:
        from runner.prediction.record import record

        record(app.command, folder, options.range, say)

    folder = app.recorded(record)
    made = time.strftime("%Y-%m-%d %H:%M", time.localtime((folder / INDEX_NAME).stat().st_mtime))
    job.note(f"workload.app was recorded on {made}, into {folder}. Delete that to record it again.")
    return folder


def _record_rows(result: "Prediction", job: runner.Job) -> None:
    def record(metric: str, microseconds: float, **case: Any) -> None:
        job.record(metric, microseconds, unit="us", timer=None, exact=False, better="lower", **case)

    record("gpu_time", result.gpu_time, kernel=None)
    record("step_time", result.predicted.step_time / 1e3, kernel=None)
    record("graph_step_time", result.as_graph.step_time / 1e3, kernel=None)
    record("baseline_step_time", result.baseline.step_time / 1e3, kernel=None)
    record("measured_gpu_time", result.measured_gpu_time, kernel=None)
    record("measured_step_time", result.measured.step_time / 1e3, kernel=None)
    for number, scale in enumerate(result.scales):
        case: dict[str, Any] = {"group": number, "kernel": scale.group.kernel.name}
        record("group_time", scale.microseconds, method=scale.method, limit=scale.limit or "unknown", **case)
        record("measured_group_time", scale.group.nanoseconds / 1e3, **case)
        job.record("group_launches", len(scale.group.launches), unit="count", exact=True, **case)

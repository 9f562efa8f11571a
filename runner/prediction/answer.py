"""The few lines that a prediction's user came for."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args

from runner.paths import EXPERIMENTS
from runner.prediction.cards import is_held_back
from runner.prediction.predict import Prediction
from runner.prediction.scaling import Method, Scale
from runner.results.display import counted, format_value
from runner.simulator import load_arch
from runner.simulator.recorded import preset_of

if TYPE_CHECKING:
    from runner import Job

CHECKS = EXPERIMENTS / "prediction" / "checked.json"
_KERNELS, _KERNELS_SHOWN = "The kernels that take the most time, and what limits each", 10
_HOST_SETS_THE_PACE, _GPU_SETS_THE_PACE = 0.7, 0.9  # a graph's time over the step's


def give(result: Prediction, job: "Job") -> None:
    timeline, step = result.recording.timeline, result.predicted.step_time / 1e3
    is_slowed = is_held_back(result.source, timeline.clock_mhz)
    clock = f", held to {timeline.clock_mhz:,} MHz" if is_slowed else ""
    job.answer(
        f"Measured on {timeline.gpu.name}{clock}: a step of {_time(result.measured.step_time / 1e3)} "
        f"(about {_time(result.baseline.step_time / 1e3)} without the profiler's cost), of which "
        f"{counted(len(timeline.launches), 'kernel')} took {_time(result.measured_gpu_time)}."
    )
    _tabulate_kernels(result, job)
    _tabulate_copies(result, job)
    how = {"share of the GPU time": _methods(result), "checked against hardware": checked(result)}
    job.tabulate("How it was predicted", how)
    cells = {
        "GPU": result.target.name,
        "step": _time(step),
        "speed-up": f"{result.baseline.step_time / 1e3 / step:.2f}x",
        "GPU time": _time(result.gpu_time),
        "GPU speed-up": f"{result.measured_gpu_time / result.gpu_time:.2f}x",
        "pace set by": pace(result),
        "as a graph": _time(result.as_graph.step_time / 1e3),
    }
    job.tabulate("Predicted, with the same host", cells)


def pace(result: Prediction) -> str:
    share = result.as_graph.step_time / result.predicted.step_time
    return "host" if share < _HOST_SETS_THE_PACE else "GPU" if share > _GPU_SETS_THE_PACE else "both"


def checked(result: Prediction) -> str:
    """How far predictions between these two GPUs have been compared with hardware."""
    if result.target == result.source:
        return "the recording GPU"
    source = preset_of(result.recording.timeline.gpu)
    if result.source != load_arch(source):
        return "never"
    for check in json.loads(CHECKS.read_bytes()):
        if check["from"] == source and result.target == load_arch(check["to"]):
            unchecked = (
                "; the modelled share never" if result.share(lambda one: one.method == "modelled") else ""
            )
            return f"GPU time of {check['against']}: {check['worst_error']:.1%} off at worst{unchecked}"
    return "never"


def _methods(result: Prediction) -> str:
    shares = dict.fromkeys(get_args(Method), 0.0)
    for scale in result.scales:
        shares[scale.method] += scale.microseconds / result.gpu_time
    parts = [f"{share:.0%} {text}" for text, share in shares.items() if share >= 0.005]
    return ", ".join(parts)


def _tabulate_kernels(result: Prediction, job: "Job") -> None:
    by_name, names = result.by_kernel, list(result.by_kernel)
    rows = {result.labels[name]: by_name[name] for name in names[:_KERNELS_SHOWN]}
    if rest := names[_KERNELS_SHOWN:]:
        rows[f"({counted(len(rest), 'other')})"] = [scale for name in rest for scale in by_name[name]]
    for number, (label, scales) in enumerate(rows.items()):
        limit = _main_limit(scales) if number < _KERNELS_SHOWN else ""
        cells = {
            "launches": f"{sum(len(scale.group.launches) for scale in scales):,}",
            "measured": _time(_measured(scales)),
            "predicted": f"{_time(sum(scale.microseconds for scale in scales))} {limit}".rstrip(),
        }
        job.tabulate(_KERNELS, cells, row=label)


def _tabulate_copies(result: Prediction, job: "Job") -> None:
    copies = [
        (number, work) for number, work in enumerate(result.recording.timeline.work) if work.kind != "kernel"
    ]
    if copies:
        _, starts, ends = result.predicted
        cells = {
            "launches": f"{len(copies):,}",
            "measured": _time(sum(work.duration for _, work in copies) / 1e3),
            "predicted": _time(sum(ends[number] - starts[number] for number, _ in copies) / 1e3),
        }
        job.tabulate(_KERNELS, cells, row="(copies and memsets: not in GPU time)")


def _main_limit(scales: Sequence[Scale]) -> str:
    times = defaultdict[str, float](float)
    for scale in scales:
        times[scale.limit] += scale.microseconds
    limit = max(times, key=times.__getitem__)
    return f"({limit})" if limit else ""


def _measured(scales: Sequence[Scale]) -> float:
    return sum(scale.group.nanoseconds for scale in scales) / 1e3


def _time(microseconds: float) -> str:
    return format_value(microseconds, "us")

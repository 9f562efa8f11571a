"""`workload.validate`: hardware counters beside the simulated figures."""

from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner import InputError, Job
from runner.simulator import METRICS, recorded
from runner.simulator.copies import is_on_device
from runner.traces import Trace
from runner.workloads.simulation.options import Options

if TYPE_CHECKING:  # the tracer is slow to import, and a plain simulation does without it
    from runner.tracer.ncu.counters import Counters, KernelCounters

_CLOCK_SCALES = ("sm.clock_scale", "l2.clock_scale", "dram.clock_scale")


def load(folder: Path, flush_caches: bool) -> "Counters | None":
    from runner.tracer.ncu import counters

    return counters.load(folder, flush_caches)


def stored_counters(folder: Path, flush_caches: bool) -> "Counters":
    if stored := load(folder, flush_caches):
        return stored
    if load(folder, not flush_caches):
        remedy = f"It has some for workload.flush_caches={str(not flush_caches).lower()}."
    else:
        remedy = "Measure them on a GPU with workload.app='./app' in place of workload.trace."
    raise InputError(f"workload.validate: {folder} holds no hardware counters to compare with. {remedy}")


def hardware_counters(options: Options, trace: Trace, job: Job) -> "Counters":
    """Those stored with the trace. An app's are measured and stored first, if need be."""
    from runner.tracer.ncu import counters

    folder = trace.source or trace.folder
    if app := options.program:
        with app.running(folder):
            if load(folder, options.flush_caches) is None:
                job.progress(0, 1, "reading the hardware counters")
                launches = max(launch.id for launch in trace.launches) + 1
                counters.measure(app.command, flush_caches=options.flush_caches, launches=launches).save(
                    folder
                )
    hardware = stored_counters(folder, options.flush_caches)
    job.note(
        f"The hardware_* metrics are from {hardware.gpu}; cycles are the median of {hardware.runs} runs."
    )
    if trace.device.name not in ("", hardware.gpu):
        job.warn(f"The trace is from {trace.device.name}, but its counters are from {hardware.gpu}.")
    if options.write_backs is None and any(map(is_on_device, trace.commands)):
        job.note(
            "As on the hardware, kernels pay for the write-backs of memsets and copies before them. "
            "For the same figures without workload.validate, set workload.write_backs=next_kernel."
        )
    arch, device = job.groups["arch"], trace.device
    scaled = {key: 1 for key in _CLOCK_SCALES if attrgetter(key)(arch) != 1}
    if unlike := recorded.unlike(device, arch) | scaled:
        figures = ", ".join(f"arch.{key}={value}" for key, value in unlike.items())
        job.warn(
            f"cycles_error compares different GPUs: {hardware.gpu} has {figures}. "
            "workload=calibration writes an arch for the GPU at hand."
        )
    return hardware


def record_hardware(job: Job, measured: "KernelCounters", cycles: float, case: dict[str, Any]) -> None:
    metrics = measured.metrics() | {"kernel_time": measured.microseconds}
    # One measurement serves every repeat, so a comparison of runs must not judge these.
    for name, value in metrics.items():
        job.record(f"hardware_{name}", value, unit=METRICS[name][0], better=None, timer=None, **case)
    job.record("cycles_error", cycles / metrics["cycles"] - 1, unit="ratio", **case)

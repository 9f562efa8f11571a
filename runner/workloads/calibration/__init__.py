"""Micro-benchmarks of the GPU at hand, which give result rows and an arch file. See docs/calibration.md."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner import InputError, Job, Settings, register
from runner.errors import prefixed

ARCH_FILE = "arch.yaml"


@dataclass
class Options:
    base: str = "auto"  # the preset or arch file that supplies what is not measured


def _check(options: Options, settings: Settings) -> None:
    from runner.simulator import load_arch

    if options.base != "auto":
        with prefixed(f"workload.base={options.base}"):
            load_arch(options.base)


@register(
    "calibration",
    Options,
    uses=["device", "iters"],
    defaults={"iters": 5},
    needs_gpu=True,
    check=_check,
    inputs=lambda options: [path for path in [Path(options.base)] if path.is_file()],
    headline=["l1_latency", "l2_latency", "dram_latency", "l2_read_bandwidth", "dram_read_bandwidth"],
)
def calibration(options: Options, job: Job) -> None:
    """Measure the GPU's pipelines, caches, DRAM and launch cost, and write an arch for the simulator."""
    from runner.simulator import choose_preset
    from runner.workloads.calibration import arch_file, instructions, launch, memory
    from runner.workloads.calibration.bench import Bench

    gpu = job.gpu
    steps = [
        *(instructions.clock, instructions.pipelines, instructions.warpgroup),
        *(memory.one_sm, memory.latencies, memory.bandwidths),
        *(launch.dispatch, launch.fixed_cost, instructions.clock),
    ]
    readings = []
    with Bench(gpu, job.iters) as bench:
        for done, step in enumerate(steps):
            job.progress(done, len(steps), step.__name__.replace("_", " "))
            try:
                readings += list(step(bench))
            except launch.NoCounters as reason:
                job.skip(f"The fixed cost of a launch is the base's, and was not measured: {reason}")
    for reading in readings:
        case: dict[str, Any] = reading.case
        job.record(reading.metric, reading.samples, unit=reading.unit, timer=None, **case)  # the GPU timed it

    clocks = [hertz for reading in readings if reading.metric == "sm_clock" for hertz in reading.samples]
    if max(clocks) > 1.03 * min(clocks):
        job.warn(
            f"The SM clock moved between {min(clocks) / 1e6:.0f} and {max(clocks) / 1e6:.0f} MHz, which "
            "blurs the figures in cycles. Check for throttling and for other programs on the GPU."
        )
    base = options.base
    if base == "auto":
        base = choose_preset(gpu.compute_capability, gpu.name, bench.sm_count)
    try:
        text = arch_file.compose(gpu, base, readings)
    except InputError as error:
        job.fail(f"The measurements make no valid arch, so no {ARCH_FILE} was written: {error}")
        return
    (job.folder / ARCH_FILE).write_text(text)
    job.note(f"Simulate this GPU with arch={job.folder / ARCH_FILE}. Unmeasured values are {base}'s.")

"""An example plugin: what does it cost to allocate, and to ask the driver how much memory is free?

RUNNER_PLUGINS=experiments/mem_info_plugin.py python -m runner workload=mem_info workload.queries=1,100 -m
"""

from dataclasses import dataclass

import runner
from runner.timing import CallProgram, driver


@dataclass
class Options:
    queries: int = 1


def check(options: Options, settings: runner.Settings) -> None:
    if options.queries < 1:
        raise runner.InputError(f"workload.queries={options.queries}: use 1 or more.")


@runner.register(
    "mem_info", Options, uses=["device", "sizes", "threads", "iters", "warmup"], needs_gpu=True, check=check
)
def mem_info(options: Options, job: runner.Job) -> None:
    """Latency of cuMemAlloc, cuMemGetInfo and cuMemFree."""
    allocate, get_info, free = driver("cuMemAlloc"), driver("cuMemGetInfo"), driver("cuMemFree")
    for size in job.sizes:
        program = CallProgram(job.device)
        pointer, available, total = program.slots(3)
        program.acquire(pointer, allocate(pointer.out, size), release=free(pointer), timed=True)
        with program.span("queries"):
            for _ in range(options.queries):
                program.call(get_info(available.out, total.out))
        program.release(pointer, timed=True)

        timings = job.time(program)
        job.record("cuMemAlloc", timings["cuMemAlloc"], unit="us", size_bytes=size)
        job.record("cuMemGetInfo", timings["queries"] / options.queries, unit="us", size_bytes=size)
        job.record("cuMemFree", timings["cuMemFree"], unit="us", size_bytes=size)

"""Which allocator should a program use on this GPU? docs/allocator.md describes the scenarios."""

from importlib import import_module

import runner
from runner.workloads.allocator.options import Options, check, ignored_keys


@runner.register(
    "allocator",
    Options,
    uses=["device", "sizes", "threads", "iters", "warmup"],
    ignores=ignored_keys,
    selectors=["workload.allocator", "workload.release_threshold", "workload.backend", "workload.settings"],
    check=check,
    headline=[
        "total_time",
        "allocate",
        "resize",
        "free",
        "copy_to_device_pinned_bandwidth",
        "peak_live_bytes",
        "peak_reserved_bytes",
        "reserved_to_live",
        "out_of_memory",
    ],
)
def allocator(options: Options, job: "runner.Job") -> None:
    """Allocators compared on a lifecycle, a growing buffer, a random mix or a log; and whether a job fits."""
    import_module(f"{__name__}.{options.scenario}").run(options, job)

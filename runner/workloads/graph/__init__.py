"""What CUDA graphs cost. Each scenario is a module with a `run` function; docs/graph.md is the manual."""

from importlib import import_module

import runner
from runner.workloads.graph.options import Options, check, ignored_keys


@runner.register(
    "graph",
    Options,
    uses=["device", "sizes", "threads", "iters", "warmup"],
    defaults={"sizes": "1m"},
    needs_gpu=True,
    check=check,
    ignores=ignored_keys,
    # Rows name their own strategy, variant or shape, and `branches` or `keep_pool_memory` where it applies.
    selectors=[
        f"workload.{name}" for name in ("strategy", "variant", "shape", "branches", "keep_pool_memory", "dot")
    ],
    headline=[
        *("update_and_launch", "end_to_end", "update", "next_launch", "first_update"),
        *("launch", "free", "peak_reserved_bytes"),
        *("instantiate", "first_launch", "repeat_launch", "stream_launch", "break_even"),
        "device_time",
    ],
)
def graph(options: Options, job: "runner.Job") -> None:
    """CUDA graphs: ways to update nodes, memory nodes, and launch costs."""
    import_module(f"{__name__}.{options.scenario}").run(options, job)

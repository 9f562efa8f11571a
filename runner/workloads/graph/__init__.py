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
    selectors=["workload.strategy", "workload.variant", "workload.shape", "workload.dot"],
)
def graph(options: Options, job: "runner.Job") -> None:
    """CUDA graphs: ways to update nodes, memory nodes, and launch costs."""
    import_module(f"{__name__}.{options.scenario}").run(options, job)

"""The graph workload's options, and what can be checked before a job starts."""

import os
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from runner import InputError, Settings
from runner.units import format_size

MAX_NODES = 100_000
MAX_NODES_OF_ALL_THREADS = 1_000_000
MAX_BRANCHES = 128

Strategy = Literal[
    "all",
    "cuGraphExecNodeSetParams",
    "cuGraphExecKernelNodeSetParams",
    "cuGraphExecUpdate",
    "reinstantiate",
    "indirection",
]
Variant = Literal["all", "streams", "captured", "explicit", "free_sync", "free_async", "free_graph"]
Shape = Literal["all", "chain", "parallel", "fork_join"]


@dataclass(frozen=True)
class Options:
    scenario: Literal["update", "memory_nodes", "launch"] = "update"
    nodes: int = 1000
    strategy: Strategy = "all"
    fraction: float = 1.0  # of the nodes, to update
    elements: int = 8_000_000
    variant: Variant = "all"
    keep_pool_memory: bool = True  # false: the streams' pool has the driver's release threshold of 0
    shape: Shape = "all"
    branches: int = 4
    dot: bool = False  # save each graph in the job's folder

    def __post_init__(self) -> None:
        for name, valid, rule in (
            ("nodes", 1 <= self.nodes <= MAX_NODES, f"from 1 to {MAX_NODES}"),
            ("fraction", 0 < self.fraction <= 1, "above 0 and at most 1; 0.1 updates every tenth node"),
            ("elements", self.elements >= 1, "at least 1"),
            ("branches", 2 <= self.branches <= MAX_BRANCHES, f"from 2 to {MAX_BRANCHES}"),
        ):
            if not valid:
                raise InputError(f"workload.{name}={getattr(self, name)}: it must be {rule}.")


def chosen(value: str, choices: Any) -> tuple[str, ...]:
    """The names that a Strategy, Variant or Shape stands for."""
    return get_args(choices)[1:] if value == "all" else (value,)


def ignored_keys(options: Options) -> list[str]:
    """The keys that have no effect on this job, and so must not label its rows."""
    used = {
        "scenario": True,
        "nodes": options.scenario != "memory_nodes",
        "strategy": options.scenario == "update",
        "fraction": options.scenario == "update",
        "elements": options.scenario == "memory_nodes",
        "variant": options.scenario == "memory_nodes",
        "keep_pool_memory": options.scenario == "memory_nodes" and options.variant in ("all", "streams"),
        "shape": options.scenario == "launch",
        "branches": options.scenario == "launch" and options.shape != "chain",
        "dot": options.scenario != "memory_nodes" or options.variant != "streams",
    }
    own = [f"workload.{field.name}" for field in fields(options) if not used[field.name]]
    return own if options.scenario == "update" else [*own, "sizes"]


def check(options: Options, settings: Settings) -> None:
    threads = settings.threads or 1
    if options.scenario != "memory_nodes" and options.nodes * threads > MAX_NODES_OF_ALL_THREADS:
        raise InputError(
            f"workload.nodes={options.nodes} with threads={threads} is more than "
            f"{MAX_NODES_OF_ALL_THREADS} nodes in all. Lower one of them."
        )
    if options.scenario == "update":
        size = max(settings.sizes)
        _check_memory(f"sizes={format_size(size)}", settings, device=4 * size * threads, host=3 * size)
    if options.scenario == "memory_nodes":
        if settings.gpu and not settings.gpu.has_memory_pools:
            raise InputError(
                f"workload.scenario=memory_nodes needs memory pools, and {settings.gpu.name} has none. "
                "The update and launch scenarios run without them."
            )
        size = 4 * options.elements
        cause = f"workload.elements={options.elements}"
        _check_memory(cause, settings, device=3 * size * threads, host=(3 * threads + 2) * size)


def _check_memory(cause: str, settings: Settings, device: int, host: int) -> None:
    if settings.gpu is None:  # the job is yet to reach the machine that runs it
        return
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for needed, present, owner in (
        (device, settings.gpu.memory_bytes, settings.gpu.name),
        (host, host_bytes, "the host"),
    ):
        if needed > present:
            raise InputError(
                f"{cause} with threads={settings.threads} needs {format_size(needed)} of memory, "
                f"and {owner} has {format_size(present)}. Lower one of them."
            )

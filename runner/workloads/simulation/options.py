"""The options of `workload=simulation`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from runner import InputError, InputPath
from runner.paths import EXPERIMENTS
from runner.simulator.simulator import MAX_RUN_AHEAD
from runner.traces.opening import INDEX_NAMES, find_index
from runner.traces.selection import Selection
from runner.workloads.simulation.app import TracedApp

ShippedTrace = Literal["vector_add", "matmul", "transpose", "reduction", "divergence"]
DEFAULT_TRACE: ShippedTrace = "matmul"
_SHIPPED: dict[str, Path] = {name: EXPERIMENTS / "traces" / name for name in get_args(ShippedTrace)}


@dataclass
class Options:
    trace: InputPath | ShippedTrace | None = None
    app: str | None = None
    counts: bool = True
    kernels: list[str] | None = None
    memory_only: bool = False
    flush_caches: bool = False
    run_ahead: int = 0
    validate: bool = False
    write_backs: Literal["copy", "next_kernel"] | None = None
    by_instruction: bool = False
    over_time: bool = False
    roofline: bool = False

    def __post_init__(self) -> None:
        if self.trace is not None and self.app is not None:
            raise InputError("workload.trace and workload.app both name what to simulate. Set only one.")
        if not 0 <= self.run_ahead <= MAX_RUN_AHEAD:
            raise InputError(
                f"workload.run_ahead={self.run_ahead}: it must be from 0 to {MAX_RUN_AHEAD:,} cycles."
            )
        if self.validate and self.memory_only:
            raise InputError("workload.validate compares whole kernels. Leave out workload.memory_only.")
        if self.roofline and self.memory_only:
            raise InputError("workload.roofline needs the arithmetic. Leave out workload.memory_only.")
        if isinstance(self.trace, Path):
            # Now, since the identity of a job hashes the whole folder, and a wrong one may be huge.
            index = find_index(self.trace)
            # A folder and its index are one input, whose identity must cover the kernel files too.
            if index.name in INDEX_NAMES and find_index(index.parent) == index:
                self.trace = InputPath(index.parent)

    @property
    def copies_write_back(self) -> bool:
        """Hardware counters include what a kernel writes back for the copies before it."""
        return self.write_backs == "copy" if self.write_backs else not self.validate

    @property
    def selection(self) -> Selection:
        return Selection.parse(self.kernels)

    @property
    def program(self) -> TracedApp | None:
        return None if self.app is None else TracedApp.parse(self.app, self.selection, self.counts)

    @property
    def stored_trace(self) -> Path | None:
        """Where the trace is. None while the app has yet to be recorded."""
        if app := self.program:
            return app.cached_trace()
        if isinstance(self.trace, Path):
            return self.trace
        return _SHIPPED[self.trace or DEFAULT_TRACE]

"""The allocators that a job compares."""

import os
from dataclasses import dataclass
from typing import Any

import runner
from runner.memory.allocators import Allocator, NativeAllocator, Unavailable, open_allocator
from runner.memory.caching.settings import VARIABLES
from runner.memory.operations import OUT_OF_MEMORY, Operations
from runner.timing import CallError
from runner.workloads.allocator.options import Options


@dataclass(frozen=True)
class Contender:
    name: str
    operations: Operations
    release_threshold: int
    timer: str

    def open(self) -> Allocator:
        """A new instance, so that no measurement finds another's cache."""
        return open_allocator(self.name, self.operations, self.release_threshold)

    @property
    def case(self) -> dict[str, Any]:
        threshold = self.release_threshold if self.name == "pool" else None
        return {"allocator": self.name, "release_threshold": threshold}


def contenders(options: Options, job: "runner.Job", operations: Operations) -> list[Contender]:
    found = []
    for name in options.allocators(on_host=operations.device.label == "host"):
        try:
            # The first use loads a library or a part of the driver, which no measurement should pay for.
            with open_allocator(name, operations) as allocator:
                allocator.free(allocator.allocate(1, 0), 0)
        except Unavailable as reason:
            (job.skip if options.allocator == "all" else job.fail)(f"{name} was not run: {reason}.")
            continue
        timer = "native" if isinstance(allocator, NativeAllocator) else "python"
        found.append(Contender(name, operations, int(options.release_threshold), timer))
    _warn_of_variables(job, [contender.name for contender in found])
    through_python = [contender.name for contender in found if contender.timer == "python"]
    if 0 < len(through_python) < len(found):
        job.note(
            f"These rows mix two timers. {', '.join(through_python)}: called from Python, whose overhead is "
            "in their times. The others: called from C. See the timer column."
        )
    return found


def _warn_of_variables(job: "runner.Job", names: list[str]) -> None:
    with_torch = any(name.startswith("torch") for name in names)
    for variable in filter(os.environ.get, VARIABLES):
        effect = (
            "the torch allocators replace it with their own" if with_torch else "no allocator here reads it"
        )
        job.warn(
            f"{variable} is set, but {effect}. To model it, use workload.scenario=fit and workload.settings."
        )
    if "cupy" in names and os.environ.get("CUPY_GPU_MEMORY_LIMIT"):
        job.warn("CUPY_GPU_MEMORY_LIMIT limits cupy and no other allocator. Unset it to compare them.")


def ran_out_of_memory(error: CallError) -> bool:
    return error.function == "malloc" or error.status == OUT_OF_MEMORY


def record_fit(job: "runner.Job", shortage: str | None, case: dict[str, Any]) -> None:
    """Running out of memory is a result. `shortage` says where it happened."""
    job.record("out_of_memory", int(shortage is not None), unit="count", better="lower", **case)
    if shortage is not None:
        job.warn(f"{case.get('allocator') or case['backend']} ran out of memory {shortage}.")

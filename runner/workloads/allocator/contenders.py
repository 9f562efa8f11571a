"""The allocators that a job compares."""

import os
from dataclasses import dataclass, replace
from typing import Any

import runner
from runner.memory.allocators import Allocator, NativeAllocator, Unavailable, allocator_kinds, open_allocator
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
    capacity: int | None = None
    settings: str | None = None

    def open(self) -> Allocator:
        """A new instance, so that no measurement finds another's cache."""
        return open_allocator(
            self.name, self.operations, self.release_threshold, self.capacity, self.settings
        )

    @property
    def is_watched(self) -> bool:
        """Whether it has to be held to the capacity from outside."""
        return bool(self.capacity) and not allocator_kinds()[self.name].takes("capacity")

    @property
    def case(self) -> dict[str, Any]:
        has_threshold = allocator_kinds()[self.name].takes("release_threshold")
        case = {
            "allocator": self.name,
            "release_threshold": self.release_threshold if has_threshold else None,
        }
        extras = {"settings": self.settings, "capacity_bytes": self.capacity}
        return case | {column: value for column, value in extras.items() if value}

    @property
    def label(self) -> str:
        return _label(self.case)


def contenders(
    options: Options, job: "runner.Job", operations: Operations, capacity: int | None = None
) -> list[Contender]:
    found, threshold = [], int(options.release_threshold)
    for name in options.allocators(on_host=operations.device.label == "host"):
        named = list(options.named_settings()) if allocator_kinds()[name].takes("settings") else []
        for settings in named or (None,):
            contender = Contender(name, operations, threshold, "", settings=settings)
            try:
                # The first use loads a library or a part of the driver, which no measurement should pay for.
                with contender.open() as allocator:
                    allocator.free(allocator.allocate(1, 0), 0)
            except Unavailable as reason:
                is_optional = options.allocator == "all" and not settings
                (job.skip if is_optional else job.fail)(f"{contender.label} was not run: {reason}.")
                continue
            timer = "native" if isinstance(allocator, NativeAllocator) else "python"
            found.append(replace(contender, timer=timer, capacity=capacity))
    _warn_of_variables(job, [contender.name for contender in found])
    if watched := [contender.name for contender in found if contender.is_watched]:
        job.note(
            f"No limit can be set on {', '.join(watched)}. There, out of memory means holding more than the "
            "capacity."
        )
    through_python = [contender.name for contender in found if contender.timer == "python"]
    if 0 < len(through_python) < len(found):
        job.note(
            f"These rows mix two timers. {', '.join(dict.fromkeys(through_python))}: called from Python, "
            "whose overhead is in their times. The others: called from C. See the timer column."
        )
    return found


def _warn_of_variables(job: "runner.Job", names: list[str]) -> None:
    with_torch = any(name.startswith("torch") for name in names)
    for variable in filter(os.environ.get, VARIABLES):
        effect = (
            "the torch allocators replace it with their own" if with_torch else "no allocator here reads it"
        )
        job.warn(f"{variable} is set, but {effect}. To replay or fit with it, give it as workload.settings.")
    if "cupy" in names and os.environ.get("CUPY_GPU_MEMORY_LIMIT"):
        job.warn("CUPY_GPU_MEMORY_LIMIT limits cupy and no other allocator. Unset it to compare them.")


def ran_out_of_memory(error: CallError) -> bool:
    return error.function == "malloc" or error.status == OUT_OF_MEMORY


def record_fit(job: "runner.Job", shortage: str | None, case: dict[str, Any]) -> None:
    """Running out of memory is a result. `shortage` says where it happened."""
    job.record("out_of_memory", int(shortage is not None), unit="count", better="lower", **case)
    if shortage is not None:
        job.warn(f"{_label(case)} ran out of memory {shortage}.")


def _label(case: dict[str, Any]) -> str:
    name = str(case.get("allocator") or case["backend"])
    return f"{name} ({case['settings']})" if "settings" in case else name

"""What a simulation tells only when asked. Each part is imported then, as matplotlib is slow to load."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Protocol

from runner import Job
from runner.simulator import KernelResult
from runner.traces import KernelFile
from runner.workloads.simulation.options import Options


class Detail(Protocol):
    def add(self, launch_id: int, kernel: KernelFile, result: KernelResult) -> None: ...

    def report(self, labels: Mapping[str, str]) -> None:
        """`labels` has each kernel's short name by its whole one, the longest kernel first."""


@contextmanager
def asked_for(options: Options, job: Job) -> Iterator[list[Detail]]:
    details: list[Detail] = []
    with ExitStack() as files:
        if options.roofline:
            from runner.workloads.simulation.details.roofline import Roofline

            details.append(Roofline(job))
        if options.over_time:
            from runner.workloads.simulation.details.over_time import OverTime

            details.append(OverTime(job, files))
        if options.by_instruction:
            from runner.workloads.simulation.details.by_instruction import ByInstruction

            details.append(ByInstruction(job, files))
        yield details

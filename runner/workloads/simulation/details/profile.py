"""One kernel's counters for each static instruction, summed over its launches."""

import re
from collections.abc import Iterable
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from runner.simulator import METRICS
from runner.traces import Instruction, KernelFile
from runner.traces.opcodes import Unit, kind_of
from runner.workloads.simulation.details.awaited import AwaitedLoads, Wait

STALLS = [name for name in METRICS if "stall_" in name and name != "stall_busy"]
COUNTERS = [
    *("warp_instructions", "thread_instructions"),
    *STALLS,
    *("sectors", "shared_wavefronts", "shared_conflicts"),
]
_FOR_LOADS = {"stall_memory": Wait.OFF_CHIP, "stall_shared_memory": Wait.ON_CHIP}

Counts = dict[str, NDArray[np.int64]]  # by counter, then by instruction


class Profile:
    def __init__(self, kernel: KernelFile, may_use_control_bits: bool) -> None:
        self.code = kernel.instructions
        self.launches = 0
        self.counts: Counts = {name: np.zeros(len(self.code), np.int64) for name in COUNTERS}
        self._loads = AwaitedLoads(kernel, may_use_control_bits)

    def add(self, kernel: KernelFile, counts: Counts) -> None:
        if counts["warp_instructions"][self.counts["warp_instructions"] == 0].any():
            self._loads.learn_paths(kernel)
        self.launches += 1
        for name, sums in self.counts.items():
            sums += counts[name]

    @property
    def stalls(self) -> NDArray[np.int64]:
        return np.array([self.counts[name] for name in STALLS]).sum(axis=0)  # type: ignore[no-any-return]

    def awaited(self, counts: Counts) -> dict[int, list[int]]:
        """The loads that each instruction waited for, if it did and they can be told."""
        loads: dict[int, list[int]] = {}
        for reason in _FOR_LOADS:
            for index in np.flatnonzero(counts[reason]).tolist():
                loads[index] = sorted({*loads.get(index, ()), *self.accesses_behind(index, reason)})
        return loads

    def accesses_behind(self, index: int, reason: str) -> list[int]:
        # An instruction of that unit may just as well wait for room of its own.
        if reason == "busy_stall_load_store" and kind_of(self.code[index].opcode).unit != Unit.LOAD_STORE:
            return self._loads.of(index, Wait.OPERANDS_READ)
        return self._loads.of(index, _FOR_LOADS[reason]) if reason in _FOR_LOADS else []


def operands_of(instruction: Instruction) -> str:
    """`R4-R7 <- UR4, UR5, R2, R3`. A trace has no immediates or offsets."""
    constant = ["c[{:#x}][{:#x}]".format(*instruction.constant)] if instruction.constant else []
    written, read = (
        ", ".join(_spans(instruction.destinations)),
        ", ".join(_spans(instruction.sources) + constant),
    )
    return f"{written} <- {read}" if written and read else written or read


def _spans(registers: Iterable[str]) -> list[str]:
    def span_of(numbered: tuple[int, str]) -> tuple[str, int]:
        place, name = numbered
        return name.rstrip("0123456789"), int(re.sub(r"\D", "", name)) - place

    spans = [[name for _, name in span] for _, span in groupby(enumerate(registers), span_of)]
    return [text for names in spans for text in ([f"{names[0]}-{names[-1]}"] if len(names) > 3 else names)]

"""A block while it is being read, and what every layout requires of a kernel's blocks."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from runner.traces.accel_sim.phases import Step
from runner.traces.blocks import WarpEncoder
from runner.traces.foreign import linear_id
from runner.traces.kernel_file import MAX_CHUNK_BYTES
from runner.traces.model import Dim3, Instruction, Kernel

MAX_WARP_INSTRUCTIONS = 2**31


class Warp(WarpEncoder):
    __slots__ = ("polls", "steps")

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.polls: list[int] = []  # where their records start

    def exits(self, instructions: Sequence[Instruction]) -> bool:
        first, count, mask = self.runs[-3:] or (0, 0, 0)
        return bool(mask) and instructions[first + count - 1].opcode.startswith("EXIT")


class Block(NamedTuple):
    position: Dim3
    in_cluster: Dim3
    warps: list[Warp]

    @classmethod
    def empty(cls, kernel: Kernel, position: Dim3, in_cluster: Dim3 = (0, 0, 0)) -> "Block":
        return cls(position, in_cluster, [Warp() for _ in range(kernel.warps_per_block)])

    def check_size(self) -> None:
        if sum(4 * len(warp.runs) + len(warp.records) for warp in self.warps) > MAX_CHUNK_BYTES:
            raise ValueError(f"block {self.position} converts to over {MAX_CHUNK_BYTES >> 20} MiB")


def add_once(seen: set[int], position: Dim3, kernel: Kernel) -> None:
    if (block_id := linear_id(position, kernel.grid)) in seen:
        raise ValueError(f"block {position} appears twice")
    seen.add(block_id)


def require_last_block(seen: Collection[int], kernel: Kernel) -> None:
    """Empty blocks are left out. Text has no end mark, so at the end that cannot be told from a cut."""
    if kernel.block_count - 1 not in seen:
        raise ValueError(
            f"the file ends early, after {len(seen)} of the grid's {kernel.block_count} blocks. "
            "If its last block recorded no instruction, use a .tracez, which may lack any block"
        )

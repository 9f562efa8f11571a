"""Traces written by hand, for tests and for what-if experiments."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.traces import opcodes
from runner.traces.blocks import WarpEncoder, encode_block, lanes_of
from runner.traces.index import Trace, write_index
from runner.traces.kernel_file import KernelWriter
from runner.traces.model import (
    ALL_LANES,
    Access,
    AsyncCopy,
    Barrier,
    BulkCopy,
    Command,
    Control,
    Device,
    Dim3,
    Event,
    Instruction,
    Kernel,
    Launch,
    MemoryBarrier,
    Record,
    Space,
)

_RECORDS = {
    type(None): Record.NONE,
    Access: Record.ACCESS,
    AsyncCopy: Record.ASYNC_COPY,
    Barrier: Record.BARRIER,
    MemoryBarrier: Record.MEMORY_BARRIER,
    BulkCopy: Record.BULK_COPY,
}


@dataclass
class WarpBuilder:
    """One warp of a kernel being built. `block` counts in dispatch order."""

    block: int
    index: int
    _lanes: int
    _table: dict[Instruction, int]
    _encoder: WarpEncoder

    def op(
        self,
        opcode: str,
        destinations: str = "",
        sources: str = "",
        *,
        address: int | Sequence[int] | None = None,
        stride: int | None = None,
        mask: int | None = None,
        event: Event | None = None,
        constant: tuple[int, int] | None = None,
        immediates: Sequence[int] = (),
        control: Control | None = None,
    ) -> None:
        """Append an instruction: `op("LDG.E", "R2", "R4 R5", address=0x1000)`.

        `address` is lane 0's, with the lanes `stride` apart (the access width unless given), or one
        for each active lane. `event` gives any other record.
        """
        mask = self._lanes if mask is None else mask
        space = opcodes.space_of(opcode)
        width = opcodes.width_of(opcode) if space else 0
        if isinstance(address, int):
            step = width if stride is None else stride
            address = [address + lane * step for lane in lanes_of(mask)]
        if address is not None:
            event = Access(Space.GLOBAL if space == Space.GENERIC else space, tuple(address))
        instruction = Instruction(
            0,
            opcode,
            tuple(destinations.split()),
            tuple(sources.split()),
            space,
            width,
            _RECORDS[type(event)],
            constant,
            tuple(immediates),
            control,
        )
        index = self._table.setdefault(instruction, len(self._table))
        self._encoder.execute(index, mask)
        if event is not None and mask:
            self._encoder.add(index, mask, event)


class TraceBuilder:
    """Call `add` and `launch` in program order, then `finish`."""

    def __init__(self, folder: Path, device: Device | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._device = device or Device()
        self._commands: list[Command] = []
        self._ids = itertools.count()

    def add(self, *commands: Command) -> None:
        self._commands += commands

    def launch(
        self,
        program: Callable[[WarpBuilder], object],
        grid: int | Dim3 = 1,
        block: int | Dim3 = 32,
        name: str = "kernel",
        **resources: Any,
    ) -> None:
        """Call `program` for each warp. `resources` are further fields of `Kernel`."""
        resources.setdefault("compute_capability", self._device.compute_capability)
        kernel = Kernel(name, _as_dim3(grid), _as_dim3(block), **resources)
        launch = Launch(next(self._ids), name)
        threads = kernel.block[0] * kernel.block[1] * kernel.block[2]
        table: dict[Instruction, int] = {}
        with KernelWriter(self._folder / launch.file_name, kernel, []) as writer:
            for number, position in enumerate(dispatch_order(kernel)):
                warps = [WarpEncoder() for _ in range(kernel.warps_per_block)]
                for index, encoder in enumerate(warps):
                    lanes = ALL_LANES >> max(0, 32 * (index + 1) - threads)
                    program(WarpBuilder(number, index, lanes, table, encoder))
                writer.add_blocks(encode_block(position, warps))
            writer.instructions = [entry._replace(pc=16 * index) for entry, index in table.items()]
        self.add(launch)

    def finish(self) -> Trace:
        return write_index(self._folder, self._commands, self._device)


def dispatch_order(kernel: Kernel) -> Iterator[Dim3]:
    """Block positions with x fastest, and the blocks of each cluster together."""
    for x, y, z in _positions(kernel.grid, kernel.cluster):
        for dx, dy, dz in _positions(kernel.cluster, (1, 1, 1)):
            yield x + dx, y + dy, z + dz


def _positions(extent: Dim3, step: Dim3) -> Iterator[Dim3]:
    for z in range(0, extent[2], step[2]):
        for y in range(0, extent[1], step[1]):
            for x in range(0, extent[0], step[0]):
                yield x, y, z


def _as_dim3(value: int | Dim3) -> Dim3:
    return (value, 1, 1) if isinstance(value, int) else value

"""Blocks back into Python objects, for looking inside a trace. The engine has its own decoder."""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from runner.traces import blocks
from runner.traces.model import (
    Access,
    AsyncCopy,
    Barrier,
    BarrierAction,
    Box,
    BulkAction,
    BulkCopy,
    Dim3,
    Event,
    Instruction,
    MemoryBarrier,
    Record,
    Space,
)


class Step(NamedTuple):
    """One warp instruction."""

    instruction: Instruction
    mask: int
    event: Event | None


class Block(NamedTuple):
    position: Dim3
    warps: list[list[Step]]


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.rest):
            raise ValueError("the data ends early")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def read(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))


class _Records(_Cursor):
    def __init__(self, data: memoryview) -> None:
        super().__init__(data)
        self._bases = [0] * blocks.SLOTS

    def next(self, record: Record, mask: int) -> Event | None:
        match record if mask else Record.NONE:
            case Record.ACCESS:
                return self._access(mask)
            case Record.ASYNC_COPY:
                return AsyncCopy(self._access(mask), self._access(mask))
            case Record.BARRIER:
                return Barrier(*self.read(blocks.BARRIER.format))
            case Record.MEMORY_BARRIER:
                action, targets, address, count, size = self.read(blocks.MEMORY_BARRIER.format)
                return MemoryBarrier(BarrierAction(action), address, count, size, targets)
            case Record.BULK_COPY:
                action, targets, shared, barrier, size, count = self.read(blocks.BULK_COPY.format)
                boxes = tuple(Box(*self.read(blocks.BOX.format)) for _ in range(count))
                return BulkCopy(BulkAction(action), size, boxes, shared, barrier, targets)
        return None

    def _access(self, mask: int) -> Access:
        form, slots, delta = self.read(blocks.ACCESS.format)
        own_mask = self.read("<I")[0] if form & blocks.HAS_MASK else None
        lanes = blocks.lanes_of(mask if own_mask is None else own_mask)
        base = self._bases[slots >> 4] = (self._bases[slots & 15] + delta) & blocks.ADDRESS_MASK
        if mode := form & 3:
            differences = self.read(f"<{max(len(lanes) - 1, 0)}{blocks.DIFFERENCE_CODES[mode]}")
            offsets = list(accumulate(differences, initial=0))
        else:
            (stride,) = self.read("<i")
            offsets = [(lane - lanes[0]) * stride for lane in lanes]
        addresses = tuple((base + offset) & blocks.ADDRESS_MASK for offset in offsets)
        return Access(Space(form >> 4), addresses, own_mask)


def decode_blocks(data: bytes, instructions: Sequence[Instruction]) -> Iterator[Block]:
    """The blocks of one chunk. Raises ValueError on bytes that are not blocks."""
    chunk = _Cursor(memoryview(data))
    while chunk.rest:
        size, x, y, z, warp_count = chunk.read(blocks.BLOCK_HEADER.format)
        body = _Cursor(chunk.take(size - blocks.BLOCK_HEADER.size))
        entries = [body.read(blocks.WARP_ENTRY.format) for _ in range(warp_count)]
        runs = [body.take(count * blocks.RUN.size) for count, _ in entries]
        records = [_Records(body.take(length)) for _, length in entries]
        warps = [_decode_warp(*warp, instructions) for warp in zip(runs, records, strict=True)]
        yield Block((x, y, z), warps)


def _decode_warp(runs: memoryview, records: _Records, instructions: Sequence[Instruction]) -> list[Step]:
    steps = []
    for first, count, mask in blocks.RUN.iter_unpack(runs):
        if first + count > len(instructions):
            raise ValueError("a run lies outside the static instructions")
        for instruction in instructions[first : first + count]:
            steps.append(Step(instruction, mask, records.next(instruction.record, mask)))
    if records.rest:
        raise ValueError("a warp has more records than its instructions take")
    return steps

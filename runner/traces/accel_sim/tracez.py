"""Accel-Sim 2.0's .tracez, little-endian:

header text, 0; u32 dictionary bytes, u32 lines in a chunk; a zstd dictionary
for each warp: u32 lines, u32 chunks; for each chunk: u32 bytes, a zstd frame of lines
u32 blocks; for each: 3 x u32 position, cluster and place in it, u32 rank, u32 warps
    for each warp: u32 lines, u32 chunks, u64 its offset above; u32 lines for each chunk
u64 the offset of that index
"""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import zstandard

from runner.errors import prefixed
from runner.traces import fields
from runner.traces.accel_sim.block import MAX_WARP_INSTRUCTIONS, Block, Warp, add_once
from runner.traces.accel_sim.header import Header
from runner.traces.accel_sim.instructions import Parser
from runner.traces.accel_sim.text import Lines

MAX_DICTIONARY_BYTES = 16 << 20

_DAMAGED = "the file is truncated or damaged"


class _Part:
    """Reads forwards only, so that no bytes of the file can be used twice."""

    def __init__(self, file: IO[bytes], name: str, start: int, end: int) -> None:
        self._file, self._name, self.at, self.end = file, name, start, end

    def read(self, size: int) -> bytes:
        if not 0 <= self.at <= self.at + size <= self.end:
            raise ValueError(f"{_DAMAGED}: its {self._name} ends early")
        self._file.seek(self.at)
        self.at += size
        return self._file.read(size)

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(f"<{layout}", self.read(struct.calcsize(f"<{layout}")))


def tracez_blocks(source: Path, header: Header, parser: Parser) -> Iterator[Block]:
    with source.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        (index_at,) = _Part(file, "index", size - 8, size).unpack("Q")
        index, data = _Part(file, "index", index_at, size - 8), _Part(file, "data", header.length, index_at)
        (blocks,) = index.unpack("I")
        length = fields.integer("the dictionary's size", data.unpack("2I")[0], high=MAX_DICTIONARY_BYTES)
        dictionary = zstandard.ZstdCompressionDict(data.read(length)) if length else None
        seen: set[int] = set()
        try:
            decompressor = zstandard.ZstdDecompressor(dictionary)
            for _ in range(blocks):
                numbers = index.unpack("11I")
                position, in_cluster = (fields.dim3("the block", numbers[at : at + 3], 0) for at in (0, 6))
                add_once(seen, position, header.kernel)
                block = Block.empty(header.kernel, position, in_cluster)
                for number in range(fields.integer("a block's warps", numbers[10], high=len(block.warps))):
                    with prefixed(f"block {position}, warp {number}"):
                        _read_warp(block, block.warps[number], index, data, decompressor, parser)
                yield block
        except zstandard.ZstdError as error:
            raise ValueError(f"the compressed data is corrupt ({error})") from None
        if not blocks or (data.at, index.at) != (data.end, index.end):
            raise ValueError(f"{_DAMAGED}: its index lists {blocks} blocks, which do not fill it")


def _read_warp(
    block: Block,
    warp: Warp,
    index: _Part,
    data: _Part,
    decompressor: zstandard.ZstdDecompressor,
    parser: Parser,
) -> None:
    total, chunks, offset = index.unpack("2IQ")
    counts = index.unpack(f"{chunks}I")
    if offset != data.at or data.unpack("2I") != (total, chunks) or sum(counts) != total:
        raise ValueError(f"{_DAMAGED}: its index does not match its data")
    fields.integer("the number of instructions", total, high=MAX_WARP_INSTRUCTIONS)
    for count in counts:
        frame = data.read(*data.unpack("I"))
        with decompressor.stream_reader(frame) as stream:
            lines = Lines(io.TextIOWrapper(stream, "ascii", "replace"), spare=0)
            parser.read_warp(block, warp, lines, count)
            if next(iter(lines), None) or stream.tell() != zstandard.frame_content_size(frame):
                raise ValueError(f"{_DAMAGED}: a chunk does not hold its {count} lines")
        block.check_size()

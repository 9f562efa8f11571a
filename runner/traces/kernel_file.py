"""kernel-<ID>.msgpack: a header, compressed chunks of blocks, and an end mark."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import asdict
from functools import cached_property, lru_cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

import msgpack
import zstandard

from runner.collector import no_garbage_collection
from runner.errors import InputError, located
from runner.traces import fields
from runner.traces.blocks import BLOCK_HEADER, RUN, WARP_ENTRY
from runner.traces.decode import Block, decode_blocks
from runner.traces.model import VERSION, Instruction, Kernel, Totals

FORMAT = "runner-kernel"
END = "end"
CHUNK_BYTES = 256 * 1024
MAX_CHUNK_BYTES = 512 * 1024**2
MAX_TABLE_BYTES = 64 * 1024**2
KERNELS_CACHED = 512  # programs launch the same kernels over and over
_END = msgpack.packb(END)
_Read = TypeVar("_Read")


class KernelWriter:
    """Writes one launch, in bounded memory. The file appears, whole, when the writer closes.

    `instructions` may grow until then, and `notes`, `totals.inferred_instructions` and
    `totals.guessed_instructions` may be set.
    """

    def __init__(
        self, path: Path, kernel: Kernel, instructions: Sequence[Instruction], level: int = 6
    ) -> None:
        self.path = path
        self.kernel = kernel
        self.instructions = instructions
        self.totals = Totals()
        self.notes: list[str] = []
        self._compressor = zstandard.ZstdCompressor(level=level, write_checksum=True)
        self._pending: list[bytes] = []
        self._pending_bytes = 0
        # The header holds the totals, so the chunks wait here until those are known.
        self._chunks = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115

    def add_blocks(self, data: bytes) -> None:
        """Append one or more whole encoded blocks."""
        if len(data) > MAX_CHUNK_BYTES:
            raise InputError(
                f"{self.path}: a block of {self.kernel.name} takes {len(data):,} bytes; "
                f"the limit is {MAX_CHUNK_BYTES:,}"
            )
        if self._pending_bytes + len(data) > CHUNK_BYTES:
            self._flush()
        self._pending.append(data)
        self._pending_bytes += len(data)

    def close(self) -> None:
        self._flush()
        rows = [one if one.location else one[:-1] for one in self.instructions]
        table = self._compressor.compress(msgpack.packb(rows))
        header = {"format": FORMAT, "version": VERSION, **asdict(self.kernel), **asdict(self.totals)}
        if self.notes:
            header["notes"] = self.notes
        unfinished = self.path.with_name(self.path.name + ".partial")
        with self._chunks, unfinished.open("wb") as file:
            file.write(msgpack.packb(header | {"instructions": table}))
            self._chunks.seek(0)
            shutil.copyfileobj(self._chunks, file)
            file.write(msgpack.packb(END))
        unfinished.replace(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._chunks:
            if error_type is None and not self._chunks.closed:
                self.close()

    def _flush(self) -> None:
        if data := b"".join(self._pending):
            blocks = self._count(data)
            self._chunks.write(msgpack.packb([blocks, self._compressor.compress(data)]))
        self._pending, self._pending_bytes = [], 0

    def _count(self, data: bytes) -> int:
        """Add a chunk to the totals, and return its number of blocks."""
        import numpy as np

        view, offset, runs = memoryview(data), 0, []
        while offset < len(data):
            size, _, _, _, warps = BLOCK_HEADER.unpack_from(data, offset)
            start = offset + BLOCK_HEADER.size + warps * WARP_ENTRY.size
            entries = list(WARP_ENTRY.iter_unpack(view[offset + BLOCK_HEADER.size : start]))
            end = start + RUN.size * sum(count for count, _ in entries)
            offset += size
            if end + sum(length for _, length in entries) != offset or offset > len(data):
                raise ValueError("a block's size does not match its warps")
            runs.append(view[start:end])
        table = np.frombuffer(b"".join(runs), "<u4").reshape(-1, 3)
        counts = table[:, 1].astype(np.int64)
        self.totals.blocks += len(runs)
        self.totals.warp_instructions += int(counts.sum())
        self.totals.thread_instructions += int(counts @ np.bitwise_count(table[:, 2]))
        return len(runs)


class KernelFile:
    """Reads one launch. Opening reads the header alone; the rest is streamed on demand."""

    def __init__(self, path: Path, origin: Path | None = None) -> None:
        self.path = path
        self.origin = origin or path  # the file that the user knows: what this one was converted from
        with located(f"{path}: header"), path.open("rb", buffering=0) as stream:
            _next_value((values := _unpacker(stream)).skip)
            file = stream.fileno()
            self.header, totals, self.notes, self._table = _parse_header(os.pread(file, values.tell(), 0))
            self._ends_well = os.pread(file, len(_END), max(os.fstat(file).st_size - len(_END), 0)) == _END
        self.totals: Totals = copy(totals)

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        with located(f"{self.path}: static instructions"):
            return _parse_table(_frame(self._table, MAX_TABLE_BYTES))

    def chunks(self) -> Iterator[tuple[int, bytes]]:
        """Each chunk's number of blocks and their bytes."""
        for count, offset, frame in self._frames():
            with located(self._chunk_at(offset)):
                data = _decompress(frame)
            yield count, data

    @contextmanager
    def packed_chunks(self) -> Iterator[Iterator[tuple[int, Callable[[], bytes]]]]:
        """Each chunk's number of blocks, and a function for their bytes that any thread may call.

        That function runs no Python code, for which each of the engine's threads would map a stack each time.
        """
        if type(self).chunks is not KernelFile.chunks:  # a subclass has its own
            yield ((count, partial(bytes, data)) for count, data in self.chunks())
            return
        try:
            unpacker = zstandard.ZstdDecompressor
            yield ((count, partial(unpacker().decompress, frame)) for count, _, frame in self._frames())
        except zstandard.ZstdError:
            self.verify()  # which names the chunk
            raise

    def _frames(self) -> Iterator[tuple[int, int, bytes]]:
        """Each chunk's blocks, offset and frame. All of the engine's threads may be waiting for the next."""
        blocks, most = 0, self.totals.blocks
        with located(self.path), self.path.open("rb", buffering=0) as file:
            (values := _unpacker(file)).skip()
            while True:
                offset = values.tell()
                try:
                    if (value := _next_value(values.unpack)) == END:
                        break
                    count, frame = fields.sequence("the chunk", value, 2)
                    blocks += fields.integer("its block count", count, 1, most - blocks)
                    frame = _frame(frame, MAX_CHUNK_BYTES)
                except ValueError:
                    with located(self._chunk_at(offset)):  # entering that for every chunk is slow
                        raise
                yield count, offset, frame
        if blocks != self.totals.blocks:
            raise InputError(f"{self.path}: holds {blocks} blocks, but its header says {self.totals.blocks}")

    def _chunk_at(self, offset: int) -> str:
        return f"{self.path}: chunk at byte {offset}"

    def verify(self, checksums: bool = True) -> None:
        """Raise InputError if the file is cut short or, which takes reading it all, fails a checksum."""
        _ = self.instructions
        if checksums or not self._ends_well:
            for _chunk in self.chunks():
                pass

    def blocks(self) -> Iterator[Block]:
        """Every block as Python objects: convenient, and far slower than `chunks`."""
        for number, (_, data) in enumerate(self.chunks()):
            with located(f"{self.path}: chunk {number}"):
                yield from decode_blocks(data, self.instructions)


def _unpacker(file: BinaryIO) -> msgpack.Unpacker:
    limits = {"max_buffer_size": 2 * MAX_CHUNK_BYTES, "max_array_len": 2**16, "max_map_len": 2**16}
    return msgpack.Unpacker(file, read_size=64 * 1024, **limits)


def _next_value(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except msgpack.OutOfData:
        raise ValueError("the file ends early; record or copy it again") from None
    except (msgpack.UnpackException, ValueError):
        raise ValueError("the file is corrupt, or is not a kernel file of this format") from None


@lru_cache(maxsize=KERNELS_CACHED)
def _parse_header(data: bytes) -> tuple[Kernel, Totals, tuple[str, ...], object]:
    header = _next_value(_unpacker(BytesIO(data)).unpack)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError("this is not a kernel file of this trace format")
    fields.check_version(header)
    kernel = fields.kernel_from(header)
    notes = tuple(fields.text("a note", note) for note in fields.sequence("notes", header.get("notes", ())))
    return kernel, _totals_from(header, kernel), notes, header.get("instructions")


def _totals_from(header: dict[Any, Any], kernel: Kernel) -> Totals:
    def total(name: str, high: int) -> int:
        return fields.integer(name, header.get(name), high=high)

    warp_instructions = total("warp_instructions", 2**56)
    inferred = total("inferred_instructions", warp_instructions)
    return Totals(
        total("blocks", kernel.block_count),
        warp_instructions,
        total("thread_instructions", 32 * warp_instructions),
        inferred,
        total("guessed_instructions", warp_instructions - inferred),
    )


def _frame(value: object, limit: int) -> bytes:
    if not isinstance(value, bytes):
        raise fields.wrong("the data", value, "a zstd frame")
    size = _by_zstd(zstandard.frame_content_size, value)
    if not 0 < size <= limit:
        raise ValueError(f"the frame must state a size of 1 to {limit:,} bytes, not {size:,}")
    return value


def _decompress(frame: bytes) -> bytes:
    return _by_zstd(zstandard.ZstdDecompressor().decompress, frame)


def _by_zstd(read: Callable[[bytes], _Read], frame: bytes) -> _Read:
    try:
        return read(frame)
    except zstandard.ZstdError as error:
        raise ValueError(f"the data is corrupt ({error})") from None


class _Code(tuple[Instruction, ...]):
    """Every launch looks up by its code what was prepared for it, so the hash is taken once."""

    @cached_property
    def _hash(self) -> int:
        return tuple.__hash__(self)

    def __hash__(self) -> int:
        return self._hash


@lru_cache(maxsize=KERNELS_CACHED)
@no_garbage_collection()
def _parse_table(frame: bytes) -> tuple[Instruction, ...]:
    data = _decompress(frame)
    try:
        rows = msgpack.unpackb(data, use_list=False)
    except (msgpack.UnpackException, ValueError):
        raise ValueError("the table is corrupt") from None
    return _Code(fields.instructions_from(rows))

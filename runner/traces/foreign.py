"""What the readers of other simulators' traces share."""

import io
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import IO, Generic, NamedTuple, Self, TypeVar

import zstandard

from runner.files import as_text, unpacked
from runner.traces import fields, opcodes
from runner.traces.model import Command, Dim3, Instruction, Kernel, Launch, Record, Space

# Called with a number of blocks that have just been converted.
Progress = Callable[[int], object]

MAX_STATIC_INSTRUCTIONS = 500_000
ABSENT_BLOCKS = "absent from the trace, which leaves out blocks that recorded no instruction"
ZERO_REGISTERS = {"R255", "RZ", "URZ", "UR63", "UR255", "PT", "P7", "UPT", "UP7"}

_WINDOW_BYTES = 2**24
_Item = TypeVar("_Item")


class ForeignKernel(NamedTuple):
    source: Path
    header: Kernel
    convert: Callable[[Path, Progress], None]


@dataclass
class ForeignTrace:
    """A trace's index, with a converter for each launch by its id."""

    commands: list[Command] = field(default_factory=list)
    kernels: dict[int, ForeignKernel] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _highest_id: int = 0

    def add_launch(self, wanted_id: int, stream: int, kernel: ForeignKernel) -> None:
        """Ids repeat where a file is launched twice, or where several contexts were recorded."""
        free_id = self._highest_id + 1 if wanted_id in self.kernels else wanted_id
        self._highest_id = max(self._highest_id, free_id)
        self.commands.append(Launch(free_id, kernel.header.name, stream))
        self.kernels[free_id] = kernel


class Windows(NamedTuple):
    """Where shared and local memory appear in the generic address space."""

    shared: int
    local: int

    def space_of(self, declared: Space, address: int) -> Space:
        if declared != Space.GENERIC:
            return declared
        for space, start in ((Space.SHARED, self.shared), (Space.LOCAL, self.local)):
            if start and start <= address < start + _WINDOW_BYTES:
                return space
        return Space.GLOBAL


def within(space: Space, address: int) -> int:
    """Windows are aligned to their size, so this is right for offsets and generic addresses alike."""
    return address if space in (Space.GLOBAL, Space.TEXTURE) else address % _WINDOW_BYTES


class StaticTable:
    """Static instructions, numbered in the order they are first seen."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._indices: dict[Instruction, int] = {}

    def index(
        self,
        pc: int,
        opcode: str,
        destinations: Sequence[str],
        sources: Sequence[str],
        width: int,
        space: Space = Space.GENERIC,
        immediates: tuple[int, ...] = (),
        record: Record | None = None,
    ) -> int:
        """`width` is 0 without addresses. The opcode overrules `width` and `space` where it can."""
        instruction = Instruction(
            pc,
            opcode,
            tuple(name for name in destinations if name not in ZERO_REGISTERS),
            tuple(name for name in sources if name not in ZERO_REGISTERS),
            opcodes.space_of(opcode) or (space if width else Space.NONE),
            opcodes.width_of(opcode, width) if width else 0,
            record or (Record.ACCESS if width else Record.NONE),
            immediates=immediates,
        )
        if instruction not in self._indices:
            if len(self._indices) >= MAX_STATIC_INSTRUCTIONS:
                raise ValueError(f"the kernel has over {MAX_STATIC_INSTRUCTIONS:,} different instructions")
            self.instructions.append(fields.instruction_from(instruction))
            self._indices[instruction] = len(self._indices)
        return self._indices[instruction]


class Shelf(Generic[_Item]):
    """Keeps finished blocks in a scratch file until their turn comes."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._places: dict[Dim3, tuple[int, int]] = {}
        self._compressor, self._decompressor = zstandard.ZstdCompressor(1), zstandard.ZstdDecompressor()

    def put(self, position: Dim3, item: _Item) -> None:
        start = self._file.seek(0, io.SEEK_END)
        self._places[position] = start, self._file.write(self._compressor.compress(pickle.dumps(item)))

    def get(self, position: Dim3) -> _Item:
        start, size = self._places[position]
        self._file.seek(start)
        item: _Item = pickle.loads(self._decompressor.decompress(self._file.read(size)))
        return item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def linear_id(position: Dim3, grid: Dim3) -> int:
    if any(index >= extent for index, extent in zip(position, grid, strict=True)):
        raise ValueError(f"block {position} lies outside the grid {grid}")
    return position[0] + grid[0] * (position[1] + grid[1] * position[2])


def kernel_path(folder: Path, name: str, suffixes: Sequence[str]) -> Path:
    """The file that an index names, which may since have been moved with it, packed or unpacked."""
    bare = PureWindowsPath(name).name.removesuffix(".xz").removesuffix(".gz")
    candidates = [folder / name, *(folder / (bare + suffix) for suffix in ("", *suffixes))]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise ValueError(f"the kernel file {candidates[0]} does not exist")


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open text that may be compressed, or saved on Windows. Bad compressed data is a ValueError."""
    with unpacked(path) as file, as_text(file) as text:
        yield text

"""What a trace is made of. docs/trace-format.md gives each field's meaning."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec import Meta

VERSION = 1
WARP_SIZE = 32
ALL_LANES = 0xFFFFFFFF
NO_BARRIER = 0xFFFFFFFF

Dim3 = tuple[int, int, int]
U32 = Annotated[int, Meta(ge=0, lt=2**32)]
if TYPE_CHECKING:
    Register = str
else:  # A list is checked three times faster than a pattern.
    Register = Literal[
        tuple(
            f"{kind}{number:0{digits}}"
            for kind, count in (("R", 256), ("UR", 256), ("P", 8), ("UP", 8))
            for number in range(count)
            for digits in (1, 2, 3)
        )
    ]
Constant = tuple[Annotated[int, Meta(ge=0, le=255)], Annotated[int, Meta(ge=-(2**31), lt=2**31)]]


class Space(IntEnum):
    NONE = 0
    GLOBAL = 1
    SHARED = 2
    LOCAL = 3
    CONSTANT = 4
    REMOTE_SHARED = 5
    GENERIC = 6
    TEXTURE = 7


class Record(IntEnum):
    """What each execution of an instruction adds to its warp's records."""

    NONE = 0
    ACCESS = 1
    ASYNC_COPY = 2
    BARRIER = 3
    MEMORY_BARRIER = 4
    BULK_COPY = 5


class Control(NamedTuple):
    """The compiler's scheduling bits. Barrier 7 is none."""

    stall: Annotated[int, Meta(ge=0, le=15)] = 1
    yield_bit: Annotated[int, Meta(ge=0, le=1)] = 1
    write_barrier: Annotated[int, Meta(ge=0, le=7)] = 7
    read_barrier: Annotated[int, Meta(ge=0, le=7)] = 7
    wait_mask: Annotated[int, Meta(ge=0, le=63)] = 0
    reuse_mask: Annotated[int, Meta(ge=0, le=15)] = 0


class Location(NamedTuple):
    """A line of the program's source."""

    file: Annotated[str, Meta(max_length=4096)]
    line: U32


class Instruction(NamedTuple):
    pc: U32
    opcode: Annotated[str, Meta(pattern=r"\A[A-Za-z][A-Za-z0-9_.]{0,127}\Z")]
    destinations: tuple[Register, ...] = ()
    sources: tuple[Register, ...] = ()
    space: Space = Space.NONE
    width: Annotated[int, Meta(ge=0, le=128)] = 0
    record: Record = Record.NONE
    constant: Constant | None = None  # bank and offset
    immediates: tuple[U32, ...] = ()
    control: Control | None = None
    location: Location | None = None


class Access(NamedTuple):
    """One address for each lane of `mask`, which is the instruction's own when None."""

    space: Space
    addresses: tuple[int, ...]
    mask: int | None = None


class AsyncCopy(NamedTuple):
    source: Access
    destination: Access


class Barrier(NamedTuple):
    id: int = 0
    threads: int = 0


class BarrierAction(IntEnum):
    NOTHING = 0
    INITIALISE = 1
    ARRIVE = 2
    ARRIVE_AND_DROP = 3
    ARRIVE_AFTER_COPIES = 4
    WAIT = 5


@dataclass(frozen=True)
class MemoryBarrier:
    action: BarrierAction
    address: int
    count: int = 0
    bytes: int = 0
    targets: int = 0


class BulkAction(IntEnum):
    LOAD = 0
    STORE = 1
    REDUCE = 2
    SHARED_TO_SHARED = 3
    PREFETCH = 4


class Box(NamedTuple):
    address: int
    row_bytes: int
    rows: int = 1
    pitch: int = 0


@dataclass(frozen=True)
class BulkCopy:
    action: BulkAction
    bytes: int
    boxes: tuple[Box, ...] = ()
    shared_address: int = 0
    barrier_address: int = NO_BARRIER
    targets: int = 0


Event = Access | AsyncCopy | Barrier | MemoryBarrier | BulkCopy


@dataclass(frozen=True)
class Kernel:
    """A launch's name, geometry and resources."""

    name: str
    grid: Dim3
    block: Dim3
    registers: int = 32
    shared_bytes: int = 0
    local_bytes: int = 0
    cluster: Dim3 = (1, 1, 1)
    compute_capability: int = 0
    mangled_name: str = ""
    memory_only: bool = False
    ran_before: bool = False  # its code, before the recording began

    @property
    def block_count(self) -> int:
        return math.prod(self.grid)

    @property
    def warps_per_block(self) -> int:
        return -(-math.prod(self.block) // WARP_SIZE)


@dataclass
class Totals:
    blocks: int = 0
    warp_instructions: int = 0
    thread_instructions: int = 0
    inferred_instructions: int = 0
    guessed_instructions: int = 0

    @property
    def exact_share(self) -> float:
        inexact = self.inferred_instructions + self.guessed_instructions
        return 1 - inexact / max(self.warp_instructions, 1)


@dataclass(frozen=True)
class Device:
    """The GPU that a trace was recorded on; empty or 0 where unknown."""

    name: str = ""
    compute_capability: int = 0
    sm_count: int = 0
    clock_mhz: int = 0
    l2_bytes: int = 0
    dram_gb_per_second: int = 0
    threads_per_sm: int = 0
    blocks_per_sm: int = 0
    registers_per_sm: int = 0
    shared_bytes_per_sm: int = 0


@dataclass(frozen=True)
class Allocate:
    address: int
    size: int
    kind: Literal["plain", "pool", "vmm"] = "plain"
    stream: int = 0


@dataclass(frozen=True)
class Free:
    address: int
    stream: int = 0


@dataclass(frozen=True)
class Copy:
    direction: Literal["host_to_device", "device_to_host", "device_to_device"]
    destination: int
    source: int
    size: int
    stream: int = 0


@dataclass(frozen=True)
class Memset:
    address: int
    size: int
    stream: int = 0


@dataclass(frozen=True)
class Launch:
    id: int
    name: str = ""
    stream: int = 0

    @property
    def file_name(self) -> str:
        return f"kernel-{self.id}.msgpack"


Command = Allocate | Free | Copy | Memset | Launch

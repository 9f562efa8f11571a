"""The byte layout of a block, and its encoder."""

import struct
from collections.abc import Sequence
from itertools import pairwise

from runner.traces.model import (
    Access,
    AsyncCopy,
    Barrier,
    BulkCopy,
    Dim3,
    Event,
    MemoryBarrier,
    Space,
)

BLOCK_HEADER = struct.Struct("<5I")
WARP_ENTRY = struct.Struct("<2I")
RUN = struct.Struct("<3I")
ACCESS = struct.Struct("<BBQ")
BARRIER = struct.Struct("<2I")
MEMORY_BARRIER = struct.Struct("<BxH3I")
BULK_COPY = struct.Struct("<BxH4I")
BOX = struct.Struct("<QIIq")
HAS_MASK = 4
SLOTS = 16
ADDRESS_MASK = 2**64 - 1
DIFFERENCE_CODES = {1: "h", 2: "i", 3: "q"}

_STRIDED = struct.Struct("<BBQi")


def lanes_of(mask: int) -> list[int]:
    return [lane for lane in range(32) if mask >> lane & 1]


class WarpEncoder:
    """Collects one warp's instructions in order: `execute` each, then add its record if it has one."""

    __slots__ = ("_bases", "_latest", "_owners", "records", "runs")

    def __init__(self) -> None:
        self.runs: list[int] = []  # first, count, mask, first, ...
        self.records = bytearray()
        self._bases = [0] * SLOTS
        self._owners = [-1] * SLOTS
        self._latest = [0] * len(Space)

    def execute(self, first: int, mask: int, count: int = 1) -> None:
        runs = self.runs
        if runs and runs[-1] == mask and runs[-3] + runs[-2] == first:
            runs[-2] += count
        else:
            runs += (first, count, mask)

    def add(self, index: int, mask: int, event: Event) -> None:
        """Add the record of the static instruction `index`, which ran with the lanes in `mask`."""
        match event:
            case Access():
                self._add_access(index, mask, event)
            case AsyncCopy(source, destination):
                self._add_access(index, mask, source)
                self._add_access(index, mask, destination)
            case Barrier():
                self.records += BARRIER.pack(*event)
            case MemoryBarrier(action, address, count, size, targets):
                self.records += MEMORY_BARRIER.pack(action, targets, address, count, size)
            case BulkCopy(action, size, boxes, shared, barrier, targets):
                self.records += BULK_COPY.pack(action, targets, shared, barrier, size, len(boxes))
                self.records += b"".join(BOX.pack(*box) for box in boxes)

    def add_strided(self, index: int, space: int, base: int, stride: int) -> None:
        """The fast way to add an access whose stride from lane to lane fits 32 bits."""
        self.records += _STRIDED.pack(space << 4, *self._code_base(index, space, base), stride)

    def _add_access(self, index: int, mask: int, access: Access) -> None:
        lanes = mask if access.mask is None else access.mask
        if len(access.addresses) != lanes.bit_count():
            raise ValueError(f"{len(access.addresses)} addresses for the lanes {lanes:#010x}")
        mode, tail = _code_lanes(access.addresses, lanes)
        if lanes != mask:
            mode, tail = mode | HAS_MASK, lanes.to_bytes(4, "little") + tail
        base = access.addresses[0] if lanes else 0
        slots, delta = self._code_base(index, access.space, base)
        self.records += ACCESS.pack(access.space << 4 | mode, slots, delta) + tail

    def _code_base(self, index: int, space: int, base: int) -> tuple[int, int]:
        # Other spaces share one slot each, so that they never evict a global stream.
        target = index % 11 if space == Space.GLOBAL else 9 + min(space, 6)
        source = target if self._owners[target] == index else self._latest[space]
        delta = (base - self._bases[source]) & ADDRESS_MASK
        self._bases[target], self._owners[target], self._latest[space] = base, index, target
        return target << 4 | source, delta


def _code_lanes(addresses: Sequence[int], mask: int) -> tuple[int, bytes]:
    """The smallest mode that holds the addresses after the first, and its bytes."""
    if len(addresses) < 2:
        return 0, bytes(4)
    differences = [after - before for before, after in pairwise(addresses)]
    gaps = [after - before for before, after in pairwise(lanes_of(mask))]
    stride = differences[0] // gaps[0]
    if -(2**31) <= stride < 2**31 and differences == [gap * stride for gap in gaps]:
        return 0, struct.pack("<i", stride)
    low, high = min(differences), max(differences)
    for mode, limit in ((1, 2**15), (2, 2**31)):
        if -limit <= low and high < limit:
            return mode, struct.pack(f"<{len(differences)}{DIFFERENCE_CODES[mode]}", *differences)
    return 3, struct.pack(f"<{len(differences)}Q", *(step & ADDRESS_MASK for step in differences))


def encode_block(position: Dim3, warps: Sequence[WarpEncoder]) -> bytes:
    parts: list[bytes | bytearray] = [
        WARP_ENTRY.pack(len(warp.runs) // 3, len(warp.records)) for warp in warps
    ]
    parts += [struct.pack(f"<{len(warp.runs)}I", *warp.runs) for warp in warps]
    parts += [warp.records for warp in warps]
    body = b"".join(parts)
    return BLOCK_HEADER.pack(BLOCK_HEADER.size + len(body), *position, len(warps)) + body

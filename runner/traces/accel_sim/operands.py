"""What Accel-Sim 2.0 records of barriers, bulk copies and warpgroup matrix instructions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from runner.traces import fields
from runner.traces.accel_sim.phases import Step
from runner.traces.accel_sim.text import number
from runner.traces.blocks import ADDRESS_MASK, lanes_of
from runner.traces.foreign import ZERO_REGISTERS, Windows, within
from runner.traces.model import (
    NO_BARRIER,
    WARP_SIZE,
    Barrier,
    BarrierAction,
    Box,
    BulkAction,
    BulkCopy,
    Instruction,
    MemoryBarrier,
    Record,
    Space,
)

NOTHING = MemoryBarrier(BarrierAction.NOTHING, 0)
WITHOUT_VALUES = (
    "The trace has no register values, so no warp waits at a barrier that needs them, and cycles may be "
    "far too few. Record it with ALLOW_REG_VAL_TRACING=1"
)

_U32 = 2**32 - 1
_MAX_COPY_BYTES = 1 << 24
_MAX_ARRIVALS = 1 << 20
_LIST, _DIFFERENCES = 3, 4
_BULK_ACTIONS = {
    ("UBLKCP.S.S", "UBLKRED.S.S"): BulkAction.SHARED_TO_SHARED,
    ("UTMALDG", "UBLKCP.S.G"): BulkAction.LOAD,
    ("UTMASTG", "UBLKCP"): BulkAction.STORE,
    ("UTMAREDG", "UBLKRED"): BulkAction.REDUCE,
    ("UTMAPF", "UBLKPF"): BulkAction.PREFETCH,
}
_MEETINGS = {
    "UCGABAR_ARV": Step("cluster_arrive"),
    "UCGABAR_WAIT": Step("cluster_wait"),
    "WARPGROUP.ARRIVE": Step("warpgroup"),
}
# A1T0 is one arrival and no bytes, and R takes the number from the register.
_AMOUNTS = re.compile(r"\.A([01R])T([01RX])")
_MATRIX_SHAPE = re.compile(r"\.(\d{1,3})x(\d{1,3})x")
_MATRIX_DEPTH_BYTES = 32


class Static(NamedTuple):
    written: Sequence[str]
    read: Sequence[str]
    immediates: tuple[int, ...] = ()
    record: Record | None = None  # None leaves it to the width


def bulk_action(opcode: str) -> BulkAction | None:
    return next((action for names, action in _BULK_ACTIONS.items() if opcode.startswith(names)), None)


def is_memory_barrier(opcode: str) -> bool:
    """Ampere's ARRIVES names no counter: its barriers are made of atomics."""
    return opcode.startswith("SYNCS") or (opcode.startswith("ARRIVES") and opcode.endswith("CNT"))


def meets(opcode: str) -> bool:
    return opcode in _MEETINGS or opcode.startswith("BAR.")


def with_matrix_sizes(opcode: str, static: Static, closes: str) -> Static:
    """A is in shared memory unless a register other than the accumulator is read."""
    shape = _MATRIX_SHAPE.search(opcode)
    rows, columns = map(int, shape.groups()) if shape else (0, 0)
    in_registers = any(
        name[0] == "R" and name not in (*static.written, *ZERO_REGISTERS) for name in static.read
    )
    immediates = (
        number("the commit flag", closes, high=1),
        0 if in_registers else rows * _MATRIX_DEPTH_BYTES,
        columns * _MATRIX_DEPTH_BYTES * (2 if ".SP" in opcode else 1),
    )
    return static._replace(immediates=immediates)


def with_immediates(opcode: str, static: Static, words: list[str], has_values: bool) -> Static:
    if words and opcode.startswith(("DEPBAR", "WARPGROUP.DEPBAR")):  # the groups that may stay pending
        return static._replace(immediates=(0, number("the immediate", words[0])))
    # Where there is one immediate it is the last, which may be a barrier's id or its threads.
    if len(words) < 2 or not opcode.startswith("BAR."):
        return static
    immediates = tuple(number("the immediate", word) for word in words)
    if not (registers := [*static.written, *static.read]):
        return static._replace(immediates=immediates)
    # The tracer takes any first operand for a destination.
    return Static((), registers, immediates, Record.BARRIER if has_values else Record.MEMORY_BARRIER)


def register_values(words: list[str], registers: int) -> list[list[int]]:
    """For each register the value of each lane, or nothing. One number stands for 32 equal ones."""
    values, at = [], 0
    for _ in range(registers if words else 0):
        if (count := number("the number of values", words[at])) not in (1, WARP_SIZE):
            raise fields.wrong("the number of values", count, f"1 or {WARP_SIZE}")
        lanes = [number("a register's value", words[at + 1 + lane], 16) for lane in range(count)]
        values.append(lanes * (WARP_SIZE // count))
        at += 1 + count
    return values


def barrier(
    instruction: Instruction, registers: list[list[int]], id_in_register: bool
) -> tuple[Barrier | None, Step]:
    if instruction.opcode in _MEETINGS:
        return None, _MEETINGS[instruction.opcode]
    first, second = (*instruction.immediates, 0, 0)[:2]
    if instruction.record == Record.BARRIER:
        value = registers[0][0] & _U32
        if not id_in_register:
            second = value
        else:  # With both in registers, ptxas packs them into one.
            first, second = value & 0xF, value >> 16 if len(registers) > 1 else first
    step = Step("pass" if ".ARV" in instruction.opcode else "meet", first % 16, second)
    return Barrier(first, second) if instruction.record == Record.BARRIER else None, step


def _place(address: int, windows: Windows) -> tuple[int, int]:
    """The offset in a block's shared memory, and that block's bit in its cluster, from the bits above."""
    address -= windows.shared * (address >= windows.shared)
    return within(Space.SHARED, address), 1 << (address >> 24) % 16


def memory_barrier(
    instruction: Instruction, mask: int, addresses: list[int], registers: list[list[int]], windows: Windows
) -> list[tuple[int, MemoryBarrier, Step | None]]:
    """Lanes, record and step. Lanes that arrive at different barriers become an execution for each."""
    opcode, lanes = instruction.opcode, lanes_of(mask)
    operand = registers[-1] if registers else [0] * WARP_SIZE
    offset, value = _place(addresses[0], windows)[0], operand[lanes[0]]
    if opcode.startswith("SYNCS.EXCH"):  # It counts up to 2^20, from bit 1. The top bit is the phase.
        count = -(value >> 1) % _MAX_ARRIVALS
        record = MemoryBarrier(BarrierAction.INITIALISE, offset, count)
        return [(mask, record, Step("initialise", offset, count, parity=value >> 63))]
    if opcode.startswith("SYNCS.PHASECHK"):
        return [(mask, NOTHING, Step("poll", offset, parity=value >> 31 & 1))]
    if opcode.startswith("ARRIVES"):
        action, amounts = BarrierAction.ARRIVE_AFTER_COPIES, "10" if opcode.endswith("ARVCNT") else "00"
    else:
        action = BarrierAction.ARRIVE_AND_DROP if ".OPTOUT" in opcode else BarrierAction.ARRIVE
        amounts = "".join(found.groups()) if (found := _AMOUNTS.search(opcode)) else "1R"
        # A0T1 holds the phase open for the ARRIVES that follows, whose record does that itself.
        if not opcode.startswith("SYNCS.ARRIVE") or amounts[1] in "1X":
            return [(mask, NOTHING, None)]
    totals: defaultdict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0, 0])
    for lane, address in zip(lanes, addresses, strict=True):
        offset, target = _place(address, windows)
        total = totals[offset, target if ".RED" in opcode else 0]  # only these reach other blocks
        for at, amount in enumerate(amounts):
            total[at] += operand[lane] % _MAX_ARRIVALS if amount == "R" else int(amount)
        total[2] |= 1 << lane
    alike: defaultdict[tuple[int, int, int], list[int]] = defaultdict(lambda: [0, 0])
    for (offset, target), (count, size, by) in totals.items():
        alike[offset, count, size][0] |= target
        alike[offset, count, size][1] |= by
    kind = "drop" if action == BarrierAction.ARRIVE_AND_DROP else "arrive"
    return [
        (by, MemoryBarrier(action, *arrival, targets), Step(kind, *arrival, targets))
        for arrival, (targets, by) in alike.items()
    ]


def bulk_copy(instruction: Instruction, words: list[str], windows: Windows) -> tuple[BulkCopy, Step | None]:
    """`words`: barrier, is multicast, [its mask], bytes, bytes outside the tensor, mode, the elements."""
    action, element = bulk_action(instruction.opcode), instruction.immediates[0]
    assert action is not None
    address = number("the barrier's address", words[0], 16)
    offset, target = _place(address, windows)
    is_multicast = number("the multicast flag", words[1], high=1)
    targets = number("the multicast mask", words[2], 16, 0xFFFF) if is_multicast else 0
    if action == BulkAction.SHARED_TO_SHARED:
        targets = target
    rest = words[2 + is_multicast :]
    size, outside = (number("the size", rest[at], high=_MAX_COPY_BYTES) for at in (0, 1))
    mode = fields.integer("the address mode", number("the address mode", rest[2]), _LIST, _DIFFERENCES)
    count = number("the number of elements", rest[4 if mode == _DIFFERENCES else 3])
    size = fields.integer("the size", max(size, count * element), high=_MAX_COPY_BYTES)
    inside = 0 if action == BulkAction.SHARED_TO_SHARED or not element else max(count - outside // element, 0)
    listed = rest[5:] if mode == _DIFFERENCES else rest[4:]
    needed = max(inside - (mode == _DIFFERENCES), 0)
    if not needed <= len(listed) <= needed + 2:
        raise ValueError(f"a bulk copy of {inside} elements takes {needed} numbers, not {len(listed)}")
    try:
        if mode == _LIST:
            addresses = [int(word, 16) for word in listed[:needed]]
        else:  # The tracer leaves out the address of a single element.
            addresses = list(accumulate(map(int, listed[:needed]), initial=int(rest[3], 16))) * (inside > 1)
    except ValueError:
        raise fields.wrong("the address list", " ".join(listed), "numbers") from None
    boxes = _boxes(sorted(set(addresses)), element)
    if not address:
        return BulkCopy(action, size, boxes, 0, NO_BARRIER, targets), None
    return BulkCopy(action, size, boxes, 0, offset, targets), Step("arrive", offset, 0, -size, targets)


def _boxes(addresses: list[int], element: int) -> tuple[Box, ...]:
    """Neighbouring elements make a row, and evenly spaced rows of one length a box."""
    if addresses and not 0 <= addresses[0] <= addresses[-1] <= ADDRESS_MASK >> 1:
        raise ValueError("a bulk copy lies outside the address space")
    starts = [at for at, address in enumerate(addresses) if not at or address != addresses[at - 1] + element]
    boxes: list[Box] = []
    for start, end in zip(starts, [*starts[1:], len(addresses)], strict=False):
        row = Box(addresses[start], (end - start) * element)
        last = boxes[-1] if boxes else Box(0, 0)
        pitch = last.pitch or row.address - last.address
        if row == Box(last.address + last.rows * pitch, last.row_bytes):
            boxes[-1] = last._replace(rows=last.rows + 1, pitch=pitch)
        else:
            boxes.append(row)
    return tuple(boxes)

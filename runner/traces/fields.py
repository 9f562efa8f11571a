"""Checks on values read from a file. They raise ValueError; `located` adds the file and place."""

import math
import re
import reprlib
from contextlib import suppress
from itertools import starmap
from operator import itemgetter
from typing import Any

import msgspec

from runner.traces.model import VERSION, Control, Dim3, Instruction, Kernel, Location

MAX_BLOCK_THREADS = 1024

_REQUIRED_FIELDS = Instruction._fields.index("location")
_NESTED = {"control": Control._fields, "location": Location._fields}
_PATTERNS = {"opcode": "a name such as LDG.E.64"}
_PATTERNS |= dict.fromkeys(("destinations", "sources"), "a register such as R4, UR4, P0 or UP0")


def wrong(name: str, value: object, expected: str) -> ValueError:
    found = "missing" if value is None else reprlib.repr(value)
    return ValueError(f"{name} is {found}; expected {expected}")


def integer(name: str, value: object, low: int = 0, high: int = 2**64 - 1) -> int:
    value = _whole(value)
    if not isinstance(value, int) or isinstance(value, bool) or not low <= value <= high:
        raise wrong(name, value, f"a whole number from {low} to {high}")
    return value


def _whole(value: object) -> object:
    """Some JSON tools write every number with a point."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def text(name: str, value: object) -> str:
    """A name fit for a terminal: control characters and broken Unicode are replaced."""
    if not isinstance(value, str):
        raise wrong(name, value, "text")
    return value if value.isprintable() else "".join(c if c.isprintable() else "?" for c in value)


def sequence(name: str, value: object, length: int | None = None) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple) or length not in (None, len(value)):
        raise wrong(name, value, "a list" if length is None else f"a list of {length}")
    return tuple(value)


def mapping(name: str, value: object) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise wrong(name, value, "an object with keys")
    return value


def dim3(name: str, value: object, low: int = 1) -> Dim3:
    x, y, z = (integer(name, extent, low, 2**31 - 1) for extent in sequence(name, value, 3))
    return x, y, z


def check_version(document: dict[Any, Any]) -> None:
    version = integer("version", document.get("version"), 1)
    if version > VERSION:
        raise ValueError(f"format version {version} is newer than this release reads ({VERSION}); upgrade it")


def kernel_from(header: dict[Any, Any]) -> Kernel:
    kernel = Kernel(
        name=text("name", header.get("name")),
        mangled_name=text("mangled_name", header.get("mangled_name", "")),
        grid=dim3("grid", header.get("grid")),
        block=dim3("block", header.get("block")),
        cluster=dim3("cluster", header.get("cluster", (1, 1, 1))),
        registers=integer("registers", header.get("registers"), high=2**16),
        shared_bytes=integer("shared_bytes", header.get("shared_bytes"), high=2**31 - 1),
        local_bytes=integer("local_bytes", header.get("local_bytes", 0), high=2**31 - 1),
        compute_capability=integer("compute_capability", header.get("compute_capability", 0), high=9999),
        memory_only=bool(header.get("memory_only")),
        ran_before=bool(header.get("ran_before")),
    )
    if math.prod(kernel.block) > MAX_BLOCK_THREADS:
        raise wrong("block", kernel.block, f"at most {MAX_BLOCK_THREADS} threads")
    if math.prod(kernel.grid) >= 2**63:
        raise wrong("grid", kernel.grid, "fewer than 2^63 blocks")
    if any(blocks % size for blocks, size in zip(kernel.grid, kernel.cluster, strict=True)):
        raise wrong("cluster", kernel.cluster, f"a divisor of the grid {kernel.grid}")
    return kernel


def instructions_from(table: object) -> tuple[Instruction, ...]:
    rows = sequence("the table", table)
    # All at once is ten times faster. One by one forgives more, and names the fault.
    with suppress(msgspec.ValidationError, LookupError):
        instructions = msgspec.convert(rows, tuple[Instruction, ...])
        controls = filter(None, map(itemgetter(_REQUIRED_FIELDS - 1), rows))
        if set(map(len, controls)) <= {len(Control._fields)}:
            return instructions
    return tuple(starmap(_numbered_instruction, enumerate(rows)))


def _numbered_instruction(index: int, row: object) -> Instruction:
    try:
        return instruction_from(row)
    except ValueError as error:
        raise ValueError(f"number {index}: {error}") from None


def instruction_from(row: object) -> Instruction:
    """A later version may add fields. Only the location may be missing."""
    values = sequence("the instruction", row)[: len(Instruction._fields)]
    control = sequence("the instruction", values[:_REQUIRED_FIELDS], _REQUIRED_FIELDS)[-1]
    if control is not None:
        sequence("control", control, len(Control._fields))
    try:
        return msgspec.convert([*map(_whole, values)], Instruction, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
        first, *inner = map(int, re.findall("[0-9]+", path))
        field = Instruction._fields[first]
        name, value = f"the {field}", values[first]
        for at in inner:
            name, value = _NESTED[field][at] if field in _NESTED else f"one of {name}", value[at]
        raise wrong(name, value, _PATTERNS.get(field) or problem.removeprefix("Expected ")) from None

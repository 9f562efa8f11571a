"""Checks on values read from a file. They raise ValueError; `located` adds the file and place."""

import math
import re
import reprlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from runner.errors import check_not_newer
from runner.traces.model import VERSION, Control, Dim3, Instruction, Kernel, Record, Space

T = TypeVar("T")

MAX_BLOCK_THREADS = 1024
MAX_WIDTH = 128

_REGISTER = re.compile(r"(R|UR|P|UP)[0-9]{1,3}")
_OPCODE = re.compile(r"[A-Za-z][A-Za-z0-9_.]{0,127}")
_CONTROL_LIMITS = Control(15, 1, 7, 7, 63, 15)


def wrong(name: str, value: object, expected: str) -> ValueError:
    found = "missing" if value is None else reprlib.repr(value)
    return ValueError(f"{name} is {found}; expected {expected}")


def integer(name: str, value: object, low: int = 0, high: int = 2**64 - 1) -> int:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # Some JSON tools write every number with a point.
    if not isinstance(value, int) or isinstance(value, bool) or not low <= value <= high:
        raise wrong(name, value, f"a whole number from {low} to {high}")
    return value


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
    check_not_newer(integer("version", document.get("version"), 1), VERSION)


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
    )
    if math.prod(kernel.block) > MAX_BLOCK_THREADS:
        raise wrong("block", kernel.block, f"at most {MAX_BLOCK_THREADS} threads")
    if math.prod(kernel.grid) >= 2**63:
        raise wrong("grid", kernel.grid, "fewer than 2^63 blocks")
    if any(blocks % size for blocks, size in zip(kernel.grid, kernel.cluster, strict=True)):
        raise wrong("cluster", kernel.cluster, f"a divisor of the grid {kernel.grid}")
    return kernel


def instruction_from(row: object) -> Instruction:
    values = sequence("the instruction", row)[: len(Instruction._fields)]
    pc, opcode, written, read, space, width, record, constant, immediates, control = sequence(
        "the instruction", values, len(Instruction._fields)
    )
    opcode, *access = _operation(opcode, space, width, record)
    if constant is not None:
        bank, offset = sequence("constant", constant, 2)
        constant = integer("bank", bank, high=255), integer("offset", offset, -(2**31), 2**31 - 1)
    return Instruction._make(
        [
            integer("pc", pc, high=2**32 - 1),
            opcode,
            _registers("destinations", written),
            _registers("sources", read),
            *access,
            constant,
            _immediates(immediates),
            None if control is None else _control(control),
        ]
    )


def _remembered(check: Callable[..., T]) -> Callable[..., T]:
    """A table's many rows have few different values."""
    cached = lru_cache(1 << 16, typed=True)(check)

    def call(*values: Any) -> T:
        try:
            return cached(*values)
        except TypeError:  # it holds a list or a map
            return check(*values)

    return call


@_remembered
def _operation(opcode: object, space: object, width: object, record: object) -> tuple[Any, ...]:
    if not isinstance(opcode, str) or not _OPCODE.fullmatch(opcode):
        raise wrong("the opcode", opcode, "a name such as LDG.E.64")
    return (
        opcode,
        Space(integer("space", space, high=max(Space))),
        integer("width", width, high=MAX_WIDTH),
        Record(integer("record", record, high=max(Record))),
    )


@_remembered
def _immediates(value: object) -> tuple[int, ...]:
    return tuple(integer("an immediate", v, high=2**32 - 1) for v in sequence("immediates", value))


@_remembered
def _control(value: object) -> Control:
    bits = zip(Control._fields, sequence("control", value, 6), _CONTROL_LIMITS, strict=True)
    return Control(*(integer(name, value, high=limit) for name, value, limit in bits))


@_remembered
def _registers(name: str, value: object) -> tuple[str, ...]:
    registers = sequence(name, value)
    for register in registers:
        valid = isinstance(register, str) and _REGISTER.fullmatch(register)
        if not valid or int(register.lstrip("URP")) > (7 if "P" in register else 255):
            raise wrong(f"one of the {name}", register, "a register such as R4, UR4, P0 or UP0")
    return registers

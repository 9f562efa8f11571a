"""The shape of a tcgen05 product, which its opcode does not give: it is in a descriptor, in a register."""

import re
from collections.abc import Iterator, Sequence

from runner.tracer.sass.disassembly import Line
from runner.traces import Instruction
from runner.traces.opcodes import is_tcgen05_product, tcgen05_depth

_DESCRIPTOR = re.compile(r"idesc\[(UR\d+)\]")
_HALF_TYPES = {1: ".BF16", 2: ".TF32"}  # by the descriptor's format of A


def with_shapes(lines: Sequence[Line], instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    """Where the nearest write to the descriptor is a constant, the opcode gains suffixes like HGMMA's."""
    constants: dict[str, int] = {}
    for line, instruction in zip(lines, instructions, strict=True):
        named = is_tcgen05_product(line.opcode) and _DESCRIPTOR.search(" ".join(line.operands))
        if named and named[1] in constants:
            yield instruction._replace(opcode=_described(line.opcode, constants[named[1]]))
        else:
            yield instruction
        value = _moved(line, constants)
        for place, register in enumerate(instruction.destinations):
            constants.pop(register, None)
            if value is not None:
                constants[register] = value >> 32 * place & 0xFFFFFFFF


def _moved(line: Line, constants: dict[str, int]) -> int | None:
    if line.name != "UMOV" or line.guard or len(line.operands) != 2:
        return None
    source = line.operands[1]
    if re.fullmatch(r"0x[0-9a-f]+", source):
        return int(source, 16)
    return constants.get(source) if line.opcode == "UMOV" else None


def _described(opcode: str, descriptor: int) -> str:
    """The fields are those of the PTX manual's "instruction descriptor"."""
    rows, columns, is_sparse = (descriptor >> 24 & 31) * 16, (descriptor >> 17 & 63) * 8, descriptor >> 2 & 1
    if opcode.startswith("UTCHMMA"):
        opcode += _HALF_TYPES.get(descriptor >> 7 & 7, "")
    return f"{opcode}{'.SP' * is_sparse}.{rows}x{columns}x{tcgen05_depth(opcode) << is_sparse}"

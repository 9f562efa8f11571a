"""A machine instruction as the trace format describes it: the registers it reads and writes, and more."""

import math
import re
from itertools import takewhile

from runner.tracer.sass.disassembly import Line
from runner.traces import Instruction, Space
from runner.traces.opcodes import (
    MATRIX_BITS,
    Action,
    Unit,
    matrix_shape,
    matrix_type,
    width_of,
    works_on_pairs,
)

_REGISTER = re.compile(r"(?<![\w.])(U?[RP])(\d+)(\.64|(?:\.reuse)?\.F32x2)?")
_PREDICATE = re.compile(r"!?U?P[0-7T]")
_CONSTANT = re.compile(r"\bc\[(0x[0-9a-f]+)\]\[(?:U?R\w+\+?)?(-?0x[0-9a-f]+)?\]")
_NUMBER = re.compile(r"(?:0x[0-9a-f]+|g?[sS][bB]\d)")
_DESCRIPTOR = re.compile(r"\bg?desc\[$")
_TENSOR_MEMORY_SPANS = {"16dp128bit": 2, "16dp256bit": 4}  # for each repeat
_WIDEST_OPERAND = 16  # bytes. An access of 256 bits names two
_TYPE_BITS = re.compile(r"(?:[USF]|BF)(\d+)")


def describe(line: Line, pc: int) -> Instruction:
    written = _written_operands(line)
    spans = _spans(line, written)
    registers = [_registers(operand, spans.get(place, 1)) for place, operand in enumerate(line.operands)]
    sources = [name for names in registers[written:] for name in names] + _registers(line.guard, 1)
    space = Space.REMOTE_SHARED if line.name in ("STAS", "REDAS") else line.kind.space
    constant = _CONSTANT.search(" ".join(line.operands))
    return Instruction(
        pc,
        line.opcode,
        destinations=tuple(dict.fromkeys(name for names in registers[:written] for name in names)),
        sources=tuple(dict.fromkeys(sources)),
        space=space,
        width=width_of(line.opcode) if space else 0,
        constant=(int(constant[1], 16), int(constant[2] or "0", 16)) if constant else None,
        immediates=_immediates(line),
        control=line.control,
        location=line.location,
    )


def conditions(line: Line) -> list[str]:
    """The predicates that can keep an instruction from happening. LDGSTS's operand only makes it a fill."""
    has_operand_tests = (line.kind.flow or line.kind.hooked) and line.kind.action != Action.ASYNC_COPY
    operands = line.operands[_written_operands(line) :] if has_operand_tests else ()
    tested = [line.guard, *filter(_PREDICATE.fullmatch, operands)]
    return [predicate for predicate in tested if predicate not in ("", "PT", "UPT")]


def _written_operands(line: Line) -> int:
    """Results come first: a register with its carries, or predicates, which a register may follow."""
    operands = line.operands
    if not operands or line.kind.no_result or "[" in operands[0]:
        return 0
    if line.name in ("VOTE", "VOTEU"):
        return len(operands) - 1
    if line.kind.result_second:
        predicates = len(list(takewhile(_PREDICATE.fullmatch, operands)))
        if line.kind.space and width_of(line.opcode) > _WIDEST_OPERAND:
            return predicates + 2
        if predicates:
            return predicates + 1
    count, limit = 1, 2 if _PREDICATE.fullmatch(operands[0]) else 3
    while count < min(limit, len(operands)) and _PREDICATE.fullmatch(operands[count]):
        count += 1
    return count


def _spans(line: Line, written: int) -> dict[int, int]:
    """How many registers each operand covers, by its place, where the opcode says so."""
    name, *suffixes = line.opcode.split(".")
    values = [place for place, operand in enumerate(line.operands) if "[" not in operand]
    if line.kind.unit == Unit.FP64 or (name in ("CS2R", "CS2UR") and "32" not in suffixes):
        return dict.fromkeys(values, 2)
    if works_on_pairs(line.opcode):  # A source of floats says itself whether it is a pair.
        return dict.fromkeys(range(written) if line.kind.unit == Unit.FP32 else values, 2)
    if name in ("LDTM", "STTM"):
        repeats = [int(suffix[1:]) for suffix in suffixes if re.fullmatch(r"x\d+", suffix)]
        spans = [_TENSOR_MEMORY_SPANS.get(suffix, 1) for suffix in suffixes]
        return dict.fromkeys(values, math.prod(repeats + spans))
    if "WIDE" in suffixes:
        return {0: 2, written + 2: 2}
    if name in ("LDSM", "STSM"):
        return dict.fromkeys(values, int(suffixes[-1]) if suffixes[-1] in ("2", "4") else 1)
    if line.kind.space or name in ("ULDC", "SYNCS", "STAS"):
        return dict.fromkeys(values, max(1, min(width_of(line.opcode), _WIDEST_OPERAND) // 4))
    if (conversion := name.removeprefix("U")) in ("F2F", "F2I", "I2F", "FRND"):
        return dict(zip((0, written), _conversion_spans(conversion, suffixes), strict=True))
    if line.kind.unit == Unit.TENSOR and written and (shape := matrix_shape(line.opcode)):
        result, a, b = _matrix_spans(line, *shape)
        if line.kind.action == Action.WARPGROUP_MATRIX:
            return {place: result // 4 if line.operands[place] == line.operands[0] else 4 for place in values}
        return dict(enumerate((result, a, b, result)))
    return {}


def _conversion_spans(name: str, suffixes: list[str]) -> tuple[int, int]:
    """Of the result and the input. An opcode names only the types that are not 32 bits wide."""
    types = [suffix for suffix in suffixes if _TYPE_BITS.fullmatch(suffix)]
    floating, integer = 1 + ("F64" in types), 1 + ("S64" in types or "U64" in types)
    if name == "F2F" and len(types) == 2:
        return 1 + (types[0] == "F64"), 1 + (types[1] == "F64")
    return {"F2I": (integer, floating), "I2F": (floating, integer)}.get(name, (floating, floating))


def _matrix_spans(line: Line, m: int, n: int, k: int) -> list[int]:
    """Of the sums and the two factors, spread over one warp. A sparse first factor has half its elements."""
    suffixes, input_bits = line.opcode.split("."), MATRIX_BITS[matrix_type(line.opcode)]
    sum_bits = 64 if line.name == "DMMA" else 16 if "F16" in suffixes and "F32" not in suffixes else 32
    bits = (m * n * sum_bits, m * k * input_bits // (2 if "SP" in suffixes else 1), k * n * input_bits)
    return [max(1, total // 32**2) for total in bits]


def _registers(operand: str, span: int) -> list[str]:
    if operand == "PR":
        return [f"P{number}" for number in range(7)]
    names = []
    for match in _REGISTER.finditer(operand):
        kind, first, is_pair = match[1], int(match[2]), match[3]
        is_pair = is_pair or _DESCRIPTOR.search(operand[: match.start()])
        count = 1 if kind.endswith("P") else 2 if is_pair else span
        names += [f"{kind}{number}" for number in range(first, min(first + count, 255))]
    return names


def _immediates(line: Line) -> tuple[int, ...]:
    if line.kind.action == Action.WARPGROUP_MATRIX:
        return (int(line.operands[-1].startswith("gsb")),)
    if line.name == "BAR" or "DEPBAR" in line.opcode:
        numbers = list(filter(_NUMBER.fullmatch, line.operands[:2]))
        if numbers and numbers[0] == line.operands[0]:
            values = [int(text, 16) if text.startswith("0x") else int(text[-1]) for text in numbers]
            return (*values, 0)[:2]
    return ()

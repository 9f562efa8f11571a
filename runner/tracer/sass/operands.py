"""A machine instruction as the trace format describes it: the registers it reads and writes, and more."""

import re

from runner.tracer.sass.disassembly import Line
from runner.traces import Instruction, Space
from runner.traces.opcodes import Action, Unit, width_of

_REGISTER = re.compile(r"(?<![\w.])(U?[RP])(\d+)(\.64)?")
_PREDICATE = re.compile(r"!?U?P[0-7T]")
_CONSTANT = re.compile(r"\bc\[(0x[0-9a-f]+)\]\[(?:U?R\w+\+?)?(-?0x[0-9a-f]+)?\]")
_NUMBER = re.compile(r"(?:0x[0-9a-f]+|g?[sS][bB]\d)")
_MATRIX_SHAPE = re.compile(r"(16|8)(8)(4|8|16|32|64|128|256)")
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
    if _PREDICATE.fullmatch(operands[0]) and line.kind.result_second:
        return 2
    count, limit = 1, 2 if _PREDICATE.fullmatch(operands[0]) else 3
    while count < min(limit, len(operands)) and _PREDICATE.fullmatch(operands[count]):
        count += 1
    return count


def _spans(line: Line, written: int) -> dict[int, int]:
    """How many registers each operand covers, by its place, where the opcode says so."""
    name, *suffixes = line.opcode.split(".")
    values = [place for place, operand in enumerate(line.operands) if "[" not in operand]
    if line.kind.unit == Unit.FP64 or (name == "CS2R" and "32" not in suffixes):
        return dict.fromkeys(values, 2)
    if "WIDE" in suffixes:
        return {0: 2, written + 2: 2}
    if name in ("LDSM", "STSM"):
        return dict.fromkeys(values, int(suffixes[-1]) if suffixes[-1] in ("2", "4") else 1)
    if line.kind.space or name in ("ULDC", "LDCU", "SYNCS", "STAS"):
        return dict.fromkeys(values, max(1, width_of(line.opcode) // 4))
    if name in ("F2F", "F2I", "I2F", "FRND"):
        return dict(zip((0, written), _conversion_spans(name, suffixes), strict=True))
    if line.kind.action == Action.WARPGROUP_MATRIX:
        columns = int(suffixes[0].split("x")[1]) if suffixes and suffixes[0].count("x") == 2 else 8
        accumulator = columns // (4 if suffixes[1:2] == ["F16"] else 2)
        return {place: accumulator if line.operands[place] == line.operands[0] else 4 for place in values}
    if name in ("HMMA", "IMMA", "DMMA") and suffixes and (shape := _MATRIX_SHAPE.fullmatch(suffixes[0])):
        return _matrix_spans(name, suffixes, *map(int, shape.groups()))
    return {}


def _conversion_spans(name: str, suffixes: list[str]) -> tuple[int, int]:
    """Of the result and the input. An opcode names only the types that are not 32 bits wide."""
    types = [suffix for suffix in suffixes if _TYPE_BITS.fullmatch(suffix)]
    floating, integer = 1 + ("F64" in types), 1 + ("S64" in types or "U64" in types)
    if name == "F2F" and len(types) == 2:
        return 1 + (types[0] == "F64"), 1 + (types[1] == "F64")
    return {"F2I": (integer, floating), "I2F": (floating, integer)}.get(name, (floating, floating))


def _matrix_spans(name: str, suffixes: list[str], m: int, n: int, k: int) -> dict[int, int]:
    input_bits = 64 if name == "DMMA" else 8 if name == "IMMA" else 32 if "TF32" in suffixes else 16
    result_bits = 64 if name == "DMMA" else 16 if suffixes[1:2] == ["F16"] else 32
    bits = (m * n * result_bits, m * k * input_bits, k * n * input_bits, m * n * result_bits)
    return {place: max(1, total // 32**2) for place, total in enumerate(bits)}


def _registers(operand: str, span: int) -> list[str]:
    if operand == "PR":
        return [f"P{number}" for number in range(7)]
    names = []
    for match in _REGISTER.finditer(operand):
        kind, first, is_pair = match[1], int(match[2]), match[3]
        count = (
            1 if kind.endswith("P") else 2 if is_pair or operand[: match.start()].endswith("desc[") else span
        )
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

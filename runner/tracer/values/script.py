"""Lists the steps that give a kernel's branch conditions and unhooked addresses."""

import re
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from runner.tracer.sass.code import Code, Flag
from runner.tracer.sass.disassembly import Line
from runner.tracer.sass.operands import conditions
from runner.tracer.values import floats, integers  # noqa: F401  (they fill the table of meanings)
from runner.tracer.values.lanes import peers
from runner.tracer.values.liveness import wanted_results
from runner.tracer.values.meanings import compute
from runner.tracer.values.operands import Operands
from runner.tracer.values.steps import OUTPUTS, UNKNOWN, ZERO, NotUnderstood, Op, Steps
from runner.traces import Record, Space

# As in rebuild/native/evaluator.h.
_LINE = np.dtype([(name, "<u4") for name in ["first_step", "steps", "guard", "test", "is_any"]])
_NEGATED = 1 << 31
_INDEXED_CONSTANT = re.compile(r"c\[0x[0-9a-f]+\]\[U?R\d")
_INDEXED_VARIABLE = re.compile(r"c\[0x3\]\[UR\d")  # the parameters are too few to leave the cache
_TENSOR_STORE = re.compile(r"UTMA(STG|REDG)\.([1-5])D")
_DIVISION_DISTANCE = 64


class Script:
    """What the evaluator runs for one kernel."""

    def __init__(self, code: Code, spills: tuple[int, ...] = ()) -> None:
        self._code = code
        # Following mere spills would take most of the arithmetic, and those with no hook would be missed.
        self._follows_local = not spills and any(map(_loads_from_local_array, code.lines))
        # The instructions that have no hook, but whose addresses can be computed.
        self.records = {index: record for index, record in enumerate(map(_record_of, code.lines)) if record}
        self.records |= dict.fromkeys(spills, Record.ACCESS)
        self._roots = {*self.records, *np.flatnonzero(code.nodes["flags"] & Flag.PARTITIONS).tolist()}
        steps, rows = Steps(), []
        for index, wanted in enumerate(wanted_results(code, self._reads, self._roots)):
            first = len(steps.done)
            if wanted or index in self._roots:
                self._add(steps, index, wanted)
            rows.append((first, len(steps.done) - first, *_tests(code.lines[index], steps)))
        literals = np.array(steps.literals, np.uint64)
        self._tables = np.array(rows, _LINE), np.array(steps.done, np.uint32), literals
        addresses = [table.ctypes.data for table in self._tables]
        self.native = np.array([*addresses, len(literals), steps.slot_count], np.uint64)

    def _reads(self, index: int, results: Sequence[str]) -> list[str]:
        self._add(steps := Steps(), index, results)
        return steps.registers_read

    def _add(self, steps: Steps, index: int, wanted: Sequence[str]) -> None:
        it = Operands(self._code.lines[index], steps, self._starts_division(index), self._follows_local)
        targets = set(map(steps.register, wanted))
        try:
            compute(it)
        except NotUnderstood:
            steps.discard()
        if index in self._roots:
            is_store = self.records.get(index) == Record.BULK_COPY
            outputs = _store_arguments(it) if is_store else [_output(it)]
            for target, value in zip(OUTPUTS, outputs, strict=False):
                steps.store(target, value)
                targets.add(target)
        steps.finish(targets)

    def _starts_division(self, index: int) -> bool:
        code = self._code
        if code.lines[index].opcode != "MUFU.RCP":
            return False
        for earlier in range(index - 1, max(-1, index - _DIVISION_DISTANCE), -1):
            if set(code.instructions[earlier].destinations) & set(code.instructions[index].sources):
                return bool(re.fullmatch(r"U?I2F.*\.RP", code.lines[earlier].opcode))
        return False


def _loads_from_local_array(line: Line) -> bool:
    """R1 points to the stack."""
    return line.name == "LDL" and not re.match(r"\[R1[]+]", line.operands[-1])


def _record_of(line: Line) -> Record:
    if line.kind.space == Space.CONSTANT and _INDEXED_CONSTANT.match(line.operands[-1]):
        return Record.ACCESS
    if line.name == "ULDC" and _INDEXED_VARIABLE.match(line.operands[-1]):
        return Record.ACCESS
    if line.opcode.startswith("MATCH.ANY"):
        return Record.ACCESS
    return Record.BULK_COPY if _TENSOR_STORE.match(line.opcode) else Record.NONE


def _tests(line: Line, steps: Steps) -> tuple[int, int, bool]:
    """The slots of the two predicates that must hold, and whether one lane's decide for all."""
    slots = [steps.register(test.lstrip("!")) | _NEGATED * test.startswith("!") for test in conditions(line)]
    if len(slots) > 2 or line.opcode.startswith(("BRA.DIV", "BRA.CONV", "BRA.U.ALL", "BRX", "JMX")):
        slots = [UNKNOWN]
    true = steps.literal(1)
    guard, test, *_ = *slots, true, true
    return guard, test, line.opcode.endswith(".ANY") and line.name == "BRA"


def _output(it: Operands) -> int:
    """An address, or the mask of a WARPSYNC."""
    if it.name == "WARPSYNC":
        return it.word(it.values[0])
    if it.name == "MATCH":
        return it.step(Op.HIGHEST_BIT, peers(it))
    if it.line.kind.space == Space.CONSTANT or it.name == "ULDC":
        return it.constant_address(it.values[-1])
    terms = next(text for text in it.values if text.startswith("[")).strip("[]").split("+")
    return it.low(reduce(partial(it.step, Op.ADD), map(it.word, terms)))


def _store_arguments(it: Operands) -> list[int]:
    """Whether it reduces, the map's address, the source, and five coordinates.

    `UTMASTG.2D [UR4], [UR14]` has the source and two coordinates from UR4 on, and the address from UR14 on.
    """
    data, address = (operand.strip("[]") for operand in it.values[:2])
    rank = int(it.suffixes[0][0])
    words = [it.word(address), it.word(address, 1), *(it.word(data, offset) for offset in range(1 + rank))]
    return [it.step.literal(it.name == "UTMAREDG"), *words, *[ZERO] * (5 - rank)]

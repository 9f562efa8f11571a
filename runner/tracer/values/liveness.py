"""Finds the few results that a branch, a guard or a computed address depends on."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, reduce
from operator import or_

from runner.tracer.sass.code import Code
from runner.tracer.sass.disassembly import Line
from runner.tracer.sass.operands import conditions
from runner.tracer.values.steps import LOCAL
from runner.traces.model import Instruction
from runner.traces.opcodes import Flow

_UNIFORM_PREDICATES = tuple(f"UP{number}" for number in range(7))

# The registers from which an instruction computes those results, and its own address if it is a root.
Reads = Callable[[int, Sequence[str]], Iterable[str]]


def wanted_results(code: Code, reads: Reads, roots: Collection[int]) -> list[list[str]]:
    """For each instruction, the registers that it writes and that will be needed."""
    bits: dict[str, int] = {}

    def mask(names: Iterable[str]) -> int:
        return reduce(or_, (bits.setdefault(name, 1 << len(bits)) for name in names), 0)

    @cache
    def inputs(index: int, with_results: bool) -> int:
        line = code.lines[index]
        if with_results or index in roots:
            names = [*reads(index, results[index] if with_results else ()), *conditions(line)]
        else:
            names = conditions(line) if line.kind.flow or line.kind.hooked or line.kind.may_hook else []
        return mask(name.lstrip("!") for name in names)

    results = [_results(*pair) for pair in zip(code.lines, code.instructions, strict=True)]
    writes, successors = list(map(mask, results)), _successors(code)
    before, after, changed = [0] * (len(results) + 1), [0] * len(results), True
    while changed:
        changed = False
        for index in reversed(range(len(results))):
            live = after[index] = reduce(or_, map(before.__getitem__, successors[index]), 0)
            replaced = 0 if code.lines[index].guard or LOCAL in results[index] else writes[index]
            live = live & ~replaced | inputs(index, bool(live & writes[index]))
            changed |= live != before[index]
            before[index] = live
    return [[name for name in names if bits[name] & live] for names, live in zip(results, after, strict=True)]


def _results(line: Line, instruction: Instruction) -> Sequence[str]:
    if line.name == "STL":
        return (LOCAL,)
    if line.operands[:1] == ("UPR",):
        return _UNIFORM_PREDICATES
    return instruction.destinations


def _successors(code: Code) -> list[list[int]]:
    """A call may also come straight back, and a return may go to any caller."""
    flows = code.nodes["flow"].tolist()
    return_places = [index + 1 for index, flow in enumerate(flows) if flow == Flow.CALL]
    return [
        [*(targets or [index + 1]), *{Flow.RETURN: return_places, Flow.CALL: [index + 1]}.get(flow, [])]
        for index, (flow, targets) in enumerate(zip(flows, code.successors, strict=True))
    ]

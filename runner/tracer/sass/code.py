"""A kernel's machine code as a graph, in the form that rebuild/native/program.h reads."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntFlag
from functools import cache, reduce
from operator import or_

import numpy as np
from numpy.typing import NDArray

from runner.tracer.sass.disassembly import INSTRUCTION_BYTES, Function, Line
from runner.tracer.sass.graphs import post_dominators
from runner.tracer.sass.operands import conditions, describe
from runner.tracer.sass.tcgen05 import with_shapes
from runner.traces import Instruction, Space
from runner.traces.opcodes import Action, Flow

NOWHERE = 0xFFFFFFFF
NODE = np.dtype(
    [(name, "<u4") for name in ["flow", "flags", "first_edge", "edges", "meets", "barrier", "record"]]
)
EDGE = np.dtype([(name, "<u8") for name in ("target", "warps", "lanes")])

_POLL = re.compile(r"LDG?\..*STRONG|ATOM.*\.(CAS|EXCH)\b")
_LONGEST_WAIT = 48
_LONGEST_REGISTER_WAIT = 8
_LONGEST_RETRY = 16


class Flag(IntFlag):
    GUARDED = 1
    NEVER = 2
    HOOKED = 4
    POLLS = 8
    EXPECTS_BYTES = 16
    WAITS = 32
    COMPUTED = 64
    SPILLS = 128
    CONVERGED = 256
    ONLY_READS = 512
    PARTITIONS = 1024
    RETRIES = 2048


_FLAGS_BY_OPCODE = {
    r"BRA\.(DIV|CONV)": Flag.GUARDED,
    r"SYNCS\.PHASECHK": Flag.GUARDED | Flag.POLLS,
    r"NOP$": Flag.CONVERGED,  # it may bear the hook of a barrier's start, with stray addresses
    r"WARPSYNC\.(EXCLUSIVE|COLLECTIVE)$": Flag.PARTITIONS,
    r"LDL\b": Flag.ONLY_READS,
    r"NANOSLEEP\.SYNCS$": Flag.POLLS,
    # A1T0 is one arrival and no bytes; a plain SYNCS.ARRIVE is one arrival and bytes from a register.
    r"SYNCS\.ARRIVE(?!.*T0$)|ARRIVES\b(?!.*ARVCNT$)": Flag.EXPECTS_BYTES,
}


class Code:
    """A kernel, which comes first, and the functions that it may call, one after another."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self.functions = functions
        self.lines = [line for function in functions for line in function.lines]
        described = [describe(line, index * INSTRUCTION_BYTES) for index, line in enumerate(self.lines)]
        self.instructions = list(with_shapes(self.lines, described))
        self.local_accesses = [
            index for index, line in enumerate(self.lines) if line.kind.space == Space.LOCAL
        ]
        self.starts = [0]
        for function in functions[:-1]:
            self.starts.append(self.starts[-1] + len(function.lines))
        self.successors: list[list[int]] = []  # of the instructions with a choice; the last may fall through
        self.nodes: NDArray[np.void] = np.zeros(len(self.lines), NODE)
        self._link()

    def _link(self) -> None:
        placed = list(zip(self.functions, self.starts, strict=True))
        entries = {
            label: start + offset
            for function, start in placed
            for label, offset in function.labels.items()
            if not label.startswith(".") and offset < len(function.lines)
        }
        self.entries = set(entries.values())
        rows, edges = [], 0
        for function, start in placed:
            local = {name: start + at for name, at in function.labels.items() if at < len(function.lines)}
            labels = entries | local
            for index, line in enumerate(function.lines, start):
                flow, flags, targets = self._classify(index, line, labels)
                barrier = int(line.operands[-1][1:]) if flow in (Flow.OPEN_REGION, Flow.CLOSE_REGION) else 0
                rows.append((flow, flags, edges, len(targets), NOWHERE, barrier, 0))
                self.successors.append(targets)
                edges += len(targets)
        self.nodes[:] = rows
        for branch in self._branches_on_polls():
            self.nodes["flags"][branch] |= np.uint32(Flag.POLLS)
            self.nodes["flags"][self._retry_of(branch)] |= np.uint32(Flag.RETRIES)
        for index, targets in enumerate(self.successors):
            is_loop = rows[index][0] == Flow.BRANCH and targets and 0 < index - targets[0] < _LONGEST_WAIT
            if is_loop and _only_waits(self.instructions[targets[0] : index + 1]):
                self.nodes["flags"][targets[0] : index + 1] |= np.uint32(Flag.POLLS | Flag.WAITS)
        self._find_meetings([Flow(row[0]) for row in rows], [row[1] & Flag.GUARDED != 0 for row in rows])

    def _classify(self, index: int, line: Line, labels: dict[str, int]) -> tuple[Flow, Flag, list[int]]:
        if line.guard in ("!PT", "!UPT"):
            return Flow.NEXT, Flag.NEVER | Flag.GUARDED, []
        if line.opcode == "BPT.TRAP" and not line.guard:
            return Flow.BRANCH, Flag(0), [index]  # No lane of a kernel that finished got past this.
        flow, tests = line.kind.flow, conditions(line)
        if flow == Flow.CALL and line.targets and line.targets[0].startswith(".L"):
            flow = Flow.BRANCH  # The compiler leaves some loops by a call that never returns.
        named = [labels[label] for label in dict.fromkeys(line.targets) if label in labels]
        is_indirect = flow == Flow.CALL and any(one.lstrip("U").startswith("R") for one in line.operands)
        holds = {
            Flag.GUARDED: bool(tests),
            Flag.HOOKED: line.kind.hooked or (flow == Flow.CALL and bool(named) and not is_indirect),
        }
        flags = reduce(or_, filter(holds.get, holds), _flags_of(line.opcode))
        targets = {
            Flow.BRANCH: named,
            Flow.CALL: sorted(self.entries - {0}) if is_indirect else named or [index],
            Flow.RETURN: [index],
            Flow.EXIT: [index],
        }.get(flow)
        if targets is not None and flags & Flag.GUARDED:
            fall = min(index + 1, len(self.lines) - 1)
            targets = [*(target for target in targets if target != fall or flow != Flow.BRANCH), fall]
        return flow, flags, targets or []

    def _branches_on_polls(self) -> list[int]:
        """Those whose predicates come, on every path, from tests of a shared-memory barrier."""
        polls = {index for index, line in enumerate(self.lines) if line.opcode.startswith("SYNCS.PHASECHK")}
        if not polls:
            return []
        sources: dict[int, list[int]] = defaultdict(list)
        for index, (flow, targets) in enumerate(zip(self.nodes["flow"], self.successors, strict=True)):
            for target in targets if flow == Flow.BRANCH else [index + 1]:
                sources[target].append(index)

        def is_polled(predicate: str, branch: int) -> bool:
            places, seen = [branch], {branch}
            for place in places:
                for earlier in set(sources[place]) - seen:
                    seen.add(earlier)
                    if predicate not in self.instructions[earlier].destinations:
                        places.append(earlier)
                    elif earlier not in polls:
                        return False
            return bool(seen - set(places))

        tests = {
            index: conditions(self.lines[index])
            for index in np.flatnonzero(self.nodes["flow"] == Flow.BRANCH).tolist()
        }
        return [
            index
            for index, names in tests.items()
            if names and all(is_polled(name.lstrip("!"), index) for name in names)
        ]

    def _retry_of(self, branch: int) -> slice:
        """The code that the branch goes to, if that only polls again in a loop and then comes back."""
        start = self.successors[branch][0]
        names = [line.name for line in self.lines[start : start + _LONGEST_RETRY]]
        if "BRA" not in names[:-1]:
            return slice(0)
        loop = start + names.index("BRA")
        is_loop = start <= self.successors[loop][0] < loop
        comes_back = names[loop + 1 - start] == "BRA" and self.successors[loop + 1] == [branch + 1]
        only_polls = all(
            line.opcode.startswith("SYNCS.PHASECHK")
            or (line.kind.action == Action.COMPUTE and line.name != "SYNCS")
            for line in self.lines[start:loop]
        )
        return slice(start, loop + 2) if is_loop and comes_back and only_polls else slice(0)

    def _find_meetings(self, flows: list[Flow], guarded: list[bool]) -> None:
        def silent_successors(index: int) -> list[int]:
            if flows[index] == Flow.BRANCH:
                return self.successors[index]
            ends = flows[index] in (Flow.RETURN, Flow.EXIT) and not guarded[index]
            return [] if ends or index + 1 == len(flows) else [index + 1]

        meetings = post_dominators([silent_successors(index) for index in range(len(flows))])
        for index, meeting in meetings.items():
            if len(self.successors[index]) > 1:
                self.nodes["meets"][index] = meeting


def _only_waits(loop: Sequence[Instruction]) -> bool:
    """Whether a loop polls a flag, a lock or free registers, and hands on nothing but a sleep time."""
    body = [instruction.opcode for instruction in loop]
    if any(opcode.startswith("USETMAXREG.TRY_ALLOC") for opcode in body):
        return len(body) <= _LONGEST_REGISTER_WAIT
    accesses = [one.opcode for one in loop if one.space not in (Space.NONE, Space.CONSTANT)]
    polls = [_POLL.match(access) or (access.startswith("LDS") and "YIELD" in body) for access in accesses]
    if not polls or not all(polls) or any(opcode.startswith(("CALL", "SYNCS")) for opcode in body):
        return False
    inputs: set[str] = set()
    written: set[str] = set()
    for instruction in loop:
        inputs |= set(instruction.sources) - written
        written.update(instruction.destinations)
    sleep_times = {name for one in loop if one.opcode.startswith("NANOSLEEP") for name in one.sources}
    return inputs & written <= sleep_times


@cache
def _flags_of(opcode: str) -> Flag:
    return reduce(or_, (flag for form, flag in _FLAGS_BY_OPCODE.items() if re.match(form, opcode)), Flag(0))

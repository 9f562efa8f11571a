"""A kernel's machine code as a graph, in the form that rebuild/native/program.h reads."""

import re
from collections.abc import Sequence
from enum import IntEnum, IntFlag

import numpy as np
from numpy.typing import NDArray

from runner.tracer.sass.disassembly import INSTRUCTION_BYTES, Function, Line, opcodes
from runner.tracer.sass.graphs import post_dominators
from runner.tracer.sass.operands import conditions, describe
from runner.traces import Instruction, Space

NOWHERE = 0xFFFFFFFF
NODE = np.dtype(
    [(name, "<u4") for name in ["flow", "flags", "first_edge", "edges", "meets", "barrier", "record"]]
)
EDGE = np.dtype([(name, "<u8") for name in ("target", "warps", "lanes")])

# The hooks fire for each of these, so one that raised no event never ran.
_ALWAYS_HOOKED = opcodes(
    "ATOM ATOMG ATOMS BAR EXIT LD LDG LDGSTS LDL LDS LDSM RED REDG RET SHFL ST STG STL STS STSM"
)
_BRANCHES = opcodes("BRA BRX BRXU JMP JMX JMXU")
_POLL = re.compile(r"LDG?\..*STRONG|ATOM.*\.(CAS|EXCH)\b")
_POLL_DISTANCE = 200
_LONGEST_WAIT = 48


class Flow(IntEnum):
    NEXT = 0
    BRANCH = 1
    CALL = 2
    RETURN = 3
    EXIT = 4
    OPEN_REGION = 5
    CLOSE_REGION = 6
    JOIN = 7


class Flag(IntFlag):
    GUARDED = 1
    NEVER = 2
    HOOKED = 4
    POLLS = 8
    EXPECTS_BYTES = 16
    WAITS = 32


_FLOWS = {
    "CALL": Flow.CALL,
    "RET": Flow.RETURN,
    "EXIT": Flow.EXIT,
    "BSSY": Flow.OPEN_REGION,
    "BSYNC": Flow.CLOSE_REGION,
    "WARPSYNC": Flow.JOIN,
    "BAR": Flow.JOIN,
} | dict.fromkeys(_BRANCHES, Flow.BRANCH)


class Code:
    """A kernel, which comes first, and the functions that it may call, one after another."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self.functions = functions
        self.lines = [line for function in functions for line in function.lines]
        self.instructions = [
            describe(line, index * INSTRUCTION_BYTES) for index, line in enumerate(self.lines)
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
                flow, flags, targets = self._classify(index, line, labels, entries)
                barrier = int(line.operands[-1][1:]) if flow in (Flow.OPEN_REGION, Flow.CLOSE_REGION) else 0
                rows.append((flow, flags, edges, len(targets), NOWHERE, barrier, 0))
                self.successors.append(targets)
                edges += len(targets)
        self.nodes[:] = rows
        for index, targets in enumerate(self.successors):
            is_loop = rows[index][0] == Flow.BRANCH and targets and 0 < index - targets[0] < _LONGEST_WAIT
            if is_loop and _only_waits(self.instructions[targets[0] : index + 1]):
                self.nodes["flags"][targets[0] : index + 1] |= np.uint32(Flag.POLLS | Flag.WAITS)
        self._find_meetings([Flow(row[0]) for row in rows], [row[1] & Flag.GUARDED != 0 for row in rows])

    def _classify(
        self, index: int, line: Line, labels: dict[str, int], entries: dict[str, int]
    ) -> tuple[Flow, Flag, list[int]]:
        flow, flags = _FLOWS.get(line.name, Flow.NEXT), Flag(0)
        if line.guard in ("!PT", "!UPT"):
            return Flow.NEXT, Flag.NEVER | Flag.GUARDED, []
        if line.opcode == "BPT.TRAP" and not line.guard:
            return Flow.BRANCH, flags, [index]  # No lane of a kernel that finished got past this.
        targets = [labels[label] for label in dict.fromkeys(line.targets) if label in labels]
        if flow == Flow.CALL and line.targets and line.targets[0].startswith(".L"):
            flow = Flow.BRANCH  # The compiler leaves some loops by a call that never returns.
        if line.name in _ALWAYS_HOOKED or (flow == Flow.CALL and targets):
            flags |= Flag.HOOKED
        tests = conditions(line) if flow != Flow.NEXT or flags else [line.guard] if line.guard else []
        if line.name == "LDGSTS":
            tests = [line.guard] if line.guard else []  # Its operand predicate only turns it into a fill.
        if tests or _is_poll(line) or line.opcode.startswith(("BRA.DIV", "BRA.CONV")):
            flags |= Flag.GUARDED
        sleeps_on_barrier = line.opcode == "NANOSLEEP.SYNCS"
        if (
            _is_poll(line)
            or sleeps_on_barrier
            or (flow == Flow.BRANCH and tests and self._follows_poll(index, tests))
        ):
            flags |= Flag.POLLS
        if _expects_bytes(line):
            flags |= Flag.EXPECTS_BYTES
        if flow == Flow.CALL and any(operand.lstrip("U").startswith("R") for operand in line.operands):
            flags, targets = flags & ~Flag.HOOKED, sorted(set(entries.values()) - {0})
        elif flow in (Flow.RETURN, Flow.EXIT) or (flow == Flow.CALL and not targets):
            targets = [index]
        elif flow not in (Flow.BRANCH, Flow.CALL):
            return flow, flags, []
        if flags & Flag.GUARDED:
            fall = min(index + 1, len(self.lines) - 1)
            targets = [*(target for target in targets if target != fall or flow != Flow.BRANCH), fall]
        return flow, flags, targets

    def _follows_poll(self, index: int, tests: list[str]) -> bool:
        """Whether the nearest write to each tested predicate tests a shared-memory barrier."""
        waiting = {test.lstrip("!") for test in tests}
        for earlier in range(index - 1, max(-1, index - _POLL_DISTANCE), -1):
            if written := waiting.intersection(self.instructions[earlier].destinations):
                if not _is_poll(self.lines[earlier]):
                    return False
                waiting -= written
                if not waiting:
                    return True
        return False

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
    """Whether a loop polls a flag or a lock and hands nothing from one round to the next but a sleep time."""
    body = [instruction.opcode for instruction in loop]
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


def _is_poll(line: Line) -> bool:
    return line.opcode.startswith("SYNCS.PHASECHK")


def _expects_bytes(line: Line) -> bool:
    """A1T0 is one arrival and no bytes; a plain SYNCS.ARRIVE is one arrival and bytes from a register."""
    if line.name == "ARRIVES":
        return not line.opcode.endswith("ARVCNT")
    return line.opcode.startswith("SYNCS.ARRIVE") and not line.opcode.endswith("T0")

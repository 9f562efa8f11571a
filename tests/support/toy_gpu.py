"""Compiles small structured programs to machine code, and runs them as a GPU under the tracer would."""

import struct
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runner.tracer.ncu.counts import Counts
from runner.tracer.rebuild.rebuilder import Source
from runner.tracer.sass.code import Code
from runner.tracer.sass.disassembly import parse_listing
from runner.traces import Kernel, KernelFile

BASE_PC = 0x7F0000001200
GLOBAL, MARK, EXIT, MEMORY_BARRIER = 0, 4, 5, 7
_INLINE_SHAPE = 0xFFFFFFFF


def lanes_of(mask):
    return [lane for lane in range(32) if mask >> lane & 1]


def listing(lines):
    """What nvdisasm would print for labels (`name:`) and instructions."""
    text, pc = ['.section .text.toy,"ax",@progbits', "toy:"], 0
    for line in lines:
        if line.endswith(":"):
            text.append(line)
        else:
            text += [f"/*{pc:04x}*/ {line} ; /* 0x{0:016x} */", "/* 0x000fe20000000000 */"]
            pc += 16
    return "\n".join(text)


def code_of(lines):
    return Code([parse_listing(listing(lines))["toy"]])


def stored_event(index, base, kind, lanes, words):
    instruction = (BASE_PC // 16 + index) % 2**25
    return struct.pack(
        f"<IIQHHI{len(words)}Q", instruction, _INLINE_SHAPE, base, kind, len(words), lanes, *words
    )


# A statement's `test` or `trips` is a function of the thread's number and of the enclosing loops' rounds.
@dataclass
class Add:
    count: int = 1


@dataclass
class Load:
    test: object = None
    address: object = None
    text: str = "LDG.E R2, [R4.64]"


@dataclass
class If:
    test: object
    then: list
    otherwise: list


@dataclass
class Loop:
    trips: object
    body: list


@dataclass
class Exit:
    test: object


@dataclass
class Call:
    body: list


class ToyGpu:
    """`steps` holds each warp's true (instruction, lanes, addresses), and `events` what the hooks see."""

    def __init__(self, statements, threads=32, blocks=1):
        self.kernel = Kernel("toy", (blocks, 1, 1), (threads, 1, 1), compute_capability=90)
        self._lines, self._size, self._labels, self._subroutines = [], 0, 0, []
        run = self._compile(statements, 0)
        leave = self._emit("EXIT")
        for finish in self._subroutines:
            finish()
        self.code = code_of(self._lines)
        self.steps, self.events, self._warps, self._lanes = [], [], Counter(), Counter()
        for block in range(blocks):
            for first in range(0, threads, 32):
                self._first_thread = block * threads + first
                self.steps.append([])
                self.events.append([])
                if alive := run(2 ** min(32, threads - first) - 1, ()):
                    self._issue(leave, alive, alive, EXIT)

    def counts(self):
        indices = range(self._size)
        columns = (
            [0x5000 + 16 * i for i in indices],
            *([c[i] for i in indices] for c in (self._warps, self._lanes)),
        )
        return Counts(*(np.array(column, np.uint64) for column in columns))

    def source(self, folder):
        path, warps = folder / "launch-0.events", self.kernel.warps_per_block
        with path.open("wb") as file:
            for number, events in reversed(list(enumerate(self.events))):  # Warps finish in any order.
                content = b"".join(events)
                file.write(struct.pack("<HHII", 2, number % warps, number // warps, len(content)) + content)
        return Source(self.kernel, self.code, {"toy": BASE_PC}, path)

    def _emit(self, line):
        self._lines.append(line)
        self._size += 1
        return self._size - 1

    def _label(self):
        self._labels += 1
        return f".L_x_{self._labels}"

    def _where(self, test, mask, rounds):
        return sum(1 << lane for lane in lanes_of(mask) if test(self._first_thread + lane, rounds))

    def _issue(self, index, mask, guarded, kind=None, addresses=()):
        self._warps[index] += 1
        self._lanes[index] += mask.bit_count()
        self.steps[-1].append((index, guarded, tuple(addresses)))
        if kind is not None and guarded:
            base, *others = addresses or [0]
            words = [(address - base) % 2**63 for address in others]
            self.events[-1].append(stored_event(index, base, kind, guarded, words))

    def _compile(self, statements, depth):
        """Returns a function that runs the statements with some lanes, and returns those still alive."""
        parts = [
            getattr(self, f"_{type(statement).__name__.lower()}")(statement, depth)
            for statement in statements
        ]

        def run(mask, rounds):
            for part in parts:
                mask = mask and part(mask, rounds)
            return mask

        return run

    def _plain(self, index, mask):
        if mask:
            self._issue(index, mask, mask)
        return mask

    def _add(self, statement, _):
        indices = [self._emit("IADD3 R1, R1, 0x1, RZ") for _ in range(statement.count)]
        return lambda mask, _: [self._plain(index, mask) for index in indices][-1]

    def _load(self, statement, _):
        index = self._emit(f"{'@P1 ' if statement.test else ''}{statement.text}")
        address = statement.address or (lambda thread, rounds: 0x10000 + 4 * thread + 4096 * sum(rounds))

        def run(mask, rounds):
            loading = self._where(statement.test, mask, rounds) if statement.test else mask
            addresses = [address(self._first_thread + lane, rounds) for lane in lanes_of(loading)]
            self._issue(index, mask, loading, GLOBAL, addresses)
            return mask

        return run

    def _exit(self, statement, _):
        index = self._emit("@P2 EXIT")

        def run(mask, rounds):
            leaving = self._where(statement.test, mask, rounds)
            self._issue(index, mask, leaving, EXIT)
            return mask & ~leaving

        return run

    def _if(self, statement, depth):
        otherwise, end = self._label(), self._label()
        opening, branch = self._emit(f"BSSY B{depth}, `({end})"), self._emit(f"@P0 BRA `({otherwise})")
        run_then, skip = self._compile(statement.then, depth + 1), self._emit(f"BRA `({end})")
        self._lines.append(f"{otherwise}:")
        run_otherwise = self._compile(statement.otherwise, depth + 1)
        self._lines.append(f"{end}:")
        closing = self._emit(f"BSYNC B{depth}")

        def run(mask, rounds):
            passing = self._where(statement.test, self._plain(opening, mask), rounds)
            self._issue(branch, mask, mask & ~passing)
            first = self._plain(closing, self._plain(skip, run_then(passing, rounds)))
            return first | self._plain(closing, run_otherwise(mask & ~passing, rounds))

        return run

    def _loop(self, statement, depth):
        top = self._label()
        opening = self._emit(f"BSSY B{depth}, `({top})")
        self._lines.append(f"{top}:")
        body = self._compile(statement.body, depth + 1)
        branch, closing = self._emit(f"@P0 BRA `({top})"), self._emit(f"BSYNC B{depth}")

        def run(mask, rounds):
            self._plain(opening, mask)
            finished, done = 0, 0
            while mask := body(mask, (*rounds, done)):
                done += 1
                staying = self._where(lambda *place, done=done: statement.trips(*place) > done, mask, rounds)
                self._issue(branch, mask, staying)
                finished |= self._plain(closing, mask & ~staying)
                mask = staying
            return finished

        return run

    def _call(self, statement, depth):
        name, subroutine = f"$toy{self._label()}", []
        index = self._emit(f"CALL.REL.NOINC `({name})")

        def finish():
            self._lines.append(f"{name}:")
            subroutine.extend([self._compile(statement.body, depth), self._emit("RET.REL.NODEC R20 `(toy)")])

        def run(mask, rounds):
            self._issue(index, mask, mask, MARK)
            if mask := subroutine[0](mask, rounds):
                self._issue(subroutine[1], mask, mask, MARK)
            return mask

        self._subroutines.append(finish)
        return run


def rebuild(rebuilder, gpu, counts=None, damage=None):
    """The outcome, and each warp's steps in the toy GPU's form."""
    with tempfile.TemporaryDirectory() as folder:
        source, path = gpu.source(Path(folder)), Path(folder, "kernel-0.msgpack")
        if damage:
            source.events.write_bytes(damage(source.events.read_bytes()))
        rebuilt = rebuilder.rebuild(source, path, counts, may_defer=False)
        warps = [warp for block in KernelFile(path).blocks() for warp in block.warps]
    return rebuilt, [
        [(step.instruction.pc // 16, step.mask, step.event.addresses if step.event else ()) for step in warp]
        for warp in warps
    ]


def accesses(warps):
    return [[step for step in warp if step[2]] for warp in warps]

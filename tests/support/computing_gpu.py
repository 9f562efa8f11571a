"""A toy GPU whose code really computes its tests, from a parameter, loop counters and a loaded value."""

import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

from runner.tracer.build import rebuilder_library
from runner.tracer.rebuild.rebuilder import Rebuilder, Source
from runner.traces import ALL_LANES, Kernel, KernelFile
from support.recordings import steps_of
from support.toy_gpu import BASE_PC, EXIT, ToyGpu, code_of, lanes_of, stored_event

CONSTANTS, VALUES = 11, 12
PARAMETER = 0x9E3779B1


def loaded(thread):
    return thread // 4 * 2654435761 % 2**32


@dataclass(frozen=True)
class Hash:
    """A number below 2 ** bits, for each thread and each round of the loops around it."""

    factor: int
    bits: int
    is_hidden: bool = False  # it passes through an instruction that the tracer cannot evaluate

    def __call__(self, thread, rounds):
        return ((loaded(thread) + sum(rounds)) * PARAMETER * self.factor % 2**32) >> (32 - self.bits)

    def lines(self, loops):
        """Leave it in R9."""
        return [
            "MOV R9, R8",
            *(f"IADD3 R9, R9, R{20 + loop}, RZ" for loop in range(loops)),
            "IMAD R9, R9, c[0x0][0x210], RZ",
            f"IMAD R9, R9, {self.factor:#x}, RZ",
            f"SHF.R.U32.HI R9, RZ, {32 - self.bits:#x}, R9",
            *(["MYSTERY R9, R9"] if self.is_hidden else []),
        ]


class ComputingGpu(ToyGpu):
    """Its statements' tests are Hashes. With `lies`, the recorded values are not those that were loaded.

    That is so in all warps, or in those whose first threads `lies` lists.
    """

    def __init__(self, statements, threads=32, blocks=1, lies=False):
        self._loops, self._lies, self._started = 0, lies, False
        super().__init__(statements, threads, blocks)
        self.events[0].insert(0, stored_event(0, 0, CONSTANTS, 1, [0, 0x210, PARAMETER]))

    def _compile(self, statements, depth):
        if self._started:
            return super()._compile(statements, depth)
        self._started = True
        load = self._emit("LDG.E R8, [R4.64]")
        run_rest = super()._compile(statements, depth)

        def run(mask, rounds):
            lies = self._lies is True or self._first_thread in (self._lies or ())
            values = [loaded(self._first_thread + lane + 4 * lies) for lane in lanes_of(mask)]
            self.events[-1].append(stored_event(load, 0, VALUES, mask, [0, *values]))
            self._issue(load, mask, mask, 0, [0x1000] * len(values))
            return run_rest(mask, rounds)

        return run

    def _run_all(self, lines):
        indices = list(map(self._emit, lines))
        return lambda mask: [self._plain(index, mask) for index in indices][-1]

    def _tested(self, compile_statement, statement, depth, predicate):
        if not statement.test:
            return compile_statement(statement, depth)
        test = self._run_all([*statement.test.lines(self._loops), predicate])
        run = compile_statement(statement, depth)
        return lambda mask, rounds: run(test(mask), rounds)

    def _load(self, statement, depth):
        return self._tested(super()._load, statement, depth, "ISETP.NE.AND P1, PT, R9, RZ, PT")

    def _exit(self, statement, depth):
        return self._tested(super()._exit, statement, depth, "ISETP.NE.AND P2, PT, R9, RZ, PT")

    def _if(self, statement, depth):
        return self._tested(super()._if, statement, depth, "ISETP.EQ.AND P0, PT, R9, RZ, PT")

    def _loop(self, statement, depth):
        counter = f"R{20 + self._loops}"
        start = self._run_all([f"MOV {counter}, RZ"])
        tail = [f"IADD3 {counter}, {counter}, 0x1, RZ", *statement.trips.lines(self._loops)]
        body = [*statement.body, LinesOf([*tail, f"ISETP.GT.AND P0, PT, R9, {counter}, PT"])]
        self._loops += 1
        run = super()._loop(type(statement)(statement.trips, body), depth)
        self._loops -= 1
        return lambda mask, rounds: run(start(mask), rounds)

    def _linesof(self, statement, _):
        run = self._run_all(statement.lines)
        return lambda mask, _: run(mask)


@dataclass
class LinesOf:
    lines: list


def rebuild_warp(lines, accesses=(), stack=0):
    """The gaps and steps of one warp with SR_LANEID in R0. Each access is a base and a kind."""
    code = code_of(["S2R R0, SR_LANEID", *lines, "EXIT"])
    hooked = [index for index, line in enumerate(code.lines) if line.kind.hooked]
    events = [stored_event(0, 0, CONSTANTS, 1, [0, 0x28, stack])]
    events += [
        stored_event(i, *access, ALL_LANES, [0] * 5) for i, access in zip(hooked, accesses, strict=False)
    ]
    return rebuild_events(code, [*events, stored_event(hooked[-1], 0, EXIT, ALL_LANES, [])])


def rebuild_events(code, events):
    """The gaps and steps of one warp."""
    content = b"".join(events)
    with tempfile.TemporaryDirectory() as name:
        recorded, path = Path(name, "events"), Path(name, "kernel")
        recorded.write_bytes(struct.pack("<HHII", 2, 0, 0, len(content)) + content)
        source = Source(Kernel("toy", (1, 1, 1), (32, 1, 1)), code, {"toy": BASE_PC}, recorded)
        gaps = Rebuilder(rebuilder_library(print)).rebuild(source, path, None, False).gaps
        return gaps, list(steps_of(KernelFile(path)))

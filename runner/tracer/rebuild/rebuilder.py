"""Writes one launch's kernel file from its events and its machine code, through native/rebuild.cpp."""

import ctypes
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner.errors import InputError
from runner.tracer.ncu.counts import Counts
from runner.tracer.rebuild.edges import edge_table
from runner.tracer.rebuild.gaps import Troubles, find_gaps
from runner.tracer.sass.code import Code, Flag
from runner.tracer.sass.disassembly import INSTRUCTION_BYTES
from runner.tracer.values.script import Script
from runner.traces import Instruction, Kernel, KernelWriter, Record, Space, Totals

_SIGHTING = np.dtype([("events", "<u8"), ("kind", "<u4"), ("is_undecoded", "<u4"), ("arguments", "<u4", 2)])
_FUNCTION_ALIGNMENT = 128
_CLOSE_ENOUGH = 0.005


class _Kind(IntEnum):
    """As in recording/native/events.h."""

    REMOTE_SHARED = 3
    BARRIER = 6
    MEMORY_BARRIER = 7
    BULK_COPY = 8
    TENSOR_COPY = 9
    WARPGROUP = 10


class _Progress(ctypes.Structure):
    """As in native/rebuild.cpp."""

    _certainties = ("exact", "rough", "inferred", "guessed")
    _tally = (*_certainties, *Troubles._fields[1:], "refuted_warps")
    _fields_ = [(name, ctypes.c_uint64) for name in ("blocks", "bytes", *_tally, "wants_counts")]


class _Steering(NamedTuple):
    """As in native/quotas.h."""

    credit: NDArray[np.int64]
    paces_loops: bool


class _CountsWanted(Exception):
    pass


class _SpillsUnhooked(Exception):
    """The hooks pass over some kernels' register spills. That shows only when no path explains an event."""


@dataclass(frozen=True)
class Source:
    """All that was recorded of one launch."""

    kernel: Kernel
    code: Code
    addresses: Mapping[str, int]  # where each of the code's functions lay
    events: Path
    blocks: int = 0  # if only the first were recorded
    variables: Path | None = None  # the bank of __constant__ variables, if that file was written


@dataclass(frozen=True)
class Rebuilt:
    totals: Totals
    wants_counts: bool
    was_counted: bool
    excess: float  # how many more instructions it has than were counted, as a share
    gaps: list[str]  # what the kernel file lacks


class Rebuilder:
    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        for name in ("open", "survey", "start", "next"):
            getattr(self._library, f"rebuild_{name}").restype = ctypes.c_char_p
        self._library.rebuild_has_parameters.restype = ctypes.c_bool
        self._script_of = cache(Script)
        self.cancelled = Event()

    def rebuild(self, source: Source, path: Path, counts: Counts | None, may_defer: bool) -> Rebuilt | None:
        """With `may_defer`, gives up and returns None as soon as a path turns out to need counts."""
        try:
            return self._best(source, path, counts, may_defer, hooks_spills=True)
        except _SpillsUnhooked:
            return self._best(source, path, counts, may_defer, hooks_spills=False)

    def _best(
        self, source: Source, path: Path, counts: Counts | None, may_defer: bool, hooks_spills: bool
    ) -> Rebuilt | None:
        best, other = None, path.with_name(f"{path.name}.attempt")
        for steering in _steerings(source.code):
            attempt = self._attempt(source, other, counts, steering, may_defer, hooks_spills)
            if attempt and (best is None or abs(attempt.excess) < abs(best.excess)):
                best = attempt
                other.replace(path)
            other.unlink(missing_ok=True)
            if attempt is None or abs(attempt.excess) < _CLOSE_ENOUGH:
                break
        return best

    def _attempt(
        self,
        source: Source,
        path: Path,
        counts: Counts | None,
        steering: _Steering,
        may_defer: bool,
        hooks_spills: bool,
    ) -> Rebuilt | None:
        code = source.code
        with self._opened(source) as handle:
            sightings, foreign = np.zeros(len(code.lines), _SIGHTING), ctypes.c_uint64()
            self._call("survey", source, handle, sightings.ctypes, ctypes.byref(foreign))
            instructions, nodes = _with_sightings(code, sightings)
            unseen = tuple(index for index in code.local_accesses if not sightings["events"][index])
            spills = () if hooks_spills else unseen
            nodes["flags"][list(spills)] ^= np.uint32(Flag.HOOKED | Flag.SPILLS)
            script = self._script_of(code, spills) if self._library.rebuild_has_parameters(handle) else None
            for index, record in script.records.items() if script else ():
                instructions[index] = instructions[index]._replace(record=record)
                nodes["record"][index] = record
                nodes["flags"][index] |= np.uint32(Flag.COMPUTED)
            warps, lanes = _aligned(counts, source) if counts else ([], [])
            edges = edge_table(code, warps, lanes, sightings["events"].tolist())
            counted = np.array(warps, np.uint64).ctypes if warps else None
            graph = (nodes.ctypes, len(nodes), edges.ctypes, len(edges))
            steered = (counted, steering.credit.ctypes, steering.paces_loops)
            self._call("start", source, handle, *graph, *steered, script.native.ctypes if script else None)
            try:
                with KernelWriter(path, source.kernel, instructions) as writer:
                    progress = self._write_blocks(source, handle, writer, may_defer, spills != unseen)
            except _CountsWanted:
                return None
            executions = np.zeros(len(nodes), np.uint64)
            self._library.rebuild_executions(handle, executions.ctypes)
        troubles = Troubles(foreign.value, *(getattr(progress, name) for name in Troubles._fields[1:]))
        gaps = list(find_gaps(code, nodes, sightings, executions, troubles))
        return Rebuilt(
            writer.totals, bool(progress.wants_counts), bool(warps), _excess(code, executions, warps), gaps
        )

    def _write_blocks(
        self, source: Source, handle: ctypes.c_void_p, writer: KernelWriter, may_defer: bool, may_spill: bool
    ) -> _Progress:
        progress = _Progress()
        while True:
            self._call("next", source, handle, ctypes.byref(progress))
            if progress.jumps and may_spill:
                raise _SpillsUnhooked
            if self.cancelled.is_set() or (may_defer and progress.wants_counts):
                raise _CountsWanted
            if not progress.bytes:
                break
            writer.add_blocks(ctypes.string_at(progress.blocks, progress.bytes))
        writer.totals.inferred_instructions = progress.rough + progress.inferred
        writer.totals.guessed_instructions = progress.guessed
        return progress

    @contextmanager
    def _opened(self, source: Source) -> Iterator[ctypes.c_void_p]:
        kernel, code, handle = source.kernel, source.code, ctypes.c_void_p()
        blocks = source.blocks or kernel.block_count
        geometry = np.array([*kernel.grid, *kernel.cluster, *kernel.block, blocks], np.uint32)
        ranges = np.array(
            [
                (source.addresses[function.name] // INSTRUCTION_BYTES % 2**32, len(function.lines), start)
                for function, start in zip(code.functions, code.starts, strict=True)
            ],
            np.uint32,
        )
        variables = source.variables.read_bytes() if source.variables and source.variables.exists() else b""
        self._call(
            "open",
            source,
            ctypes.byref(handle),
            bytes(source.events),
            geometry.ctypes,
            ranges.ctypes,
            len(ranges),
            variables,
            len(variables),
        )
        try:
            yield handle
        finally:
            self._library.rebuild_close(handle)

    def _call(self, name: str, source: Source, *arguments: object) -> None:
        if problem := getattr(self._library, f"rebuild_{name}")(*arguments):
            raise InputError(f"{source.events} cannot be used: {problem.decode()}")


def _steerings(code: Code) -> Iterator[_Steering]:
    """The ways to steer that are worth a try, while the total is not yet close to the counted one.

    Warps whose events demand more than their share leave debts that the last warps cannot pay off. An attempt
    that inherits those debts holds back from the first warp on.
    """
    for paces_loops in (False, True):
        steering = _Steering(np.zeros(sum(map(len, code.successors)), np.int64), paces_loops)
        yield from (steering, steering)


def _with_sightings(code: Code, sightings: NDArray[np.void]) -> tuple[list[Instruction], NDArray[np.void]]:
    """The events show which instructions have hooks, and so which have records."""
    instructions, nodes = list(code.instructions), code.nodes.copy()
    seen = np.flatnonzero(sightings["events"])
    for index, kind, arguments in zip(
        seen.tolist(), sightings["kind"][seen].tolist(), sightings["arguments"][seen].tolist(), strict=True
    ):
        instruction = instructions[index]
        extra = tuple(arguments) if kind == _Kind.WARPGROUP else ()
        record = _record_of(instruction, kind)
        instructions[index] = instruction._replace(record=record, immediates=instruction.immediates + extra)
    # An unseen instruction never ran if another with the same suffixes was seen.
    hooked = {code.lines[index].opcode for index in seen if code.lines[index].kind.may_hook}
    like_seen = [index for index, line in enumerate(code.lines) if line.opcode in hooked] if hooked else []
    nodes["flags"][[*seen, *like_seen]] |= np.uint32(Flag.HOOKED)
    nodes["record"][seen] = [instructions[index].record for index in seen]
    return instructions, nodes


def _record_of(instruction: Instruction, kind: int) -> Record:
    if kind <= _Kind.REMOTE_SHARED and instruction.space != Space.NONE:
        return Record.ACCESS
    if kind == _Kind.MEMORY_BARRIER and instruction.opcode.startswith(("SYNCS", "ARRIVES", "UTCBAR")):
        return Record.MEMORY_BARRIER
    if kind in (_Kind.BULK_COPY, _Kind.TENSOR_COPY):
        return Record.BULK_COPY
    return Record.BARRIER if kind == _Kind.BARRIER else Record.NONE


def _aligned(counts: Counts, source: Source) -> tuple[list[int], list[int]]:
    """The counts in the order of the code; empty if they are another launch's.

    The second run put the code elsewhere, and lists only what ran. Every warp runs the first instruction.
    """
    kernel, functions = source.kernel, source.code.functions
    places = {address: place for place, address in enumerate(counts.addresses.tolist())}
    offsets = [
        source.addresses[function.name] - source.addresses[functions[0].name] + INSTRUCTION_BYTES * index
        for function in functions
        for index in range(len(function.lines))
    ]
    once_a_warp = counts.addresses[counts.warps == math.prod(kernel.grid) * kernel.warps_per_block].tolist()
    starts = [start for start in once_a_warp if start % _FUNCTION_ALIGNMENT == 0]
    starts = [start for start in starts if start - INSTRUCTION_BYTES not in places]
    if not starts:
        return [], []
    start = max(starts, key=lambda start: sum(start + offset in places for offset in offsets))
    order = [places.get(start + offset, -1) for offset in offsets]
    warps, lanes = (np.append(column, np.uint64(0))[order] for column in (counts.warps, counts.lanes))
    return warps.tolist(), lanes.tolist()


def _excess(code: Code, executions: NDArray[np.uint64], counted: list[int]) -> float:
    """Left out are polls, which timing decides, and jump tables, which ncu counts once for all targets."""
    if not counted:
        return 0
    steady = code.nodes["flags"] & (Flag.POLLS | Flag.RETRIES) == 0
    steady &= np.array([line.name != "BRX" for line in code.lines])
    return int(executions[steady].sum()) / max(1, int(np.array(counted)[steady].sum())) - 1

"""Which loads an instruction waits for. The engine knows only that it waits."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from enum import Enum, auto
from itertools import pairwise

from runner.traces import Instruction, KernelFile, Space
from runner.traces.blocks import BLOCK_HEADER, RUN, WARP_ENTRY
from runner.traces.opcodes import Action, Unit, kind_of

_OFF_CHIP = {Space.GLOBAL, Space.LOCAL, Space.GENERIC, Space.TEXTURE}
_ON_CHIP = {Space.SHARED, Space.REMOTE_SHARED, Space.CONSTANT, Space.GENERIC}
_AMONG_LANES = {Action.SHUFFLE, Action.ACROSS_LANES}
_BARRIERS = range(6)


class Wait(Enum):
    OFF_CHIP = auto()  # for a load's result
    ON_CHIP = auto()
    OPERANDS_READ = auto()  # for any access to leave the queue, so that its registers can be used again


class AwaitedLoads:
    """Follows the compiler's barriers, or else registers, back along the paths that warps took."""

    def __init__(self, kernel: KernelFile, may_use_control_bits: bool) -> None:
        self._code = code = kernel.instructions
        self._before: defaultdict[int, set[int]] = defaultdict(set)
        self._found: dict[tuple[int, Wait], list[int]] = {}
        self._by_barriers = (
            may_use_control_bits and not kernel.header.memory_only and all(one.control for one in code)
        )

    def learn_paths(self, kernel: KernelFile) -> None:
        for before, after in _steps(kernel):
            self._before[after].add(before)
        self._found.clear()

    def of(self, index: int, wait: Wait) -> list[int]:
        """On each path to that instruction, the last access of that kind that it needs."""
        if (index, wait) not in self._found:
            self._found[index, wait] = self._search(index, wait)
        return self._found[index, wait]

    def _search(self, index: int, wait: Wait) -> list[int]:
        found = set()
        for need in self._needs(self._code[index]):
            pending, seen = list(self._before[index]), set(self._before[index])
            while pending:
                earlier = self._code[place := pending.pop()]
                gives = need in self._gives(earlier, wait)
                if gives and _causes(earlier, wait):
                    found.add(place)
                elif need not in self._needs(earlier):  # or it was waited for there
                    pending += self._before[place] - seen
                    seen |= self._before[place]
        return sorted(found)

    def _needs(self, instruction: Instruction) -> Collection[Hashable]:
        if self._by_barriers and instruction.control:
            return [barrier for barrier in _BARRIERS if instruction.control.wait_mask >> barrier & 1]
        return instruction.sources + instruction.destinations

    def _gives(self, instruction: Instruction, wait: Wait) -> Collection[Hashable]:
        if self._by_barriers and (control := instruction.control):
            return [control.read_barrier if wait == Wait.OPERANDS_READ else control.write_barrier]
        return instruction.destinations


def _causes(instruction: Instruction, wait: Wait) -> bool:
    if wait == Wait.OPERANDS_READ:
        return kind_of(instruction.opcode).unit == Unit.LOAD_STORE
    if wait == Wait.ON_CHIP:
        action = kind_of(instruction.opcode).action
        return action in _AMONG_LANES or (instruction.space in _ON_CHIP and action != Action.CONSTANT_LOAD)
    return instruction.space in _OFF_CHIP


def _steps(kernel: KernelFile) -> Iterator[tuple[int, int]]:
    """A trace has no branch targets, so these come from the warps of its first chunk of blocks."""
    paths, (_, data), offset = set(), next(kernel.chunks(), (0, b"")), 0
    while offset < len(data):
        size, *_, warps = BLOCK_HEADER.unpack_from(data, offset)
        start = offset + BLOCK_HEADER.size + warps * WARP_ENTRY.size
        for runs, _ in WARP_ENTRY.iter_unpack(data[offset + BLOCK_HEADER.size : start]):
            paths.add(data[start : (start := start + runs * RUN.size)])
        offset += size
    for first, count in {run[:2] for path in paths for run in RUN.iter_unpack(path)}:
        yield from pairwise(range(first, first + count))
    for path in paths:
        for (first, count, _), (following, _, _) in pairwise(RUN.iter_unpack(path)):
            yield first + count - 1, following

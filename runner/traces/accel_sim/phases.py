"""Which phase of a shared-memory barrier each wait is for.

A trace gives only the parity, and a warp may leave out phases that others consume. So a cluster's barriers
are played through without timing. In a program without races, every order gives the same answer.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runner.traces.blocks import lanes_of
from runner.traces.model import WARP_SIZE

_WARPS_IN_GROUP = 4
_NAMED_BARRIERS = 16


class Step(NamedTuple):
    action: str
    place: int = 0  # a shared-memory barrier's offset, or a named barrier's id
    arrivals: int = 0  # or a named barrier's threads
    bytes: int = 0  # to expect; below 0 when they land
    targets: int = 0
    parity: int = 0


class Wait(NamedTuple):
    rank: int
    warp: int
    poll: int  # which of that warp's
    address: int
    phases: int = 0


@dataclass
class _MemoryBarrier:
    """As the engine's."""

    expected: int = 1
    missing: int = 1
    parity: int = 0  # of the first phase
    bytes: int = 0
    phases: int = 0

    def arrive(self, step: Step) -> None:
        self.bytes += step.bytes
        self.missing -= step.arrivals
        self.expected -= step.arrivals * (step.action == "drop")
        if self.missing <= 0 and self.bytes <= 0:
            completed = 1 + (-self.missing // self.expected if self.expected > 0 else 0)
            self.phases += completed
            self.missing += completed * self.expected

    def has_left(self, parity: int) -> bool:
        return (self.phases + self.parity) % 2 != parity


@dataclass
class _NamedBarrier:
    arrived: int = 0
    threads: int = 0
    generation: int = 0


class _Halt(NamedTuple):
    over: Callable[[], bool]
    reluctance: int  # to end it by force: 0 for a poll that is tried again later, 1 for another, 2 otherwise


class Cluster:
    """`blocks` has the steps of each warp of each block, by rank."""

    def __init__(self, blocks: Sequence[Sequence[Sequence[Step]]]) -> None:
        self.waits: list[Wait] = []
        self.unexplained = 0  # waits that nothing in the trace ends
        self._memory: defaultdict[tuple[int, int], _MemoryBarrier] = defaultdict(_MemoryBarrier)
        self._named: list[defaultdict[int, _NamedBarrier]] = [defaultdict(_NamedBarrier) for _ in blocks]
        self._running = [len(warps) for warps in blocks]
        warps = [(rank, warp) for rank, count in enumerate(self._running) for warp in range(count)]
        self._generations = dict.fromkeys(warps, 0)
        halted = {self._run(rank, warp, blocks[rank][warp]): _Halt(lambda: True, 2) for rank, warp in warps}
        while halted:
            ready = [warp for warp, halt in halted.items() if halt.over()]
            for warp in ready or [min(halted, key=lambda warp: halted[warp].reluctance)]:
                if halt := next(warp, None):
                    halted[warp] = halt
                else:
                    del halted[warp]

    def _run(self, rank: int, warp: int, steps: Sequence[Step]) -> Iterator[_Halt]:
        polls = enumerate(_retries(steps))
        for step in steps:
            match step.action:
                case "initialise":
                    self._memory[rank, step.place] = _MemoryBarrier(step.arrivals, step.arrivals, step.parity)
                case "arrive" | "drop":
                    for target in lanes_of(step.targets) or [rank]:
                        self._memory[target, step.place].arrive(step)
                case "poll":
                    number, retry = next(polls)
                    if retry != 1:  # or else it failed, and the next one does the waiting
                        yield from self._poll(Wait(rank, warp, number, step.place), step.parity, retry > 0)
                case "cluster_arrive":
                    self._generations[rank, warp] += 1
                case "cluster_wait":
                    yield _Halt(lambda: min(self._generations.values()) >= self._generations[rank, warp], 2)
                case "warpgroup":
                    group = _NAMED_BARRIERS + warp // _WARPS_IN_GROUP
                    yield from self._meet(rank, Step("meet", group, _WARPS_IN_GROUP * WARP_SIZE))
                case _:
                    yield from self._meet(rank, step)
        self._running[rank] -= 1
        del self._generations[rank, warp]
        for barrier in self._named[rank].values():
            self._update(rank, barrier)

    def _poll(self, wait: Wait, parity: int, is_retried: bool) -> Iterator[_Halt]:
        key = wait.rank, wait.address
        if not self._memory[key].has_left(parity):
            yield _Halt(lambda: self._memory[key].has_left(parity), 0 if is_retried else 1)
        if self._memory[key].has_left(parity):
            self.waits.append(wait._replace(phases=self._memory[key].phases))
        else:
            self.unexplained += not is_retried

    def _meet(self, rank: int, step: Step) -> Iterator[_Halt]:
        barrier = self._named[rank][step.place]
        generation = barrier.generation
        barrier.arrived, barrier.threads = barrier.arrived + 1, step.arrivals
        self._update(rank, barrier)
        if step.action == "meet":
            yield _Halt(lambda: barrier.generation > generation, 2)

    def _update(self, rank: int, barrier: _NamedBarrier) -> None:
        threads = barrier.threads or self._running[rank] * WARP_SIZE
        if barrier.arrived and barrier.arrived * WARP_SIZE >= threads:
            barrier.arrived, barrier.generation = 0, barrier.generation + 1


def _retries(steps: Sequence[Step]) -> list[int]:
    """For each poll, how many waits later the warp polls that barrier for the same parity; or else 0.

    Without another wait between them, the two cannot be for different phases.
    """
    waits = [step for step in steps if step.action in ("poll", "meet", "cluster_wait")]
    distances: dict[int, int] = {}
    latest: dict[int, int] = {}
    for number, step in enumerate(waits):
        if step.action == "poll":
            if (before := latest.get(step.place)) is not None and waits[before] == step:
                distances[before] = number - before
            distances[number], latest[step.place] = 0, number
    return list(distances.values())

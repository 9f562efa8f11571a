"""What a rebuilt kernel lacks, each in words that follow "the kernel"."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner.tracer.sass.code import Code, Flag
from runner.traces import Record, Space
from runner.traces.opcodes import KINDS, Flow

_UNSEEN_ACCESSES = {
    "tensor-map stores": {"UTMASTG", "UTMAREDG"},
    "tensor-map loads": {"UTMALDG"},
    "texture and surface accesses": {name for name, kind in KINDS.items() if kind.space == Space.TEXTURE},
}


class Troubles(NamedTuple):
    """How often each arose. All but the first are in the order of Tally, in native/walker.h."""

    foreign_events: int
    jumps: int
    mixed_depths: int
    unplaced_constants: int
    unplaced_stores: int


def find_gaps(
    code: Code,
    nodes: NDArray[np.void],
    sightings: NDArray[np.void],
    executions: NDArray[np.uint64],
    troubles: Troubles,
) -> Iterator[str]:
    """`nodes` are the code's, with what the events showed of them."""
    flags = nodes["flags"]
    names = _unseen(code, sightings, np.where(flags & Flag.COMPUTED, 0, executions))
    names |= {"UTMASTG"} if troubles.unplaced_stores else set()
    for accesses, kinds in _UNSEEN_ACCESSES.items():
        if names & kinds:
            yield f"has {accesses} whose addresses could not be found, so those accesses are left out"
    if troubles.unplaced_constants:
        yield (
            "has indexed constant loads or matches of lanes whose operands could not be computed, "
            "so they cost too little"
        )
    if troubles.foreign_events or executions[(nodes["flow"] == Flow.CALL) & (flags & Flag.HOOKED == 0)].any():
        yield "calls code outside its module, such as printf, which is left out"
    if executions[(flags & Flag.WAITS != 0) & (nodes["record"] == Record.ACCESS)].any():
        yield "polls memory until other warps are ready; one poll is kept, so the wait is left out"
    if troubles.jumps:
        yield "raised events that no path through its code explains, so instructions are missing"
    if troubles.mixed_depths:
        yield (
            "has lanes that met at different depths of a recursion. They may group otherwise when it is "
            "not traced, so the trace may have up to twice the real instructions"
        )
    if _lanes_run_ahead(code, executions):
        yield (
            "lets lanes that have left a loop go on without the others. Timing decides how often, and "
            "tracing changes that, so the instructions after the loop may be far too few"
        )


def _unseen(code: Code, sightings: NDArray[np.void], executions: NDArray[np.uint64]) -> set[str]:
    unseen = (executions > 0) & ((sightings["events"] == 0) | (sightings["is_undecoded"] > 0))
    seen = {code.lines[index].opcode for index in np.flatnonzero((sightings["events"] > 0) & ~unseen)}
    return {
        code.lines[index].name for index in np.flatnonzero(unseen) if code.lines[index].opcode not in seen
    }


def _lanes_run_ahead(code: Code, executions: NDArray[np.uint64]) -> bool:
    """Whether more groups of lanes left a region with a YIELD than entered it: its BSYNC let them pass."""
    targets = {target for successors in code.successors for target in successors}
    openings: dict[int, int] = {}  # by barrier register
    last_yield = -1
    for index in np.flatnonzero(executions[:-1]).tolist():
        flow, barrier = code.nodes["flow"][index], code.nodes["barrier"][index]
        if code.lines[index].name == "YIELD" and not code.nodes["flags"][index] & Flag.WAITS:
            last_yield = index
        elif flow == Flow.OPEN_REGION:
            openings[barrier] = index
        elif flow == Flow.CLOSE_REGION and index + 1 not in targets:
            opening = openings.get(barrier, index)
            if opening < last_yield and executions[index + 1] > executions[opening]:
                return True
    return False

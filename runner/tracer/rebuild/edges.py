"""How often each edge of the control-flow graph was taken, from how often each instruction ran."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from runner.tracer.sass.code import EDGE, Code, Flag
from runner.tracer.sass.graphs import Sums
from runner.traces.opcodes import Flow

# An instruction, and its place among that instruction's successors; -1 is the step to the next instruction.
Step = tuple[int, int]


def edge_table(
    code: Code, warps: Sequence[int] = (), lanes: Sequence[int] = (), events: Sequence[int] = ()
) -> NDArray[np.void]:
    """Each edge's target and, given executions by warps and by lanes and the events seen, its counts."""
    steps = [(index, place) for index, targets in enumerate(code.successors) for place in range(len(targets))]
    table = np.zeros(len(steps), EDGE)
    table["target"] = [code.successors[index][place] for index, place in steps]
    if warps:
        by_lanes = _by_lanes(code, lanes)
        by_warps = _by_warps(code, warps, lanes, by_lanes, events)
        table["warps"] = [by_warps[step] for step in steps]
        table["lanes"] = [by_lanes[step] for step in steps]
    return table


def _by_lanes(code: Code, lanes: Sequence[int]) -> dict[Step, int]:
    """Lanes neither split nor merge, so all that enter an instruction leave it."""
    sums: Sums[Step] = Sums()
    leaving = [_steps(code, index) for index, targets in enumerate(code.successors) if targets]
    for steps in leaving:
        sums.require(steps, lanes[steps[0][0]])
    for target, steps in _entering(code).items():
        if (target - 1, -1) in steps and code.nodes["flow"][target - 1] != Flow.CALL:
            sums.assume((target - 1, -1), lanes[target - 1])
        sums.require(steps, lanes[target])
    for steps in leaving:
        for step in steps:
            sums.assume(step, lanes[step[0]] // len(steps))
    return sums.values


def _by_warps(
    code: Code, warps: Sequence[int], lanes: Sequence[int], by_lanes: dict[Step, int], events: Sequence[int]
) -> dict[Step, int]:
    """A warp may leave a branch by several edges at once, so only the sums at the targets hold."""
    sums: Sums[Step] = Sums()
    entering, flows = _entering(code), code.nodes["flow"].tolist()
    merges = []
    for index, flow in enumerate(flows):
        steps = _steps(code, index)
        taken = [step for step in steps if by_lanes[step]]
        for step in steps:
            if len(taken) == 1 or step not in taken:
                sums.assume(step, warps[index] if step in taken else 0)
        if steps and flow != Flow.BRANCH:
            sums.assume(steps[0], events[index])
        if warps[index] and flow in (Flow.CALL, Flow.CLOSE_REGION, Flow.JOIN):
            merges.append(index)
        else:
            sums.assume((index, -1), warps[index])
    for target, steps in entering.items():
        sums.require(steps, warps[target])
    for index in merges:
        sums.assume((index, -1), warps[_opening(code, index)])  # A region ends about as often as it begins.

    def bounds(step: Step) -> tuple[int, float]:
        """The uses that the edge's siblings leave to it, and how many more its lanes suggest."""
        visits, share = warps[step[0]], by_lanes[step] / lanes[step[0]]
        least = max(
            0,
            visits - sum(sums.values.get(other, visits) for other in _steps(code, step[0]) if other != step),
        )
        likely = visits * (1 - (1 - min(share, 1)) ** (lanes[step[0]] / visits))
        return least, max(likely - least, 1e-3)

    for target, steps in entering.items():
        while unknown := [step for step in steps if step not in sums.values]:
            least, more = zip(*map(bounds, unknown), strict=True)
            spare = warps[target] - sum(sums.values.get(step, 0) for step in steps) - sum(least)
            sums.assume(unknown[0], min(warps[unknown[0][0]], least[0] + round(spare * more[0] / sum(more))))
    return {step: min(sums.values.get(step, warps[step[0]]), warps[step[0]]) for step in by_lanes}


def _steps(code: Code, index: int) -> list[Step]:
    return [(index, place) for place in range(len(code.successors[index]))]


def _entering(code: Code) -> dict[int, list[Step]]:
    """The ways into each instruction within its function."""
    entering = defaultdict(list)
    for index, (flow, flags) in enumerate(code.nodes[["flow", "flags"]].tolist()):
        steps = _steps(code, index)
        if flow == Flow.BRANCH:
            for step, target in zip(steps, code.successors[index], strict=True):
                entering[target].append(step)
        elif steps and flags & Flag.GUARDED:
            entering[index + 1].append(steps[-1])
        if flow not in (Flow.BRANCH, Flow.RETURN, Flow.EXIT):
            entering[index + 1].append((index, -1))
    return {at: steps for at, steps in entering.items() if at < len(code.lines) and at not in code.entries}


def _opening(code: Code, index: int) -> int:
    """The BSSY that a BSYNC belongs to; for anything else, the instruction itself."""
    if code.nodes["flow"][index] != Flow.CLOSE_REGION:
        return index
    before = code.nodes[:index]
    openings = np.flatnonzero(
        (before["flow"] == Flow.OPEN_REGION) & (before["barrier"] == code.nodes["barrier"][index])
    )
    return int(openings[-1]) if len(openings) else index

"""How often each edge of the control-flow graph was taken, from how often each instruction ran."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from runner.tracer.code import EDGE, Code, Flag, Flow
from runner.tracer.graphs import Sums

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
        by_warps, by_lanes = _solve(code, warps, events), _solve(code, lanes, None)
        table["warps"] = [by_warps[step] for step in steps]
        table["lanes"] = [by_lanes[step] for step in steps]
    return table


def _solve(code: Code, counts: Sequence[int], events: Sequence[int] | None) -> dict[Step, int]:
    """With `events`, the counts are of warps, which split at branches and merge again. Lanes do neither."""
    flows, flags = code.nodes["flow"].tolist(), code.nodes["flags"].tolist()
    sums: Sums[Step] = Sums()
    entering: dict[int, list[Step]] = defaultdict(list)
    choices, merges = [], []
    for index, (flow, targets) in enumerate(zip(flows, code.successors, strict=True)):
        steps = [(index, place) for place in range(len(targets))]
        if flow == Flow.BRANCH:
            for step, target in zip(steps, targets, strict=True):
                entering[target].append(step)
        elif flow in (Flow.CALL, Flow.RETURN, Flow.EXIT):
            if flags[index] & Flag.GUARDED:
                entering[index + 1].append(steps[-1])
            if events is not None and steps:
                sums.assume(steps[0], events[index])
        if flow not in (Flow.BRANCH, Flow.RETURN, Flow.EXIT):
            entering[index + 1].append((index, -1))
            if counts[index] and (flow == Flow.CALL or (flow >= Flow.CLOSE_REGION and events is not None)):
                merges.append(index)
            else:
                sums.assume((index, -1), counts[index])
        if events is None or len(steps) == 1 or not counts[index]:
            sums.require(steps, counts[index])
        if steps:
            choices.append(steps)
    for target, steps in entering.items():
        if target < len(counts) and target not in code.starts:
            sums.require(steps, counts[target])
    # What the sums leave open: assume that regions end as often as they begin, and that warps stay whole.
    for index in merges:
        sums.assume((index, -1), counts[_opening(code, index)])
    for steps in sorted(choices, key=lambda steps: sum(step not in sums.values for step in steps)):
        for step in steps:
            sums.assume(step, counts[step[0]] - sum(sums.values.get(other, 0) for other in steps))
    return {step: min(value, counts[step[0]]) for step, value in sums.values.items()}


def _opening(code: Code, index: int) -> int:
    """The BSSY that a BSYNC belongs to; for anything else, the instruction itself."""
    if code.nodes["flow"][index] != Flow.CLOSE_REGION:
        return index
    before = code.nodes[:index]
    openings = np.flatnonzero(
        (before["flow"] == Flow.OPEN_REGION) & (before["barrier"] == code.nodes["barrier"][index])
    )
    return int(openings[-1]) if len(openings) else index

"""How long an instruction holds its unit, and when its result is ready."""

import math
import re
from typing import NamedTuple

from runner.simulator.arch import Arch, Pipeline
from runner.traces.model import Space
from runner.traces.opcodes import KINDS, Action, Unit, kind_of


class Cost(NamedTuple):
    unit: Unit
    action: Action
    latency: int = 1
    interval: int = 1


_ACTIONS_BY_SUFFIX = {
    ("WARPGROUP", "DEPBAR"): Action.WAIT_GROUPS,
    ("WARPGROUP", "ARRIVE"): Action.WARPGROUP_ARRIVE,
    ("BAR", "ARV"): Action.BARRIER_ARRIVE,
    ("MEMBAR", "CTA"): Action.SHUFFLE,  # it only waits for the pipeline ahead of it
    ("ATOMS", "POPC"): Action.STORE,  # lanes on one address are counted, and added at once
}
# The time of one multiply-add relative to 16-bit floats, by the opcode's first letter.
_MATRIX_WEIGHTS = {"B": 1 / 16, "D": 16, "H": 1, "I": 0.5, "Q": 0.5}
_MATRIX_SHAPE = re.compile(r"(\d{1,3})x(\d{1,3})x(\d{1,3})|(16|8)(8)(\d{1,3})")
_WARPS_IN_GROUP = 4


def is_known(opcode: str) -> bool:
    return opcode.partition(".")[0] in KINDS


def cost_of(opcode: str, arch: Arch) -> Cost:
    name, *suffixes = opcode.split(".")
    unit, action, space, *_ = kind_of(name)
    if unit == Unit.TENSOR:
        return _matrix_cost(name, suffixes, action, arch)
    for suffix in suffixes:
        action = _ACTIONS_BY_SUFFIX.get((name, suffix), action)
    if unit == Unit.NONE:
        return Cost(unit, action, interval=0)

    pipeline: Pipeline = getattr(arch.pipelines, unit.name.lower())
    if unit == Unit.LOAD_STORE:
        on_chip = action == Action.SHUFFLE or space == Space.SHARED
        return Cost(unit, action, arch.shared.latency if on_chip else arch.l1.latency, pipeline.interval)
    passes = 2 if name == "IMAD" and ("WIDE" in suffixes or "HI" in suffixes) else 1
    return Cost(unit, action, pipeline.latency, pipeline.interval * passes)


def matrix_fmas(opcode: str) -> float:
    """The multiply-adds that one warp does for a matrix instruction."""
    name, *suffixes = opcode.split(".")
    shape = next(filter(None, map(_MATRIX_SHAPE.fullmatch, suffixes)), None)
    work = math.prod(int(extent) for extent in shape.groups() if extent) if shape else 16 * 8 * 16
    return work / _WARPS_IN_GROUP if kind_of(name).action == Action.WARPGROUP_MATRIX else work


def _matrix_cost(name: str, suffixes: list[str], action: Action, arch: Arch) -> Cost:
    work = matrix_fmas(".".join([name, *suffixes]))
    weight = _MATRIX_WEIGHTS[name[0]] * (2 if "TF32" in suffixes else 1) / (2 if "SP" in suffixes else 1)
    tensor = arch.pipelines.tensor
    if action == Action.WARPGROUP_MATRIX:
        cycles = work * weight / tensor.warpgroup_fma_per_cycle
        return Cost(Unit.TENSOR, action, tensor.warpgroup_latency, _whole_cycles(cycles))
    rate = tensor.warpgroup_fma_per_cycle if name == "DMMA" else tensor.fma_per_cycle
    interval = _whole_cycles(work * weight / rate)
    return Cost(Unit.TENSOR, action, interval + tensor.latency, interval)


def _whole_cycles(cycles: float) -> int:
    return min(max(1, round(cycles)), 1_000_000)

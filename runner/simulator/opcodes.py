"""How long an instruction holds its unit, and when its result is ready."""

import math
import re
from typing import NamedTuple

from runner.simulator.arch import Arch, Pipeline, TensorRates
from runner.traces.model import WARP_SIZE, Space
from runner.traces.opcodes import (
    KINDS,
    MATRIX_BITS,
    Action,
    Flow,
    Unit,
    is_tcgen05_product,
    kind_of,
    matrix_shape,
    matrix_type,
    tcgen05_depth,
    works_on_pairs,
)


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
_ARITHMETIC = re.compile(r"(?:FH|[FDH])(ADD|MUL|FMA)(2)?")
_JUMP_TABLES = ("BRX", "JMX")
_WARPS_IN_GROUP = 4
_SM_ROWS, _MOST_COLUMNS = 128, 256  # of a tcgen05 product; fewer rows take as long


def is_known(opcode: str) -> bool:
    return opcode.partition(".")[0] in KINDS


def cost_of(opcode: str, arch: Arch) -> Cost:
    name, *suffixes = opcode.split(".")
    unit, action, space, *_ = kind_of(name)
    if unit == Unit.TENSOR:
        return _matrix_cost(opcode, action, arch)
    for suffix in suffixes:
        action = _ACTIONS_BY_SUFFIX.get((name, suffix), action)
    if kind_of(name).flow == Flow.RETURN or name in _JUMP_TABLES:
        return indirect_branch(arch)
    if unit == Unit.NONE:
        return Cost(unit, action, interval=0)

    pipeline: Pipeline = getattr(arch.pipelines, unit.name.lower())
    if unit == Unit.LOAD_STORE:
        on_chip = action == Action.SHUFFLE or space == Space.SHARED
        return Cost(unit, action, arch.shared.latency if on_chip else arch.l1.latency, pipeline.interval)
    passes = 2 if is_wide_product(opcode) or (works_on_pairs(opcode) and unit != Unit.UNIFORM) else 1
    late = {"S2UR": arch.sm.to_uniform_latency, "FCHK": arch.sm.range_check_latency}
    late |= dict.fromkeys(("REDUX", "B2R"), arch.sm.reduce_latency)
    return Cost(unit, action, pipeline.latency + late.get(name, 0), pipeline.interval * passes)


def indirect_branch(arch: Arch) -> Cost:
    return Cost(Unit.NONE, Action.BRANCH, max(1, arch.sm.indirect_latency), interval=0)


def is_wide_product(opcode: str) -> bool:
    return opcode.startswith(("IMAD.WIDE", "IMAD.HI"))


def matrix_fmas(opcode: str) -> float:
    """The multiply-adds for which one warp's matrix instruction takes up the tensor cores."""
    shape = matrix_shape(opcode)
    if is_tcgen05_product(opcode):
        _, columns, depth = shape or (0, _MOST_COLUMNS, tcgen05_depth(opcode))
        return _SM_ROWS * _sms(opcode) * columns * depth
    work = math.prod(shape or (16, 8, 16))
    return work / _WARPS_IN_GROUP if kind_of(opcode).action == Action.WARPGROUP_MATRIX else work


def flops_of(opcode: str) -> float:
    """For each thread. A multiply-add is two. As in Nsight Compute, comparisons and functions are none."""
    if opcode.startswith("HADD2.F32"):  # how compilers convert a half to a float
        return 0
    kind = kind_of(opcode)
    if kind.unit == Unit.TENSOR:
        is_integer = matrix_type(opcode) in ("B1", "INT4", "INT8")
        return 0 if is_integer else 2 * matrix_fmas(opcode) / (1 if is_tcgen05_product(opcode) else WARP_SIZE)
    match = _ARITHMETIC.match(opcode)
    return (1 + (match[1] == "FMA")) * (1 + bool(match[2])) if match else 0


def tensor_cores(opcode: str, arch: Arch) -> int:
    """How many sub-cores work on one warp's matrix instruction."""
    return arch.sm.sub_cores * _sms(opcode) if is_tcgen05_product(opcode) else 1


def _sms(opcode: str) -> int:
    return 2 if ".2CTA" in opcode else 1


def _matrix_cost(opcode: str, action: Action, arch: Arch) -> Cost:
    tensor = arch.pipelines.tensor
    work = matrix_fmas(opcode) / _relative_rate(opcode, tensor.rates) / tensor_cores(opcode, arch)
    if action == Action.WARPGROUP_MATRIX:
        cycles = work / tensor.warpgroup_fma_per_cycle
        return Cost(Unit.TENSOR, action, tensor.warpgroup_latency, _whole_cycles(cycles))
    rate = tensor.warpgroup_fma_per_cycle if opcode.startswith("DMMA") else tensor.fma_per_cycle
    interval = _whole_cycles(work / rate)
    return Cost(Unit.TENSOR, action, interval + tensor.latency, interval)


def _relative_rate(opcode: str, rates: TensorRates) -> float:
    by_type = {"TF32": rates.tf32, "FP8": rates.fp8, "FP4": rates.fp4, "FP64": rates.fp64}
    by_type |= {kind: rates.int8 * 8 / MATRIX_BITS[kind] for kind in ("INT8", "INT4", "B1")}
    suffixes = opcode.split(".")
    sums = rates.fp16_sums if "F16" in suffixes and "F32" not in suffixes else 1
    return by_type.get(matrix_type(opcode), 1) * sums * (2 if "SP" in suffixes else 1)


def _whole_cycles(cycles: float) -> int:
    return min(max(1, round(cycles)), 1_000_000)

"""Which unit executes each SASS opcode, from Pascal to Hopper, and for how long."""

import math
import re
from enum import IntEnum
from typing import NamedTuple

from runner.simulator.arch import Arch, Pipeline


class Unit(IntEnum):
    """In the order of native/program.hpp, as is `Action`."""

    NONE = 0
    INTEGER = 1
    INTEGER_MULTIPLY = 2
    FP16 = 3
    FP32 = 4
    FP64 = 5
    SPECIAL = 6
    UNIFORM = 7
    SYSTEM = 8
    LOAD_STORE = 9
    TENSOR = 10


class Action(IntEnum):
    COMPUTE = 0
    BRANCH = 1
    LOAD = 2
    STORE = 3
    ATOMIC = 4
    REDUCTION = 5
    ASYNC_COPY = 6
    SHUFFLE = 7
    BULK_COPY = 8
    FENCE = 9
    BARRIER = 10
    BARRIER_ARRIVE = 11
    MEMORY_BARRIER = 12
    CLUSTER_ARRIVE = 13
    CLUSTER_WAIT = 14
    COMMIT_GROUP = 15
    WAIT_GROUPS = 16
    WARPGROUP_ARRIVE = 17
    WARPGROUP_MATRIX = 18


class Cost(NamedTuple):
    unit: Unit
    action: Action
    latency: int = 1
    interval: int = 1


_ARITHMETIC = {
    Unit.INTEGER: """
        BFE BFI BMSK CS2R CSET CSETP F2FP F2IP FCMP FMNMX FSEL FSET FSETP I2FP I2I I2IP IABS IADD IADD3
        IADD32I ICMP IMNMX ISCADD ISCADD32I ISET ISETP LEA LEPC LOP LOP3 LOP32I MOV MOV32I P2R PLOP3 PRMT PSET
        PSETP R2P SEL SGXT SHF SHL SHR VABSDIFF VABSDIFF4 VADD VIADDMNMX VIMNMX VIMNMX3 VMNMX VOTE VSET VSETP
        VSHL VSHR XMAD""",
    Unit.INTEGER_MULTIPLY: "IDP IDP4A IMAD IMAD32I IMADSP IMUL IMUL32I VIADD VMAD",
    Unit.FP16: "HADD2 HADD2_32I HFMA2 HFMA2_32I HMNMX2 HMUL2 HMUL2_32I HSET2 HSETP2 VHMNMX",
    Unit.FP32: "FADD FADD32I FFMA FFMA32I FMUL FMUL32I FSWZADD RRO",
    Unit.FP64: "DADD DFMA DMNMX DMUL DSET DSETP",
    Unit.SPECIAL: "BREV F2F F2I FCHK FLO FRND I2F MATCH MUFU POPC REDUX",
    Unit.UNIFORM: """
        R2UR UBMSK UBREV UCLEA UF2FP UFLO UIADD3 UIMAD UISETP ULDC ULEA ULEPC ULOP ULOP3 ULOP32I UMOV UP2UR
        UPLOP3 UPOPC UPRMT UPSETP UR2UP USEL USGXT USHF USHL USHR VOTEU""",
    Unit.SYSTEM: "B2R GETLMEMBASE LDC R2B S2R S2UR",
    Unit.NONE: """
        ACQBULK ARRIVES BMOV BPT BREAK BSSY CCTL CCTLL CCTLT CGAERRBAR ELECT ENDCOLLECTIVE ERRBAR FENCE
        NANOSLEEP NOP PBK PCNT PEXIT PMTRIG PREEXIT PRET QSPC RPCMOV SETCTAID SETLMEMBASE SSY SYNCS UBLKCP
        UBLKPF UBLKRED UCGABAR_GET UCGABAR_SET USETMAXREG USETSHMSZ UTMACCTL UTMALDG UTMAPF UTMAREDG UTMASTG
        VOTE_VTG WARPGROUP WARPGROUPSET YIELD""",
}
_MEMORY = {
    Action.LOAD: "LD LDG LDL LDS LDSM SULD TEX TEXS TLD TLD4 TLD4S TLDS TMML TXD TXQ",
    Action.STORE: "ST STAS STG STL STS STSM SUST",
    Action.ATOMIC: "ATOM ATOMG ATOMS SUATOM",
    Action.REDUCTION: "RED REDAS REDG SURED",
    Action.ASYNC_COPY: "LDGSTS",
    Action.SHUFFLE: "MOVM SHFL",
    Action.FENCE: "MEMBAR",
}
_CONTROL = {
    Action.BRANCH: "BRA BRK BRX BRXU BSYNC CAL CALL CONT EXIT JCAL JMP JMX JMXU KILL RET RTT SYNC WARPSYNC",
    Action.BARRIER: "BAR",
    Action.CLUSTER_ARRIVE: "UCGABAR_ARV",
    Action.CLUSTER_WAIT: "UCGABAR_WAIT",
    Action.COMMIT_GROUP: "LDGDEPBAR UTMACMDFLUSH",
    Action.WAIT_GROUPS: "DEPBAR",
}
_KINDS = {
    **{name: (unit, Action.COMPUTE) for unit, names in _ARITHMETIC.items() for name in names.split()},
    **{name: (Unit.LOAD_STORE, action) for action, names in _MEMORY.items() for name in names.split()},
    **{name: (Unit.NONE, action) for action, names in _CONTROL.items() for name in names.split()},
    **dict.fromkeys(("BMMA", "DMMA", "HMMA", "IMMA", "QMMA"), (Unit.TENSOR, Action.COMPUTE)),
    **dict.fromkeys(("BGMMA", "HGMMA", "IGMMA", "QGMMA"), (Unit.TENSOR, Action.WARPGROUP_MATRIX)),
}

# The time of one multiply-add relative to 16-bit floats, by the opcode's first letter.
_MATRIX_WEIGHTS = {"B": 1 / 16, "D": 16, "H": 1, "I": 0.5, "Q": 0.5}
_MATRIX_SHAPE = re.compile(r"(\d{1,3})x(\d{1,3})x(\d{1,3})|(16|8)(8)(\d{1,3})")
_WARPS_IN_GROUP = 4


def is_known(opcode: str) -> bool:
    return opcode.partition(".")[0] in _KINDS


def cost_of(opcode: str, arch: Arch) -> Cost:
    """An unknown opcode costs what integer arithmetic does."""
    name, *suffixes = opcode.split(".")
    unit, action = _KINDS.get(name, (Unit.INTEGER, Action.COMPUTE))
    if unit == Unit.TENSOR:
        return _matrix_cost(name, suffixes, action, arch)
    if name == "WARPGROUP" and "DEPBAR" in suffixes:
        action = Action.WAIT_GROUPS
    elif name == "WARPGROUP" and "ARRIVE" in suffixes:
        action = Action.WARPGROUP_ARRIVE
    elif name == "BAR" and "ARV" in suffixes:
        action = Action.BARRIER_ARRIVE
    elif name == "MEMBAR" and "CTA" in suffixes:
        action = Action.SHUFFLE  # it only waits for the pipeline ahead of it
    elif name == "ATOMS" and "POPC" in suffixes:
        action = Action.STORE  # lanes on one address are counted, and added at once
    if unit == Unit.NONE:
        return Cost(unit, action, interval=0)

    pipeline: Pipeline = getattr(arch.pipelines, unit.name.lower())
    if unit == Unit.LOAD_STORE:
        on_chip = action == Action.SHUFFLE or name in ("ATOMS", "LDS", "LDSM", "STS", "STSM")
        return Cost(unit, action, arch.shared.latency if on_chip else arch.l1.latency, pipeline.interval)
    passes = 2 if name == "IMAD" and ("WIDE" in suffixes or "HI" in suffixes) else 1
    return Cost(unit, action, pipeline.latency, pipeline.interval * passes)


def _matrix_cost(name: str, suffixes: list[str], action: Action, arch: Arch) -> Cost:
    shape = next(filter(None, map(_MATRIX_SHAPE.fullmatch, suffixes)), None)
    work = math.prod(int(extent) for extent in shape.groups() if extent) if shape else 16 * 8 * 16
    weight = _MATRIX_WEIGHTS[name[0]] * (2 if "TF32" in suffixes else 1) / (2 if "SP" in suffixes else 1)
    tensor = arch.pipelines.tensor
    if action == Action.WARPGROUP_MATRIX:
        cycles = work * weight / _WARPS_IN_GROUP / tensor.warpgroup_fma_per_cycle
        return Cost(Unit.TENSOR, action, tensor.warpgroup_latency, _whole_cycles(cycles))
    rate = tensor.warpgroup_fma_per_cycle if name == "DMMA" else tensor.fma_per_cycle
    interval = _whole_cycles(work * weight / rate)
    return Cost(Unit.TENSOR, action, interval + tensor.latency, interval)


def _whole_cycles(cycles: float) -> int:
    return min(max(1, round(cycles)), 1_000_000)

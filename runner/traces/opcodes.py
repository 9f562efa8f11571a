"""What is known of each SASS opcode, from Pascal to Blackwell."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from runner.traces.model import Space

# A row gives the unit, action, memory space and control flow, or `-` for the default, and then traits:
#   no_result      the first operand is read, not written
#   result_second  the result may follow predicates that are also written
#   hooked         the tracer's hooks fire for it, so one that raised no event never ran
#   may_hook       they fire for some of its suffixes only
_TABLE = """
integer - - -: BFE BFI BMSK CS2R CSET CSETP F2FP F2IP FCMP FMNMX FMNMX3 FSEL FSET FSETP I2FP I2I I2IP IABS
    IADD IADD3 IADD32I ICMP ISCADD ISCADD32I ISET ISETP LEA LEPC LOP LOP32I MOV MOV32I P2R PLOP3 PRMT PSET
    PSETP R2P SEL SGXT SHF SHL SHR VABSDIFF VABSDIFF4 VADD VIADDMNMX VIMNMX VIMNMX3 VMNMX VOTE VSET VSETP VSHL
    VSHR XMAD
integer - - - result_second: IMNMX LOP3
integer_multiply - - -: IDP IDP4A IMAD IMAD32I IMADSP IMUL IMUL32I VIADD VMAD
fp16 - - -: HADD2 HADD2_32I HFMA2 HFMA2_32I HMNMX2 HMUL2 HMUL2_32I HSET2 HSETP2 VHMNMX
fp32 - - -: FADD FADD2 FADD32I FFMA FFMA2 FFMA32I FHADD FHFMA FMUL FMUL2 FMUL32I FSWZADD RRO
fp64 - - -: DADD DFMA DMNMX DMUL DSET DSETP
special - - -: BREV CREDUX F2F F2I FCHK FLO FRND I2F MUFU POPC
system across_lanes - -: B2R REDUX
system across_lanes - - result_second: MATCH
uniform - - - result_second: R2UR
uniform - - -: CS2UR UBMSK UBREV UCLEA UF2F UF2FP UF2I UF2IP UFADD UFFMA UFLO UFMNMX UFMUL UFRND UFSEL
    UFSET UFSETP UI2F UI2FP UI2I UI2IP UIABS UIADD3 UIMAD UISETP ULDC ULEA ULEPC ULOP ULOP32I UMOV UP2UR
    UPLOP3 UPOPC UPRMT UPSETP UR2UP USEL USGXT USHF USHL USHR UVIADD UVIMNMX VOTEU
uniform - - - result_second: UIMNMX ULOP3
system - - -: GETLMEMBASE LDT LDTM S2R S2UR
system - - - result_second: UTCATOMSWS
system - - - no_result: R2B STT STTM UGETNEXTWORKID UMEMSETS UREDGR USTGR UTCCP UTCSHIFT
system constant_load constant -: LDC LDCU
tensor - - -: BMMA DMMA HMMA IMMA OMMA QMMA
tensor warpgroup_matrix - - no_result: UTCHMMA UTCIMMA UTCOMMA UTCQMMA
tensor warpgroup_matrix - - may_hook: BGMMA HGMMA IGMMA QGMMA
load_store load generic - hooked: LD
load_store load global - hooked result_second: LDG
load_store load global -: LDGMC
load_store load local - hooked: LDL
load_store load shared - hooked: LDS LDSM
load_store load texture -: SULD TEX TEXS TLD TLD4 TLD4S TLDS TXD
load_store load - -: TMML TXQ
load_store store generic - hooked no_result: ST
load_store store global - hooked no_result: STG
load_store store local - hooked no_result: STL
load_store store shared - hooked no_result: STS STSM
load_store store texture - no_result: SUST
load_store store - - no_result: STAS
load_store atomic generic - hooked result_second: ATOM
load_store atomic global - hooked result_second: ATOMG
load_store atomic shared - hooked: ATOMS
load_store atomic texture -: SUATOM
load_store reduction global - hooked no_result: RED REDG
load_store reduction texture - no_result: SURED
load_store reduction - - no_result: REDAS
load_store async_copy global - hooked no_result: LDGSTS
load_store shuffle - - hooked result_second: SHFL
load_store shuffle - -: MOVM
load_store fence - -: MEMBAR
- branch - branch no_result: BRA BRX BRXU JMP JMX JMXU
- branch - call no_result: CALL
- branch - return hooked no_result: RET
- branch - exit hooked no_result: EXIT
- branch - close_region no_result: BSYNC
- branch - join no_result: WARPSYNC
- branch - -: BRK CAL CONT JCAL KILL RTT SYNC
- barrier - join hooked no_result: BAR
- cluster_arrive - -: UCGABAR_ARV
- cluster_wait - -: UCGABAR_WAIT
- commit_group - - may_hook: LDGDEPBAR
- commit_group - -: UTMACMDFLUSH
- wait_groups - - no_result: DEPBAR
- - - open_region no_result: BSSY
- - - - result_second: ELECT
- - - - may_hook: SYNCS
- - - - may_hook no_result: UBLKCP UTCBAR UTMALDG
- - - - no_result: ARRIVES BREAK CCTL NANOSLEEP UBLKPF UBLKRED UTMACCTL UTMAPF UTMAREDG UTMASTG UVIRTCOUNT
    WARPGROUP YIELD
- - - -: ACQBULK ACQSHMINIT BMOV BPT CCTLL CCTLT CGAERRBAR ENDCOLLECTIVE ERRBAR FENCE NOP PBK PCNT PEXIT
    PMTRIG PREEXIT PRET QSPC RPCMOV SETCTAID SETLMEMBASE SSY UCGABAR_GET UCGABAR_SET USETMAXREG USETSHMSZ
    VOTE_VTG WARPGROUPSET
"""
_BITS = re.compile(r"[USF]?(8|16|32|64|128|256)(?:x([248]))?|BF(16)(?:x([248]))?")
_MATRIX_ROW_BYTES = 16
_MATRIX_SHAPE = re.compile(r"(\d{1,3})x(\d{1,3})x(\d{1,3})|(16|8)(8)(\d{1,3})")
_MATRIX_TYPES = {"B": "B1", "D": "FP64", "H": "FP16", "I": "INT8", "O": "FP4", "Q": "FP8"}  # by first letter
_MATRIX_TYPES_BY_SUFFIX = {"BF16": "BF16", "TF32": "TF32", "S4": "INT4", "U4": "INT4"}
_PAIRS = re.compile(r"F(ADD|FMA|MUL)2\b|U?(IADD3?|IMNMX|ISETP|MOV|SEL)\b.*\.[US]?64\b")
MATRIX_BITS = {"B1": 1, "INT4": 4, "INT8": 8}
MATRIX_BITS |= {"FP4": 4, "FP8": 8, "FP16": 16, "BF16": 16, "TF32": 32, "FP64": 64}


class Unit(IntEnum):
    """In the order of simulator/native/program.hpp, as is `Action`."""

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
    CONSTANT_LOAD = 19
    ACROSS_LANES = 20


class Flow(IntEnum):
    """As in tracer/rebuild/native/program.h."""

    NEXT = 0
    BRANCH = 1
    CALL = 2
    RETURN = 3
    EXIT = 4
    OPEN_REGION = 5
    CLOSE_REGION = 6
    JOIN = 7


class Kind(NamedTuple):
    """A row of the table. An unknown opcode is taken for integer arithmetic."""

    unit: Unit = Unit.INTEGER
    action: Action = Action.COMPUTE
    space: Space = Space.NONE
    flow: Flow = Flow.NEXT
    no_result: bool = False
    result_second: bool = False
    hooked: bool = False
    may_hook: bool = False


def _read_table() -> Iterator[tuple[str, Kind]]:
    for row in _TABLE.replace("\n ", " ").strip().splitlines():
        words, names = map(str.split, row.split(":"))
        columns = zip((Unit, Action, Space, Flow), words, strict=False)
        values: list[Any] = [column(0) if word == "-" else column[word.upper()] for column, word in columns]
        traits: dict[str, Any] = dict.fromkeys(words[len(values) :], True)
        yield from dict.fromkeys(names, Kind(*values, **traits)).items()


KINDS = dict(_read_table())


@cache
def kind_of(opcode: str) -> Kind:
    return KINDS.get(opcode.partition(".")[0], Kind())


def space_of(opcode: str) -> Space:
    return kind_of(opcode).space


def width_of(opcode: str, default: int = 4) -> int:
    """Bytes for each lane, by the opcode's suffix."""
    name, *suffixes = opcode.split(".")
    if name in ("LDSM", "STSM"):
        return _MATRIX_ROW_BYTES
    for suffix in suffixes:
        if match := _BITS.fullmatch(suffix):
            return int(match[1] or match[3]) // 8 * int(match[2] or match[4] or 1)
    return default


def works_on_pairs(opcode: str) -> bool:
    """Blackwell's arithmetic on two floats or a 64-bit integer, which takes pairs of registers."""
    return bool(_PAIRS.match(opcode))


def is_tcgen05_product(opcode: str) -> bool:
    """One thread issues it for all the tensor cores of an SM, or with `2CTA` of two SMs."""
    return opcode.startswith("UTC") and kind_of(opcode).unit == Unit.TENSOR


def tcgen05_depth(opcode: str) -> int:
    """K of a dense product, which is always 32 bytes."""
    return 256 // MATRIX_BITS[matrix_type(opcode)]


def matrix_type(opcode: str) -> str:
    """Of a matrix instruction's factors: a key of `MATRIX_BITS`."""
    named = filter(None, map(_MATRIX_TYPES_BY_SUFFIX.get, opcode.split(".")))
    return next(named, _MATRIX_TYPES[opcode.removeprefix("UTC")[0]])


def matrix_shape(opcode: str) -> tuple[int, ...] | None:
    """M, N and K, if a suffix gives them."""
    shape = next(filter(None, map(_MATRIX_SHAPE.fullmatch, opcode.split("."))), None)
    return tuple(int(extent) for extent in shape.groups() if extent) if shape else None

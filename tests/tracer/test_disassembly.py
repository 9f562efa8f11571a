"""Machine code as nvdisasm prints it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.tracer.sass.code import Flag
from runner.tracer.sass.disassembly import parse_listing
from runner.tracer.sass.graphs import post_dominators
from runner.traces import Control, Space
from runner.traces.opcodes import Flow
from support.toy_gpu import code_of, listing


def span(first, count, kind="R"):
    return " ".join(f"{kind}{number}" for number in range(first, first + count))


@pytest.mark.parametrize(
    ("text", "written", "read"),
    [
        ("FFMA R24, -|R17|.reuse, R24, RZ", "R24", "R17 R24"),
        ("@!P3 IADD3 R4, P0, P1, R5, -UR6, RZ", "R4 P0 P1", "R5 UR6 P3"),
        ("IADD3.X R5, RZ, R7, RZ, P0, !PT", "R5", "R7 P0"),
        ("ISETP.NE.AND.EX P0, PT, R0, RZ, PT, P1", "P0", "R0 P1"),
        ("PLOP3.LUT P0, PT, P2, PT, UP0, 0x80, 0x0", "P0", "P2 UP0"),
        ("LOP3.LUT P0, RZ, R0, 0x1f, RZ, 0xc0, !PT", "P0", "R0"),
        ("SHFL.DOWN PT, R3, R8, 0x10, 0x1f", "R3", "R8"),
        ("VOTE.ANY R4, PT, P0", "R4", "P0"),
        ("VOTE.ANY P1, P0", "P1", "P0"),
        ("S2R R5, SR_CTAID.X", "R5", ""),
        ("IMAD.WIDE R2, R5, 0x4, R6", "R2 R3", "R5 R6 R7"),
        ("DFMA R2, R4, R4, R8", "R2 R3", "R4 R5 R8 R9"),
        ("F2F.F64.F32 R2, R0", "R2 R3", "R0"),
        ("F2I.F64.TRUNC R1, R4", "R1", "R4 R5"),
        ("LDG.E.128 R4, desc[UR4][R2.64+0x10]", span(4, 4), "UR4 UR5 R2 R3"),
        ("STG.E.64 desc[UR4][R2.64], R14", "", "UR4 UR5 R2 R3 R14 R15"),
        ("ATOMG.E.ADD.STRONG.GPU PT, R2, desc[UR8][R4.64], R7", "R2", "UR8 UR9 R4 R5 R7"),
        ("LDSM.16.M88.4 R8, [R0+UR4]", span(8, 4), "R0 UR4"),
        ("HMMA.16816.F32 R4, R8, R12, R4", span(4, 4), f"{span(8, 6)} {span(4, 4)}"),
        ("HGMMA.64x48x16.F32 R24, gdesc[UR16].tnspA, R24, gsb0", span(24, 24), f"UR16 UR17 {span(24, 24)}"),
        ("BRA !P2, `(.L_x_5)", "", "P2"),
        ("LDCU.64 UR4, c[0x0][0x358]", "UR4 UR5", ""),
        ("LDG.E.ENL2.256 R8, R4, desc[UR6][R12.64]", f"{span(8, 4)} {span(4, 4)}", "UR6 UR7 R12 R13"),
        ("STG.E.ENL2.256 desc[UR6][R2.64], R4, R8", "", f"UR6 UR7 R2 R3 {span(4, 8)}"),
        ("IADD.64 R16, R10, UR4", "R16 R17", "R10 R11 UR4 UR5"),
        ("ISETP.GT.U64.AND P0, PT, R6, R16, PT", "P0", "R6 R7 R16 R17"),
        ("IMNMX.U64 PT, PT, R14, R10, R12, PT, !PT", "R14 R15", span(10, 4)),
        ("IMNMX R0, R1, R2, PT", "R0", "R1 R2"),
        ("SHF.L.U64.HI R1, R2, 0x4, R6", "R1", "R2 R6"),
        ("FFMA2 R2, R4.reuse.F32x2.HI_LO, R16.F32, R6.F32x2.HI_LO", "R2 R3", "R4 R5 R16 R6 R7"),
        ("UF2I.U64.TRUNC UR4, UR8", "UR4 UR5", "UR8"),
        ("IMMA.16864.S4.S4 R12, R4.ROW, R8.COL, R12", span(12, 4), f"{span(4, 6)} {span(12, 4)}"),
        ("OMMA.SF.16864.F32.E2M1.E2M1.E8 R12, R4, R8, RZ, R2, R2, URZ", span(12, 4), f"{span(4, 6)} R2"),
        ("LDTM.x4 R4, tmem[UR8]", span(4, 4), "UR8"),
        ("STTM.16dp256bit.x2 tmem[UR8], R4", "", f"UR8 {span(4, 8)}"),
        (
            "UTCHMMA gdesc[UR0], gdesc[UR2], tmem[UR4], tmem[UR6], idesc[UR7], UP0",
            "",
            f"{span(0, 5, 'UR')} UR6 UR7 UP0",
        ),
    ],
)
def test_registers(text, written, read):
    instruction = code_of([text]).instructions[0]
    assert (instruction.destinations, instruction.sources) == (tuple(written.split()), tuple(read.split()))


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("LDC.64 R2, c[0x0][0x210]", "constant", (0, 0x210)),
        ("LDC R2, c[0x2][R0+0x18]", "constant", (2, 0x18)),
        ("LDC R8, c[0x3][R0]", "constant", (3, 0)),
        ("LDG.E R1, desc[UR4][R2.64]", "constant", None),
        ("LDS.U8 R1, [R2]", "width", 1),
        ("STL.128 [R1], R4", "space", Space.LOCAL),
        ("BAR.SYNC 0x1, 0x80", "immediates", (1, 128)),
        ("BAR.SYNC R0, 0x80", "immediates", ()),
        ("DEPBAR.LE SB1, 0x2", "immediates", (1, 2)),
        ("WARPGROUP.DEPBAR.LE gsb0, 0x1", "immediates", (0, 1)),
    ],
)
def test_other_fields(text, field, value):
    assert getattr(code_of([text]).instructions[0], field) == value


def test_control_bits():
    text = """
        .section .text.f,"ax",@progbits
        /*0010*/   S2R R5, SR_CTAID.X ;          /* 0x0000000000057919 */
                                                 /* 0x000e220000002500 */
        /*0020*/   IMAD R5, R5, UR4, R0 ;        /* 0x0000000405057c24 */
                                                 /* 0x001fe2000f8e0200 */
    """
    producer, consumer = (line.control for line in parse_listing(text)["f"].lines)
    assert producer == Control(stall=1, yield_bit=1, write_barrier=0)
    assert consumer == Control(stall=1, yield_bit=1, wait_mask=1)


def test_control_flow():
    code = code_of(
        [
            'BRX R8 -0x1d0 (*"BRANCH_TARGETS .L_x_1,.L_x_2,.L_x_1"*)',
            ".L_x_1:",
            "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0",
            "@!P0 BRA `(.L_x_1)",
            ".L_x_2:",
            "@P1 CALL.REL.NOINC `(.L_x_3)",
            "@!PT LDS RZ, [RZ]",
            ".L_x_3:",
            "EXIT",
        ]
    )
    assert code.successors[:4] == [[1, 3], [], [1, 3], [5, 4]]
    assert code.nodes["flow"].tolist() == [Flow.BRANCH, 0, Flow.BRANCH, Flow.BRANCH, 0, Flow.EXIT]
    assert [bool(flags & Flag.POLLS) for flags in code.nodes["flags"]] == [0, 1, 1, 0, 0, 0]
    assert code.nodes["meets"][[0, 2, 3]].tolist() == [3, 3, 5]


@given(st.lists(st.text('@!PRU0x1 ,.[]`()*"cdesc', max_size=30), max_size=4))
def test_odd_operands_never_lose_an_instruction(operands):
    assert len(parse_listing(listing([f"FOO {text}" for text in operands]))["toy"].lines) == len(operands)


@given(
    st.integers(1, 8).flatmap(
        lambda n: st.lists(st.lists(st.integers(0, n - 1), max_size=2), min_size=n, max_size=n)
    )
)
def test_post_dominators_lie_on_every_path_to_an_end(successors):
    def ends(node, avoided):
        seen, pending = {avoided}, [node]
        for current in pending:
            if current not in seen:
                seen.add(current)
                pending += successors[current]
        return any(not successors[reached] for reached in seen - {avoided})

    nearest = post_dominators(successors)
    for node in range(len(successors)):
        chain = [node]
        while chain[-1] in nearest:
            chain.append(nearest[chain[-1]])
        if ends(node, None):
            assert set(chain) == {other for other in range(len(successors)) if not ends(node, other)}

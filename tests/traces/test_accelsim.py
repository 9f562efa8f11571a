import gzip
import lzma
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import traces as t
from runner.errors import InputError
from runner.traces.blocks import lanes_of
from support.foreign_traces import LOCAL_BASE, SHARED_BASE, VECTOR_ADD, accelsim_kernel, write_accelsim
from support.trace_samples import steps_of


def read(folder, lines=VECTOR_ADD, **header):
    return steps_of(t.open_trace(write_accelsim(folder, lines, **header)))


def test_a_kernel_is_read(tmp_path):
    trace = t.open_trace(write_accelsim(tmp_path, blocks=2, warps=2))
    assert trace.commands == (t.Copy("host_to_device", 0x7F0000000000, 0, 4096), t.Launch(1, "_Z3addPf"))
    assert (trace.device.compute_capability, trace.source) == (70, tmp_path)
    kernel = trace.kernel(trace.launches[0])
    assert kernel.header == t.Kernel(
        "_Z3addPf", (2, 1, 1), (64, 1, 1), 16, 128, compute_capability=70, mangled_name="_Z3addPf"
    )
    assert kernel.totals == t.Totals(2, 4 * 8, 4 * (5 * 32 + 3 + 2))
    assert steps_of(trace)[3] == (
        t.Instruction(0x30, "LDG.E.64", ("R3",), ("R6",), t.Space.GLOBAL, 8, t.Record.ACCESS),
        7,
        t.Access(t.Space.GLOBAL, (0x7F0000001000, 0x7F0000001040, 0x7F0000001020)),
    )


@settings(max_examples=40)
@given(st.integers(1, 2**32 - 1), st.integers(2**46, 2**47), st.integers(-(2**33), 2**33), st.booleans())
def test_the_three_address_modes_agree(tmp_path_factory, mask, base, stride, has_immediate):
    addresses = tuple(base + step * stride for step in range(len(lanes_of(mask))))
    differences = " ".join(str(after - before) for before, after in pairwise(addresses))
    forms = [f"0 {' '.join(map(hex, addresses))}", f"1 {base:#x} {stride}", f"2 {base:#x} {differences}"]
    lines = [f"0010 {mask:08x} 1 R1 LDG.E 1 R2 4 {form}{' 9' * has_immediate}" for form in forms] * 2
    steps = read(tmp_path_factory.mktemp("modes"), lines, version=4 + has_immediate)
    assert [step.event for step in steps] == [t.Access(t.Space.GLOBAL, addresses)] * 6


@pytest.mark.parametrize(
    ("template", "header"),
    [
        ("{}", {"version": 3}),
        ("{} -12", {"version": 5}),
        ("17 {}", {"lineinfo": 1}),
        ("17 {} 0", {"version": 5, "lineinfo": 1}),
        ("0 0 0 0 {}", {"version": "1.2"}),
    ],
)
def test_every_version_reads_the_same(tmp_path, template, header):
    assert read(tmp_path / "a", [template.format(line) for line in VECTOR_ADD], **header) == read(
        tmp_path / "b"
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\n\n").encode(),
        lambda text: text.replace(" ", " \t").strip().encode(),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["windows", "utf-16", "blank lines", "spacing", "gzip"],
)
def test_files_saved_another_way_read_the_same(tmp_path, save):
    folder = write_accelsim(tmp_path / "saved")
    for file in folder.iterdir():
        file.write_bytes(save(file.read_text()))
    assert steps_of(t.open_trace(folder)) == read(tmp_path / "plain")


@pytest.mark.parametrize("listed", ["kernel-1.traceg", "kernel-1.traceg.xz", "/moved/from/kernel-1.traceg"])
def test_a_compressed_kernel_is_found(tmp_path, listed):
    (tmp_path / "kernelslist.g").write_text(listed)
    packed = lzma.compress(accelsim_kernel(VECTOR_ADD).encode())
    (tmp_path / "kernel-1.traceg.xz").write_bytes(packed)
    assert steps_of(t.open_trace(tmp_path)) == read(tmp_path / "plain")
    (tmp_path / "kernel-1.traceg.xz").write_bytes(packed[:-40])
    with pytest.raises(InputError, match=r"traceg\.xz: the compressed data ends early"):
        t.open_trace(tmp_path)


@pytest.mark.parametrize(
    ("opcode", "address", "space", "width", "offset"),
    [
        ("LD.E.128", SHARED_BASE + 64, t.Space.SHARED, 16, 64),
        ("ST.E.U8", LOCAL_BASE + 0xFFFC00, t.Space.LOCAL, 1, 0xFFFC00),
        ("LD.E.S16", 0x7F0000000000, t.Space.GLOBAL, 2, 0x7F0000000000),
        ("LDS.U.64", SHARED_BASE + 8, t.Space.SHARED, 8, 8),
        ("LDS", 8, t.Space.SHARED, 4, 8),
        ("LDSM.16.M88.4", 0, t.Space.SHARED, 16, 0),
        ("RED.E.ADD.F64.RN", 4096, t.Space.GLOBAL, 8, 4096),
        ("LDG.E.LTC128B.64", 4096, t.Space.GLOBAL, 8, 4096),
        ("NEWLOAD", 4096, t.Space.GLOBAL, 4, 4096),
    ],
)
def test_space_and_width_follow_the_opcode_and_address(tmp_path, opcode, address, space, width, offset):
    (step,) = read(tmp_path, [f"0000 00000001 1 R1 {opcode} 1 R255 4 0 {address:#x}"])
    assert (step.event, step.instruction.width) == (t.Access(space, (offset,)), width)
    assert step.instruction.sources == ()


def test_the_index_may_repeat_a_kernel_and_hold_other_calls(tmp_path):
    (write_accelsim(tmp_path) / "kernelslist.g").write_text(
        "cudaMalloc,0x1000,64\nkernel-1.traceg\nkernel-1.traceg\nMemcpyDtoH,0x1000,4\ncudaFree,0x1000\n"
    )
    trace = t.open_trace(tmp_path)
    assert trace.commands == (
        t.Allocate(4096, 64),
        t.Launch(1, "_Z3addPf"),
        t.Launch(2, "_Z3addPf"),
        t.Free(4096),
    )
    assert trace.notes == ("kernelslist.g: ignored 1 MemcpyDtoH line(s)",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0040 ffffffff 1 R2 FADD 2 R2 R3 0", "0040 ffffffff 1 R2 FADD 2", "line 26: .*a whole instruction"),
        ("0040 ffffffff", "0040 fffffffff", "line 26: the mask"),
        ("1 R2 FADD", "1 X2 FADD", "line 26: one of the destinations is 'X2'"),
        (" 64 -32", " 64", "line 25: address mode 2 with 3 lanes takes 3 numbers, not 2"),
        (" 64 -32", " 64 z", "line 25: the address list"),
        ("4 1 0x7f", "4 3 0x7f", "line 24: the address mode is 3"),
        ("insts = 8", "insts = 9", "line 31: the warp has fewer instructions"),
        ("insts = 8", "insts = 7", "line 29: the line is '0070"),
        ("warp = 0", "warp = 1", "line 20: warp is 1"),
        ("block = 0,0,0", "block = 0,1,0", r"line 18: block \(0, 1, 0\) lies outside"),
        ("grid dim = (1,", "grid dim = (2,", "line 32: the file ends early, after 1 of the grid's 2 blocks"),
        ("#END_TB", "", "line 32: the file ends early"),
        ("-nregs = 16", "", "the header's -nregs is missing"),
        ("tracer version = 4", "tracer version = 7", "Accel-Sim tracer version 7 is newer"),
        ("-kernel name", "kernel name", "this is not an Accel-Sim kernel file"),
    ],
)
def test_a_bad_kernel_file_names_the_line(tmp_path, old, new, message):
    file = write_accelsim(tmp_path) / "kernel-1.traceg"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"kernel-1.traceg: {message}"):
        t.open_trace(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it lists no kernel launch"),
        ("kernel-2.traceg", "line 1: the kernel file .*kernel-2.traceg does not exist"),
        ("\nkernel-1.trace", "line 2: .*post-traces-processing"),
        ("MemcpyHtoD,0x10", "line 1: what follows the name"),
        ("MemcpyHtoD,0x10,-4", "line 1: the size is '-4'"),
        ("Dear reader", "line 1: this is not a trace's index"),
        ("kernel-1.traceg\nDear reader", "line 2: the line is 'Dear reader'"),
    ],
)
def test_a_bad_index_names_the_line(tmp_path, content, message):
    (write_accelsim(tmp_path) / "kernelslist.g").write_text(content)
    with pytest.raises(InputError, match=f"kernelslist.g: {message}"):
        t.open_trace(tmp_path)

"""Accel-Sim 2.0's layouts and operands, and the limits on all of Accel-Sim's files."""

import gzip
import lzma
from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import traces as t
from runner.errors import InputError
from runner.simulator import load_arch
from runner.traces.accel_sim import raw
from support.foreign_traces import (
    EXIT,
    FULL,
    LAYOUTS,
    PIPELINE,
    Recorded,
    accelsim_kernel,
    arrive,
    as_raw,
    initialise,
    poll,
    write_accelsim,
    write_recorded,
)
from support.simulate import paper_arch
from support.simulation_job import simulate
from support.trace_samples import mutations, steps_of

Action = t.BarrierAction
LOAD = "0010 ffffffff 1 R4 LDG.E 1 R2 4 1 0x7e0000000000 4"


def read(folder, *warps, version=6):
    trace = t.open_trace(write_recorded(folder, Recorded({(0, 0, 0): list(warps)}, version=version)))
    return steps_of(trace), trace.notes


def waits(steps):
    events = [step.event for step in steps if isinstance(step.event, t.MemoryBarrier)]
    return [event.count for event in events if event.action == Action.WAIT]


def content(trace):
    """Static instructions are numbered as they come, which differs between layouts."""
    kernel = trace.kernel(trace.launches[0])
    return kernel.header, kernel.totals, [block.position for block in kernel.blocks()], steps_of(trace)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("version", "tail"), [(5, "0"), (5, "7 -1"), (6, "0 0 NoVal"), (6, "0 0 Val 1 00000007")]
)
def test_every_form_gives_the_same_figures(tmp_path, layout, version, tail):
    lines = [f"{line} {tail}" for line in ("0000 ffffffff 1 R2 MOV 0 0", LOAD, "0020 ffffffff 0 EXIT 0 0")]
    outcome = simulate(
        trace=write_recorded(tmp_path, Recorded({(0, 0, 0): [lines]}, version=version), layout)
    )
    figures = [outcome[name][1] for name in ("warp_instructions", "thread_instructions", "l1_read_sectors")]
    assert figures == [3, 96, 4]


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("trace", {}),
        ("trace", {"fields": 13}),
        ("tracez", {"chunk_lines": 2048}),
        ("tracez", {"dictionary": b"ffffffff 0 SYNCS.PHASECHK.TRANS64.TRYWAIT 2 R255 R3 4 1 0x"}),
    ],
)
def test_every_layout_reads_the_same(tmp_path, layout, options):
    trace = t.open_trace(write_recorded(tmp_path / "a", PIPELINE, layout, **options))
    assert content(trace) == content(t.open_trace(write_recorded(tmp_path / "b", PIPELINE)))


def test_a_pipeline_waits_for_the_right_phases(tmp_path):
    trace = t.open_trace(write_recorded(tmp_path, PIPELINE))
    kernel = trace.kernel(trace.launches[0])
    assert (kernel.header.cluster, trace.notes) == ((1, 2, 1), ())
    for block in kernel.blocks():
        assert [waits(warp) for warp in block.warps] == [[0, 1, 2, 3], [1, 3], [2, 4]]
    by_pc = {step.instruction.pc: step for step in steps_of(trace)}
    assert 0 not in by_pc
    box = t.Box(0x7F0000003000, 32, 3, 1024)
    assert by_pc[0x160].event == t.BulkCopy(t.BulkAction.LOAD, 128, (box,), 0, FULL, 0b11)
    assert by_pc[0x170].event == t.Barrier(2, 64) and by_pc[0x170].instruction.destinations == ()
    assert by_pc[0x180].instruction.immediates == (1, 2048, 256)
    assert by_pc[0x1B0].event == t.MemoryBarrier(Action.ARRIVE, 0x408, count=1, targets=0b11)
    near, far = (
        simulate(paper_arch({"sm.count": 2, "sm.gpcs": 1, "sm.cluster_latency": latency}), trace=tmp_path)
        for latency in (100, 2100)
    )
    assert far["cycles"][1] - near["cycles"][1] >= 4 * 1000  # each tile crosses to the other block


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (initialise(FULL, 32), t.MemoryBarrier(Action.INITIALISE, FULL, 32)),
        (arrive(FULL, ".ART0", 4), t.MemoryBarrier(Action.ARRIVE, FULL, 4)),
        (arrive(FULL, ".OPTOUT.A1T0"), t.MemoryBarrier(Action.ARRIVE_AND_DROP, FULL, 1)),
        (arrive(FULL + (2 << 24), ".RED.A0TR", 64), t.MemoryBarrier(Action.ARRIVE, FULL, 0, 64, 0b100)),
        (arrive(0x7F0001000400, ".RED", 64), t.MemoryBarrier(Action.ARRIVE, FULL, 1, 64, 0b1)),
        (
            "0000 0000000f 0 ARRIVES.LDGSTSBAR.64.ARVCNT 1 R255 8 1 0x400 0 0 0 Val 1 0",
            t.MemoryBarrier(Action.ARRIVE_AFTER_COPIES, FULL, 4),
        ),
        ("0000 ffffffff 1 R0 BAR.SYNC 1 R0 0 0 0 Val 1 00800003 1 00800003", t.Barrier(3, 128)),
        ("0000 ffffffff 0 BAR.SYNC 1 R0 0 3 0 Val 1 00000040", t.Barrier(3, 64)),
        (
            "0000 00000001 0 UBLKCP.G.S 0 16 0x00000000 0 32 0 3 2 0x1010 0x1000 0 0 NoVal",
            t.BulkCopy(t.BulkAction.STORE, 32, (t.Box(0x1000, 32),)),
        ),
        (
            "0000 00000001 0 UBLKCP.S.S 0 16 0x01000400 0 32 0 4 0x0 2 0 0 NoVal",
            t.BulkCopy(t.BulkAction.SHARED_TO_SHARED, 32, (), 0, FULL, 0b10),
        ),
        ("0000 00000000 0 UTMALDG.2D 0 0 0x0 0 0 0 4 0x0 0 0 0 NoVal", None),
    ],
)
def test_operands(tmp_path, line, expected):
    (step,), _ = read(tmp_path, [line])
    assert step.event == expected


@settings(max_examples=30)
@given(st.lists(st.integers(0, 40), min_size=2, unique=True))
def test_a_bulk_copys_boxes_hold_its_elements(tmp_path_factory, elements):
    addresses = [0x1000 + 4 * element for element in elements]
    listed = " ".join(str(after - before) for before, after in pairwise(addresses))
    copy = f"4 0x0 0 {4 * len(elements)} 0 4 {addresses[0]:#x} {len(elements)} {listed}"
    (step,), _ = read(tmp_path_factory.mktemp("copy"), [f"0000 00000001 0 UTMASTG.2D 0 {copy} 0 0 NoVal"])
    rows = [
        (box.address + row * box.pitch, box.row_bytes) for box in step.event.boxes for row in range(box.rows)
    ]
    assert [at for start, size in rows for at in range(start, start + size, 4)] == sorted(addresses)


def test_a_barrier_may_start_in_an_odd_phase(tmp_path):
    steps, _ = read(tmp_path, [initialise(FULL, 1, parity=1), poll(FULL, 0), arrive(FULL), poll(FULL, 1)])
    assert waits(steps) == [0, 1]


def test_a_poll_that_fails_before_other_work_does_not_wait(tmp_path):
    lines = [initialise(FULL, 1), poll(FULL, 0), poll(0x408, 1), arrive(FULL), poll(FULL, 0)]
    steps, notes = read(tmp_path, lines)
    assert (waits(steps), notes) == ([0, 1], ())


def test_a_wait_that_cannot_be_modelled_is_left_out_and_named(tmp_path):
    steps, (note,) = read(tmp_path / "lost", [initialise(FULL, 1), arrive(FULL, "", 64), poll(FULL, 0)])
    assert not waits(steps) and note.startswith("Nothing in the trace ends some waits")
    steps, (note,) = read(tmp_path / "old", [poll(FULL, 0).partition("Val")[0]], version=5)
    assert not waits(steps) and "ALLOW_REG_VAL_TRACING=1" in note


@pytest.mark.parametrize("layout", LAYOUTS)
def test_clusters_are_put_together_and_absent_blocks_named(tmp_path, layout):
    positions = [(x, y, 0) for y, x in product(range(2), range(3)) if (x, y) not in [(0, 0), (1, 0), (1, 1)]]
    write_recorded(tmp_path, Recorded({at: [[EXIT]] for at in positions}, (3, 2, 1), (1, 2, 1)), layout)
    for _ in ("converted", "cached"):
        trace = t.open_trace(tmp_path)
        assert trace.notes[0].startswith("Blocks 0, 1, 4 are absent")
    _, totals, order, _ = content(trace)
    assert (totals.warp_instructions, order) == (3, [(0, 0, 0), (0, 1, 0), (2, 0, 0), (2, 1, 0)])
    assert simulate(trace=tmp_path)["warp_instructions"] == {1: 3}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_truncated_file_is_refused(tmp_path, layout):
    whole = LAYOUTS[layout](PIPELINE)
    (file,) = write_recorded(tmp_path, PIPELINE, layout).glob("kernel-*")
    line_ends = [at + 1 for at, byte in enumerate(whole[:-1]) if byte == ord("\n")]
    for end in {*line_ends[::3], *line_ends[-30:], *range(1, len(whole) - 20, 199)}:
        file.write_bytes(whole[:end])
        with pytest.raises(InputError, match=file.name):
            t.convert_trace(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("layout", ["traceg", "tracez"])
def test_a_recording_that_was_cut_short_before_post_processing_says_so(tmp_path, layout):
    recorded = Recorded({(0, 0, 0): [[EXIT], [f"{LOAD} 0 0 NoVal"]]})
    (note,) = t.open_trace(write_recorded(tmp_path, recorded, layout)).notes
    assert note.startswith("Some warps never reach their EXIT")


def test_an_absent_block_gets_one_warning(tmp_path):
    write_recorded(tmp_path, Recorded({(1, 0, 0): [[EXIT]]}, (2, 1, 1)))
    (warning,) = simulate(trace=tmp_path).status.warnings
    assert warning.startswith("Block 0 is absent")


@pytest.mark.parametrize(("arch", "lacks"), [("h100", ""), ("b200", "wgmma"), ("t4", "TMA, clusters")])
def test_the_run_says_what_the_gpu_lacks_and_what_was_not_validated(tmp_path, arch, lacks):
    said = simulate(load_arch(arch), trace=write_recorded(tmp_path, PIPELINE)).said
    assert (f"could not run this code, which uses {lacks}" in said) == bool(lacks)
    assert ("expect a larger error" in said) == (arch == "h100")


def test_an_older_tracers_raw_folder_is_read(tmp_path):
    recorded = Recorded({(0, 0, 0): [[f"{LOAD} 0", "0020 ffffffff 0 EXIT 0 0 0"]]}, version=5)
    (tmp_path / "kernelslist").write_text("kernel-1.trace.xz\n")
    (tmp_path / "kernel-1.trace.xz").write_bytes(lzma.compress(as_raw(recorded, fields=4)))
    assert [step.instruction.opcode for step in steps_of(t.open_trace(tmp_path))] == ["LDG.E", "EXIT"]


def test_the_context_that_ran_kernels_is_found(tmp_path):
    own = write_recorded(tmp_path, PIPELINE, "trace") / "kernelslist_ctx_0x55d7"
    (other := tmp_path / "kernelslist_ctx_0x1").write_text("MemcpyHtoD,0x1000,4\n")
    assert len(t.open_trace(tmp_path).launches) == 1
    other.write_text(own.read_text())
    with pytest.raises(InputError, match=r"2 CUDA contexts. Name one: .*_0x1, .*_0x55d7"):
        t.open_trace(tmp_path)
    assert len(t.open_trace(other).launches) == 1
    (tmp_path / "kernelslist_ctx_0x1.g").write_text("kernel-1-ctx_0x55d7.tracez\n")
    (note,) = t.open_trace(write_recorded(tmp_path, PIPELINE, "tracez")).notes
    assert "further CUDA contexts" in note and note.endswith("_0x1.g")


HEADER = accelsim_kernel([], blocks=0).replace("(0,", "(1,").encode()
IN_WARP = HEADER + b"#BEGIN_TB\nthread block = 0,0,0\nwarp = 0\ninsts = 9\n"


@pytest.mark.parametrize(
    ("name", "start", "repeated", "message"),
    [
        ("kernel-1.traceg", HEADER, b"a", "line 15: the next line is past the limit of 8,388,608 characters"),
        ("kernel-1.traceg", IN_WARP, b"a", "line 19: the next line is past the limit"),
        ("kernel-1.traceg", HEADER, b"#\n", "blank lines and comments"),
        ("kernel-1.traceg", IN_WARP, b" " * 99_999 + b"\n", "blank lines and comments"),
        ("kernel-1.traceg", IN_WARP, b" \n", "blank lines and comments"),
        ("kernel-1.traceg", HEADER + b"0 0 0 0 0000 ffffffff 0 NOP 0 0\n", b"\n", "blank lines and comments"),
        ("kernel-1.traceg", b"", b"-a = 1\n", "past the limit of 100 keys"),
        (
            "kernel-1.traceg",
            IN_WARP[:-1] + b"000000000\n",
            b"0000 ffffffff 0 NOP 0 0\n",
            "insts is 9000000000",
        ),
        ("kernelslist.g", b"", b"kernel-1.traceg\n", "past the limit of 1,000,000 lines"),
        ("kernelslist.g", b"", b"k", "over a MiB long"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_text_that_unpacks_to_gigabytes_is_refused_early(tmp_path, name, start, repeated, message):
    mebibyte = gzip.compress(repeated * ((1 << 20) // len(repeated)))
    (write_accelsim(tmp_path) / name).write_bytes(gzip.compress(start) + mebibyte * 4096)
    with pytest.raises(InputError, match=message):
        t.open_trace(tmp_path)


def test_a_raw_file_cannot_keep_any_number_of_blocks_open(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "MAX_RUNNING_BLOCKS", 1)
    with pytest.raises(InputError, match="over 1 blocks run at once"):
        t.open_trace(write_recorded(tmp_path, PIPELINE, "trace"))


def test_a_tracez_is_bounded_too(tmp_path):
    recorded = Recorded({(0, 0, 0): [[EXIT], [EXIT]]})
    (file,) = write_recorded(tmp_path, recorded, "tracez").glob("kernel-*")
    whole = file.read_bytes()
    file.write_bytes(whole[:-20] + whole[-40:-32] + whole[-12:])  # the second warp reuses the first's data
    with pytest.raises(InputError, match=r"warp 1: .*index does not match"):
        t.open_trace(tmp_path)
    write_recorded(tmp_path, Recorded({(0, 0, 0): [["a" * (9 << 20)]]}), "tracez")
    with pytest.raises(InputError, match="warp 0: the next line is past the limit"):
        t.open_trace(tmp_path)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=40)
@given(data=st.data())
def test_a_damaged_file_is_refused_or_is_consistent(tmp_path_factory, layout, data):
    (file,) = write_recorded(tmp_path_factory.mktemp("damaged"), PIPELINE, layout).glob("kernel-*")
    file.write_bytes(data.draw(mutations(file.read_bytes())))
    try:
        trace = t.open_trace(file.parent)
    except InputError as error:
        assert file.name in str(error)
    else:
        assert len(steps_of(trace)) == trace.kernel(trace.launches[0]).totals.warp_instructions

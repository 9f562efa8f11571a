"""Stalls by instruction, utilisation over time and the roofline."""

import tempfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import InputError
from runner import traces as t
from runner.simulator import load_arch
from runner.traces.model import Location
from runner.workloads.simulation.details import launch_table
from runner.workloads.simulation.details.listing import MAX_LINES
from runner.workloads.simulation.details.profile import STALLS
from runner.workloads.simulation.details.roofline import roof_of
from support.random_kernels import arches, build_random
from support.simulate import build, paper_arch
from support.simulation_job import A, options, reading, simulate, write_three_reads

VERSION_1 = Path(__file__).with_name("version-1")


def rows_of(outcome, title):
    return [entry["cells"] for entry in outcome.status.answer if entry["text"] == title]


def by_instruction(folder, trace, arch=None):
    outcome = simulate(arch, folder=folder, trace=str(trace.folder), by_instruction=True)
    return outcome, pd.read_parquet(folder / "instructions.parquet")


@settings(max_examples=12)
@given(st.integers(0, 2**32), arches)
def test_the_files_counters_add_up_to_the_kernels_rows(seed, arch):
    with tempfile.TemporaryDirectory() as folder:
        outcome, rows = by_instruction(Path(folder), build_random(Path(folder, "trace"), seed), arch)
    cycles = rows[[*STALLS, "warp_instructions"]].to_numpy().sum()
    for name in STALLS:
        assert rows[name].sum() / cycles == outcome[name][0]
    for name in ("warp_instructions", "thread_instructions", "shared_wavefronts", "shared_conflicts"):
        assert rows[name].sum() == outcome[name][0]
    assert rows.warp_instructions.all()


@pytest.mark.parametrize("dependencies", ["auto", "scoreboard"])
def test_a_wait_is_traced_to_its_loads_on_every_path(tmp_path, dependencies):
    def program(warp):
        def op(opcode, written, read, sets=7, waits=0, **more):
            warp.op(opcode, written, read, control=t.Control(2, 1, sets, 7, waits), **more)

        op("LDG.E", "R1", "R8", sets=0, address=A)  # 0x00
        op("LDS", "R2", "R9", sets=1, address=0)  # 0x10
        op("FMUL", "R3", "R2", waits=2)  # 0x20
        for lap in range(1, 4):
            op("FADD", "R4", "R1 R4", waits=1)  # 0x30, for what the lap before has loaded
            op("LDG.E", "R1", "R10", sets=0, address=A + 4096 * lap)  # 0x40
        op("FMUL", "R5", "R1", waits=1)  # 0x50

    arch = paper_arch({"sm.dependencies": dependencies})
    outcome, rows = by_instruction(tmp_path, build(tmp_path / "trace", program), arch)
    waits = {row.pc: list(row.waits_for) for row in rows.itertuples() if len(row.waits_for)}
    assert waits == {0x20: [0x10], 0x30: [0x00, 0x40], 0x50: [0x40]}
    worst = rows_of(outcome, "Where warps wait longest")[0]
    assert (worst["PC"], worst["waits for"]) == ("0x0030", "LDG at 0x0000, LDG at 0x0040")
    assert list(rows.sectors) == [4, 0, 0, 0, 12, 0]
    assert "-lineinfo" in outcome.said


def test_the_accesses_that_fill_the_queue_are_named_though_others_stall(tmp_path):
    def program(warp):
        for opcode, start, stride in (("LDS", 0, 4), ("LDS", 0, 16), ("LDS", 0, 128), ("LDG.E", A, 16)):
            warp.op(opcode, f"R{stride}", "R2", address=start, stride=stride)  # equal ones would share a PC
        warp.op("LDG.E", "R3", "R2", address=A, stride=256)

    outcome, _ = by_instruction(tmp_path, build(tmp_path / "trace", program))
    assert [(row["PC"], row["with"]) for row in rows_of(outcome, "Conflicting and scattered accesses")] == [
        ("0x0040", "32 sectors for each request"),
        ("0x0020", "32-way bank conflicts"),
        ("0x0010", "4-way bank conflicts"),
    ]


def test_scattering_is_judged_by_the_active_lanes_and_never_of_a_bulk_copy(tmp_path):
    def program(warp):
        warp.op("STG.E", "", "R2", address=A, stride=128, mask=0x7F)
        warp.op("LDG.E.128", "R4", "R2", address=A + 16, mask=0x7F)
        warp.op("LDG.E.128", "R8", "R2", address=A + 16)
        warp.op("UTMASTG.2D", event=t.BulkCopy(t.BulkAction.STORE, 1024, (t.Box(A, 1024),)))

    outcome, rows = by_instruction(tmp_path, build(tmp_path / "trace", program))
    assert list(rows.sectors) == [7, 4, 17, 32]
    assert [(row["PC"], row["with"]) for row in rows_of(outcome, "Conflicting and scattered accesses")] == [
        ("0x0000", "7 sectors for each request of 7 lanes")
    ]


def test_a_wait_for_a_stores_registers_names_the_store(tmp_path):
    def program(warp):
        for lap in range(20):
            store = t.Control(1, 1, 7, 0, 0)
            warp.op("STG.E", "", "R2", address=A + 4096 * lap, stride=128, control=store)
            warp.op("FADD", "R2", "R2", control=t.Control(1, 1, 7, 7, 1))

    outcome, rows = by_instruction(tmp_path, build(tmp_path / "trace", program))
    worst = rows_of(outcome, "Where warps wait longest")[0]
    assert (worst["opcode"], worst["waits for"]) == ("FADD", "queued STG at 0x0000")
    assert not rows.waits_for.map(len).any()


def with_source_lines(trace):
    kernel = trace.kernel(trace.launches[0])
    chunks = [data for _, data in kernel.chunks()]
    code = [one._replace(location=Location("/src/<b>.cu", 10 + one.pc // 16)) for one in kernel.instructions]
    with t.KernelWriter(kernel.path, kernel.header, code) as writer:
        writer.add_blocks(b"".join(chunks))
    return trace


def test_the_files_have_what_version_1_had(tmp_path):
    trace = with_source_lines(build(tmp_path / "trace", reading(A), name="first(float*)"))
    outcome = simulate(folder=tmp_path, trace=str(trace.folder), by_instruction=True, over_time=True)
    for name in ("instructions.parquet", "over_time.parquet"):
        stored, written = pq.read_schema(VERSION_1 / name), pq.read_schema(tmp_path / name)
        assert set(stored) <= set(written)
        assert stored.metadata == written.metadata == {b"runner_format_version": b"1"}
    static = ["kernel_id", "kernel", "pc", "opcode", "operands", "file", "line", "warp_instructions"]
    for folder in (VERSION_1, tmp_path):
        row = pd.read_parquet(folder / "instructions.parquet").loc[0, static]
        assert list(row) == [0, "first(float*)", 0, "LDG.E", "R2 <- R4", "/src/<b>.cu", 10, 1]
    worst = rows_of(outcome, "Where warps wait longest")[0]
    assert (worst["source"], worst["waits for"]) == ("<b>.cu:11", "LDG at 0x0000 (<b>.cu:10)")
    assert "-lineinfo" not in outcome.said


def test_launches_are_streamed_and_each_keeps_its_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(launch_table, "_ROWS_PER_GROUP", 5)
    _, rows = by_instruction(tmp_path, trace := write_three_reads(tmp_path / "trace"))
    assert pq.read_metadata(tmp_path / "instructions.parquet").num_row_groups == 2
    expected = [(launch.id, launch.name) for launch in trace.launches for _ in range(3)]
    assert list(zip(rows.kernel_id, rows.kernel, strict=True)) == expected


def test_a_long_listing_keeps_the_worst_stall_and_its_load(tmp_path):
    def program(warp):
        for number in range(3 * MAX_LINES):
            if number == 500:
                warp.op("LDG.E", "R1", "R2", address=A)
            warp.op("FADD", "R3", "R1" if number == 550 else "R3", immediates=[number])

    _, rows = by_instruction(tmp_path, build(tmp_path / "trace", program))
    lines = (tmp_path / "listing.txt").read_text().splitlines()
    assert len(rows) == 3 * MAX_LINES + 1
    assert MAX_LINES / 2 < sum(line.startswith("0x") for line in lines) <= MAX_LINES
    assert any(line.startswith(f"{16 * 500:#06x}  LDG.E") for line in lines)
    assert any(f"LDG at {16 * 500:#06x}" in line for line in lines)


def test_a_kernels_phases_show_over_time_and_its_place_under_the_roofline(tmp_path):
    def program(warp):
        for step in range(16):
            warp.op("LDG.E", f"R{step}", "R20", address=A + 128 * (16 * (8 * warp.block + warp.index) + step))
        warp.op("MOV", "R21", " ".join(f"R{step}" for step in range(16)))
        warp.op("BAR.SYNC")
        for step in range(200):
            warp.op("DFMA", f"R{step % 8}", "R20")

    trace = build(tmp_path / "trace", program, grid=4, block=256)
    outcome = simulate(folder=tmp_path, trace=str(trace.folder), over_time=True, roofline=True)
    rows, cycles = pd.read_parquet(tmp_path / "over_time.parquet"), outcome["cycles"][0]
    assert [*rows.start_cycle, cycles] == [0, *rows.end_cycle]
    mean = (rows.fp64_of_peak * (rows.end_cycle - rows.start_cycle)).sum() / cycles
    assert mean == pytest.approx(outcome["fp64_of_peak"][0], rel=0.02)
    early, late = rows[rows.end_cycle < 800], rows[rows.start_cycle > 0.8 * cycles]
    assert early.dram_of_peak.max() > 0.5 and late.fp64_of_peak.max() > 0.9
    assert early.fp64_of_peak.max() == late.dram_of_peak.max() == 0

    [point] = rows_of(outcome, "Under the roofline")
    assert (point["kind"], point["FLOPs/byte"], point["roof"]) == ("FP64", "6.25", "arithmetic")
    assert float(point["of it"][:-1]) == pytest.approx(100 * outcome["fp64_of_peak"][0], abs=0.1)
    assert "FP64: 256 GFLOP/s" in (tmp_path / "roofline.svg").read_text()  # 4 SMs of 32 lanes at 1 GHz
    assert all((tmp_path / f"{name}.pdf").read_bytes()[:4] == b"%PDF" for name in ("roofline", "over_time"))


@pytest.mark.parametrize(
    ("preset", "opcode", "teraflops"),  # from NVIDIA's data sheets
    [
        ("h100", "FFMA", 66.9),
        ("h100", "DFMA", 33.5),
        ("h100", "HFMA2", 133.8),
        ("h100", "HGMMA.64x256x16.F32.BF16", 989.4),
        ("a100", "HMMA.16816.F32", 312),
        ("a100", "HMMA.1688.F32.TF32", 156),
    ],
)
def test_the_roofs_are_the_data_sheets(preset, opcode, teraflops):
    assert roof_of(load_arch(preset), opcode).rate == pytest.approx(teraflops * 1e12, rel=0.05)


def test_a_roofline_needs_arithmetic(tmp_path):
    with pytest.raises(InputError, match="memory_only"):
        options(roofline=True, memory_only=True)
    trace = build(tmp_path / "trace", lambda warp: warp.op("IADD3", "R1", "R2"))
    assert "no roofline" in simulate(folder=tmp_path, trace=str(trace.folder), roofline=True).said

import msgpack
import pytest

from runner import traces as t
from runner.errors import InputError
from support.foreign_traces import gpucachesim_record as record
from support.foreign_traces import write_gpucachesim
from support.trace_samples import steps_of


@pytest.mark.parametrize("fields", [23, 24, 25, 26])
def test_every_record_length_reads(tmp_path, fields):
    records = [
        record("LDG.E.64", "Global", [4096, 4104], 3, fields=fields),
        record("EXIT", pc=16, fields=fields),
    ]
    trace = t.open_trace(write_gpucachesim(tmp_path, records, old=fields == 23))
    assert trace.commands == (
        t.Allocate(4096, 512),
        t.Copy("host_to_device", 4096, 0, 512),
        t.Launch(0, "add"),
    )
    load = t.Instruction(8, "LDG.E.64", ("R2",), ("R4",), t.Space.GLOBAL, 8, t.Record.ACCESS)
    assert steps_of(trace) == [
        (load, 3, t.Access(t.Space.GLOBAL, (4096, 4104))),
        (t.Instruction(16, "EXIT"), t.ALL_LANES, None),
    ]
    assert trace.kernel(trace.launches[0]).header.memory_only


def test_a_full_trace_is_not_called_memory_only(tmp_path):
    trace = t.open_trace(write_gpucachesim(tmp_path, [record("FADD")]))
    assert not trace.kernel(trace.launches[0]).header.memory_only


def test_zero_is_an_address_in_shared_memory_only(tmp_path):
    records = [record("LDS", "Shared", [0, 4], 3), record("LDG.E", "Global", [0, 4096], 3)]
    assert [step.event for step in steps_of(t.open_trace(write_gpucachesim(tmp_path, records)))] == [
        t.Access(t.Space.SHARED, (0, 4)),
        t.Access(t.Space.GLOBAL, (4096,), mask=2),
    ]


def test_records_in_order_of_execution_are_sorted(tmp_path):
    order = [(1, 1, 8), (0, 1, 8), (1, 0, 8), (1, 1, 16), (0, 0, 8), (0, 1, 16)]
    records = [record("EXIT", block=block, warp=warp, pc=pc) for block, warp, pc in order]
    trace = t.open_trace(write_gpucachesim(tmp_path, records, blocks=2, warps=2))
    assert [
        (block.position[0], [[step.instruction.pc for step in warp] for warp in block.warps])
        for block in trace.kernel(trace.launches[0]).blocks()
    ] == [(0, [[8], [8, 16]]), (1, [[8], [8, 16]])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (msgpack.packb([record("EXIT")] * 2)[:-9], "record 2: the file ends early"),
        (msgpack.packb([record("EXIT")]) + b"\x01", r"byte \d+: there is data after the last record"),
        (msgpack.packb([record("EXIT")[:20]]), "record 1: its 20 fields"),
        (msgpack.packb([record("EXIT"), record("EXIT", warp=1)]), "record 2: the warp is 1"),
        (msgpack.packb([record("EXIT", block=1)]), "record 1: block .* lies outside the grid"),
        (msgpack.packb([record("LDG", "Global", ["x"])]), "record 1: an address is 'x'"),
        (b"text", "this is not a GPUcachesim kernel file"),
    ],
    ids=range(7),
)
def test_a_bad_kernel_file_names_the_record(tmp_path, content, message):
    (write_gpucachesim(tmp_path, []) / "kernel-0.msgpack").write_bytes(content)
    with pytest.raises(InputError, match=f"kernel-0.msgpack: {message}"):
        t.open_trace(tmp_path)

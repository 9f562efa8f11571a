from pathlib import Path

import msgpack
import pytest
import zstandard

from runner import traces as t
from runner.errors import InputError
from runner.traces import kernel_file
from support.trace_samples import BASE, steps_of, write_every_record

VERSION_1 = Path(__file__).parent / "version-1"
SAMPLE = (VERSION_1 / "kernel-0.msgpack").read_bytes()


def read_all(path):
    kernel = t.KernelFile(path)
    return kernel.instructions, list(kernel.chunks())


def rewritten(tmp_path, change):
    unpacker = msgpack.Unpacker()
    unpacker.feed(SAMPLE)
    values = list(unpacker)
    change(values)
    path = tmp_path / "kernel-0.msgpack"
    path.write_bytes(b"".join(map(msgpack.packb, values)))
    return path


def test_version_1_still_reads(tmp_path):
    stored, fresh = t.open_trace(VERSION_1), write_every_record(tmp_path)
    assert (stored.commands, stored.device) == (fresh.commands, t.Device("constructed", 90, 132))
    assert steps_of(stored) == steps_of(fresh)
    kernel = stored.kernel(stored.launches[0])
    assert (kernel.header.cluster, kernel.header.shared_bytes) == ((2, 1, 1), 2048)
    assert kernel.totals == t.Totals(4, 8 * 14 + 4 * 3, 8 * (9 * 32 + 3 * 3 + 2) + 4 * 3)


def test_every_truncation_is_noticed(tmp_path):
    path = tmp_path / "kernel-0.msgpack"
    for length in range(len(SAMPLE)):
        path.write_bytes(SAMPLE[:length])
        with pytest.raises(
            InputError, match=r"kernel-0\.msgpack: (header|chunk at byte \d+): the file ends early"
        ):
            read_all(path)


def table_of(*rows):
    return zstandard.compress(msgpack.packb(rows))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"version": 2}, "version 2 is newer"),
        ({"format": "other"}, "not a kernel file"),
        ({"grid": [4, 0, 1]}, "grid is 0"),
        ({"block": [1025, 1, 1]}, "at most 1024 threads"),
        ({"cluster": [3, 1, 1]}, "a divisor of the grid"),
        ({"registers": None}, "registers is missing"),
        ({"blocks": 5}, "blocks is 5"),
        ({"blocks": 3}, "block count is 4"),
        ({"inferred_instructions": 10**6}, "inferred_instructions is 1000000"),
        ({"instructions": b"junk"}, "static instructions: the data is corrupt"),
        ({"instructions": table_of(t.Instruction(0, "A B"))}, "number 0: the opcode is 'A B'"),
        ({"instructions": table_of(t.Instruction(0, "MOV", ("R256",)))}, "destinations is 'R256'"),
        ({"instructions": table_of(t.Instruction(0, "MOV", control=t.Control(16)))}, "stall is 16"),
        ({"instructions": table_of(t.Instruction(0, "MOV", location=("a.cu", -1)))}, "line is -1"),
    ],
)
def test_a_bad_header_names_the_field(tmp_path, header, message):
    with pytest.raises(InputError, match=f"kernel-0.msgpack: .*{message}"):
        read_all(rewritten(tmp_path, lambda values: values[0].update(header)))


def test_a_changed_byte_in_a_chunk_fails_its_checksum(tmp_path):
    damaged = bytearray(SAMPLE)
    damaged[-30] ^= 1
    (tmp_path / "k").write_bytes(damaged)
    with pytest.raises(InputError, match=r"chunk at byte \d+: the data is corrupt"):
        read_all(tmp_path / "k")


def test_a_missing_chunk_is_noticed(tmp_path):
    with pytest.raises(InputError, match="holds 0 blocks, but its header says 4"):
        read_all(rewritten(tmp_path, lambda values: values.pop(1)))


def test_an_oversized_chunk_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_file, "MAX_CHUNK_BYTES", 100_000)
    path = rewritten(tmp_path, lambda values: values.insert(1, [1, zstandard.compress(bytes(100_001))]))
    with pytest.raises(InputError, match="1 to 100,000 bytes"):
        read_all(path)


def test_unknown_header_keys_are_ignored(tmp_path):
    path = rewritten(tmp_path, lambda values: values[0].update(later=1))
    assert read_all(path) == read_all(VERSION_1 / "kernel-0.msgpack")


def test_a_regular_kernel_streams_in_small_chunks_and_takes_little_disk(tmp_path):
    def copy(warp):
        for step in range(8):
            offset = BASE + 128 * (warp.block * 8 + warp.index) + step * 2**20
            warp.op("LDG.E", "R2", "R4", address=offset)
            warp.op("STG.E", "", "R6 R2", address=offset + 2**30 + step * 4096)

    builder = t.TraceBuilder(tmp_path)
    builder.launch(copy, grid=128, block=256)
    trace = builder.finish()
    kernel = trace.kernel(trace.launches[0])
    sizes = [len(data) for _, data in kernel.chunks()]
    assert len(sizes) > 1
    assert max(sizes) <= kernel_file.CHUNK_BYTES
    assert kernel.path.stat().st_size / kernel.totals.warp_instructions < 0.5


def test_a_failed_writer_leaves_no_file(tmp_path):
    with (
        pytest.raises(KeyboardInterrupt),
        t.KernelWriter(tmp_path / "k", t.Kernel("k", (1, 1, 1), (32, 1, 1)), []),
    ):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_the_exact_share_is_stored(tmp_path):
    warp = t.WarpEncoder()
    warp.execute(0, 1, count=10)
    table = [t.Instruction(16 * index, "NOP") for index in range(10)]
    with t.KernelWriter(tmp_path / "k", t.Kernel("k", (1, 1, 1), (32, 1, 1)), table) as writer:
        writer.add_blocks(t.encode_block((0, 0, 0), [warp]))
        writer.totals.inferred_instructions, writer.totals.guessed_instructions = 3, 2
    assert t.KernelFile(tmp_path / "k").totals.exact_share == 0.5

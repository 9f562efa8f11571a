"""Damage that checksums would stop is wrapped in valid ones here, so that it reaches the engine."""

import msgpack
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from support.foreign_traces import write_accelsim
from support.simulate import paper_arch
from support.simulation_job import simulate
from support.trace_samples import mutations, write_every_record

ARCH = paper_arch({"sm.count": 2, "sm.gpcs": 1})


def check_runs_or_names_the_file(folder):
    try:
        outcome = simulate(ARCH, trace=folder)
    except InputError as error:
        assert "kernel-" in str(error)
    else:
        assert outcome["cycles"] or "kernel-" in outcome.status.errors[0]
        assert outcome["l1_read_sectors"].keys() == outcome["cycles"].keys()
        for kernel, sectors in outcome["l1_read_sectors"].items():
            assert outcome["l1_read_hits"][kernel] + outcome["l1_read_misses"][kernel] == sectors


def test_the_undamaged_sample_runs(tmp_path):
    write_every_record(tmp_path)
    assert simulate(ARCH, trace=tmp_path)["warp_instructions"] == {0: 124}


@settings(max_examples=150)
@given(data=st.data(), part=st.sampled_from(["blocks", "blocks", "table", "header"]))
def test_our_format(tmp_path_factory, data, part):
    file = write_every_record(tmp_path_factory.mktemp("damaged")).folder / "kernel-0.msgpack"
    values = msgpack.Unpacker()
    values.feed(file.read_bytes())
    header, chunk, end = values
    if part != "header":
        holder, key = (chunk, 1) if part == "blocks" else (header, "instructions")
        holder[key] = zstandard.compress(data.draw(mutations(zstandard.decompress(holder[key]))))
    start = msgpack.packb(header)
    start = data.draw(mutations(start[:250])) + start[250:] if part == "header" else start
    file.write_bytes(start + msgpack.packb(chunk) + msgpack.packb(end))
    check_runs_or_names_the_file(file.parent)


@settings(max_examples=80)
@given(data=st.data())
def test_accelsim(tmp_path_factory, data):
    file = write_accelsim(tmp_path_factory.mktemp("damaged"), warps=2) / "kernel-1.traceg"
    file.write_bytes(data.draw(mutations(file.read_bytes())))
    check_runs_or_names_the_file(file.parent)

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import traces as t
from runner.cli import convert
from runner.errors import InputError
from support.foreign_traces import accelsim_kernel, gpucachesim_record, write_accelsim, write_gpucachesim
from support.trace_samples import SHARED_TOTALS, mutations, steps_of, write_every_record


@pytest.mark.parametrize(("name", "expected"), SHARED_TOTALS.items())
def test_third_party_traces_give_their_known_totals(shared_data, name, expected):
    trace = t.open_trace(shared_data / "traces" / name)
    totals = [trace.kernel(launch).totals for launch in trace.launches]
    opcodes = [step.instruction.opcode[:3] for step in steps_of(trace) if step.event]
    assert expected == (
        len(totals),
        sum(total.warp_instructions for total in totals),
        sum(total.thread_instructions for total in totals),
        opcodes.count("LDG"),
        opcodes.count("STG"),
    )


def test_a_trace_is_converted_once_and_again_when_it_changes(tmp_path):
    calls = []
    folder = write_accelsim(tmp_path, blocks=2)
    first = t.open_trace(folder, progress=lambda *state: calls.append(state))
    assert t.open_trace(folder / "kernelslist.g", progress=lambda *state: calls.append(state)) == first
    assert calls == [(1, 2), (2, 2)]
    assert len(steps_of(t.open_trace(write_accelsim(tmp_path, blocks=3)))) == 24
    assert not first.folder.exists()
    assert sorted(file.name for file in folder.iterdir()) == ["kernel-1.traceg", "kernelslist.g"]


def test_only_wanted_launches_are_converted(tmp_path):
    (write_accelsim(tmp_path) / "kernelslist.g").write_text("kernel-1.traceg\nkernel-2.traceg\n")
    (tmp_path / "kernel-2.traceg").write_text(accelsim_kernel(["broken"], kernel_id=2))
    trace = t.open_trace(tmp_path, wanted=lambda launch: launch.id == 1)
    assert trace.kernel(trace.launches[0]).totals.warp_instructions == 8
    with pytest.raises(InputError, match=r"kernel-2\.traceg: line 22"):
        t.open_trace(tmp_path)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent", "no such trace"),
        (".", "is not a trace.*Traces inside it: .*inner"),
        ("inner/kernel-1.traceg", "name its folder"),
    ],
)
def test_a_wrong_path_gets_directions(tmp_path, path, message):
    write_accelsim(tmp_path / "inner")
    with pytest.raises(InputError, match=message):
        t.open_trace(tmp_path / path)


def test_convert_writes_a_trace_and_never_overwrites(tmp_path, capsys):
    source, output = write_accelsim(tmp_path / "in"), tmp_path / "out"
    assert convert.main([str(source), str(output)]) == 0
    assert "1 kernel(s), 8 warp instructions" in capsys.readouterr().out
    assert steps_of(t.open_trace(output)) == steps_of(t.open_trace(source))
    for occupied in (output, source):
        with pytest.raises(InputError, match="is in use"):
            convert.main([str(source), str(occupied)])
    with pytest.raises(InputError, match="already in this project's format"):
        convert.main([str(output), str(tmp_path / "again")])


def test_a_failed_conversion_can_be_repeated(tmp_path):
    source = write_accelsim(tmp_path / "in")
    (source / "kernelslist.g").write_text("kernel-1.traceg\nkernel-2.traceg\n")
    (source / "kernel-2.traceg").write_text(accelsim_kernel(["broken"]))
    with pytest.raises(InputError, match="line 22"):
        t.convert_trace(source, tmp_path / "out")
    assert len(t.convert_trace(write_accelsim(source), tmp_path / "out").launches) == 1


def write_small_gpucachesim(folder):
    load = gpucachesim_record("LDG.E", "Global", [4096, 4100], mask=3, fields=23)
    write_gpucachesim(folder, [load, gpucachesim_record("EXIT", pc=16, fields=23)], old=True)


@pytest.mark.parametrize("write", [write_accelsim, write_small_gpucachesim, write_every_record])
@settings(max_examples=120)
@given(data=st.data())
def test_a_damaged_trace_is_refused_or_is_consistent(tmp_path_factory, write, data):
    folder = tmp_path_factory.mktemp("damaged")
    write(folder)
    file = data.draw(st.sampled_from(sorted(folder.iterdir(), reverse=True)))
    file.write_bytes(data.draw(mutations(file.read_bytes())))
    with suppress(InputError):
        trace = t.open_trace(folder)
        steps = steps_of(trace)
        if trace.source:
            assert len(steps) == sum(
                trace.kernel(launch).totals.warp_instructions for launch in trace.launches
            )


def test_a_cache_that_cannot_be_written_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNNER_CACHE", str(write_accelsim(tmp_path) / "kernelslist.g"))
    with pytest.raises(InputError, match="Set RUNNER_CACHE"):
        t.open_trace(tmp_path)

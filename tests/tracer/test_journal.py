"""Journals of the injected library, and the counts that are joined to them."""

import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import InputError
from runner.tracer.ncu.counts import CountedLaunch, match_launches, read_counts
from runner.tracer.recording.journal import RecordedLaunch, read_journal
from runner.traces import Allocate, Free, Launch
from runner.traces.notes import name_launches


def journal_of(*processes, tail=""):
    with tempfile.TemporaryDirectory() as folder:
        for number, entries in enumerate(processes):
            lines = "".join(json.dumps(entry) + "\n" for entry in entries)
            Path(folder, f"process-{number}.jsonl").write_text(lines + tail)
        return read_journal(Path(folder))


def launch(number):
    geometry = {"grid": [2, 1, 1], "block": [32, 1, 1], "cluster": [0, 0, 0]}
    return {
        "op": "launch",
        "id": number,
        "name": "k",
        "mangled_name": "k",
        "cubin": "m",
        "stream": 0,
        "device": 0,
    } | geometry


addresses = st.sampled_from([256, 512, 768])
memory_entries = st.fixed_dictionaries(
    {
        "op": st.just("allocate"),
        "address": addresses,
        "size": st.just(8),
        "kind": st.sampled_from(["plain", "vmm"]),
    }
) | st.fixed_dictionaries({"op": st.just("free"), "address": addresses})


@given(st.lists(st.lists(memory_entries, max_size=8), max_size=3))
def test_allocations_can_always_be_replayed(processes):
    live = set()
    commands = journal_of(*processes).commands
    for command in commands:
        assert (command.address in live) == isinstance(command, Free)
        live ^= {command.address}
    plain = [entry["address"] for entries in processes for entry in entries if entry.get("kind") == "plain"]
    assert [one.address for one in commands if isinstance(one, Allocate) and one.kind == "plain"] == plain


def test_a_crash_keeps_the_launches_that_finished():
    finished = {"op": "finished", "id": 0, "pc": 256, "dynamic_shared_bytes": 0}
    journal = journal_of([launch(0), finished, launch(1)], tail='{"op": "fini')
    assert journal.commands == [Launch(0, "k")]
    assert journal.launches[0].cluster == (1, 1, 1)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"op": "finished", "id": 9}, "process-0.jsonl: line 2 is corrupt"),
        ([], "line 2 is corrupt"),
        ({"op": "process", "version": 2}, "another release"),
    ],
)
def test_bad_journals_are_named(entry, message):
    with pytest.raises(InputError, match=message):
        journal_of([launch(0), entry])


@pytest.mark.parametrize("mark", [",", ".", "\u202f", ""])
def test_counts_are_read_in_any_locale(mark):
    text = f"""==PROF== Connected to process 1
"ID","Kernel Name","Block Size","Grid Size","inst_executed","thread_inst_executed"
"","","","","inst","inst"
"0","_Z1kv","(32, 8, 1)","(4, 1, 1)","9 (0x110: 7; 0x100: 2{mark}048)","9 (0x100: 65{mark}536; 0x110: 9)"
"""
    ((name, grid, block, counts),) = read_counts(io.StringIO(text))
    assert (name, grid, block) == ("_Z1kv", (4, 1, 1), (32, 8, 1))
    assert [column.tolist() for column in counts] == [[0x100, 0x110], [2048, 7], [65536, 9]]


def test_counts_go_to_launches_of_the_same_kernel_and_geometry():
    one, two, block = (1, 1, 1), (2, 1, 1), (32, 1, 1)
    shapes = [("a", one), ("a", two), ("b", one), ("a", one)]
    recorded = [
        RecordedLaunch(n, name, name, 0, grid, block, selected=True) for n, (name, grid) in enumerate(shapes)
    ]
    counted = [("a", two, "first"), ("a", one, "second"), ("b", two, "third"), ("a", one, "fourth")]
    found = match_launches(recorded, [CountedLaunch(name, grid, block, tag) for name, grid, tag in counted])
    assert found == {0: "second", 1: "first", 3: "fourth"}


def test_launches_are_named_in_ranges():
    assert name_launches([4]) == "Launch 4"
    assert name_launches([7, 0, 1, 2, 9, 10]) == "Launches 0-2, 7, 9-10"

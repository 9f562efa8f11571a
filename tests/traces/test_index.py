import json

import pytest

from runner import traces as t
from runner.errors import InputError


def test_commands_come_back_in_order(tmp_path):
    commands = (
        t.Allocate(4096, 100, "pool", stream=3),
        t.Copy("device_to_host", 0, 4096, 100),
        t.Memset(4096, 8),
        t.Launch(5, 'k<"é">(int)'),
        t.Free(4096),
    )
    written = t.write_index(tmp_path, commands, t.Device("GPU", 90, 132), ["./app", "1"], ["stopped"])
    assert t.open_trace(tmp_path) == t.open_trace(tmp_path / "commands.json") == written
    allocations = json.loads((tmp_path / "allocations.json").read_text())["allocations"]
    assert allocations == [{"address": 4096, "size": 100, "kind": "pool", "stream": 3}]


def test_names_cannot_drive_the_terminal(tmp_path):
    t.write_index(tmp_path, [t.Launch(0, "a\x1b[2J\ud800")], t.Device())
    assert t.open_trace(tmp_path).launches[0].name == "a?[2J?"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2 is newer"),
        ({"format": "x"}, "not the index of a trace"),
        ({"commands": None}, "commands is missing"),
        ({"commands": [{"op": "jump"}]}, "command 1: op is 'jump'; expected one of allocate"),
        ({"commands": [{"op": "free"}]}, "command 1: address is missing"),
        ({"commands": [{"op": "memset", "address": 0, "size": -1}]}, "command 1: size is -1"),
        ({"commands": [{"op": "memset", "address": 2**63, "size": 2**63}]}, "beyond the address space"),
        ({"commands": [{"op": "allocate", "address": 0, "size": 1, "kind": []}]}, "one of plain, pool, vmm"),
        ({"commands": [{"op": "launch", "id": 1}] * 2}, "command 2: id is 1"),
    ],
)
def test_a_bad_index_names_the_place(tmp_path, change, message):
    document = {"format": "runner-trace", "version": 1, "commands": []} | change
    (tmp_path / "commands.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"commands.json: .*{message}"):
        t.open_trace(tmp_path)


@pytest.mark.parametrize("content", [b"", b'{"format":\n', b"\xff\x00\x81", b"[" * 100_000], ids=range(4))
def test_what_is_not_json_is_refused(tmp_path, content):
    (tmp_path / "commands.json").write_bytes(content)
    with pytest.raises(InputError, match=r"commands\.json: .*not valid JSON"):
        t.open_trace(tmp_path)

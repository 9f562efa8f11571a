"""commands.json and allocations.json: a trace's table of contents."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from runner.errors import located
from runner.traces import fields
from runner.traces.kernel_file import KernelFile
from runner.traces.model import VERSION, Allocate, Command, Copy, Device, Free, Launch, Memset

FORMAT = "runner-trace"
INDEX_NAME = "commands.json"

_COMMANDS: dict[str, type[Command]] = {
    kind.__name__.lower(): kind for kind in (Allocate, Free, Copy, Memset, Launch)
}


@dataclass(frozen=True)
class Trace:
    """A trace folder in our format."""

    folder: Path
    commands: tuple[Command, ...]
    device: Device
    program: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    source: Path | None = None  # the other simulator's folder that this one was converted from
    origins: Mapping[int, Path] = dataclasses.field(default_factory=dict)  # its kernel files, by launch id

    @property
    def launches(self) -> list[Launch]:
        return [command for command in self.commands if isinstance(command, Launch)]

    @property
    def allocations(self) -> list[Allocate]:
        return [command for command in self.commands if isinstance(command, Allocate)]

    def kernel(self, launch: Launch) -> KernelFile:
        return KernelFile(self.folder / launch.file_name, self.origins.get(launch.id))


def write_index(
    folder: Path,
    commands: Iterable[Command],
    device: Device,
    program: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Trace:
    """Write both JSON files. Call it last: commands.json is what makes a folder a trace."""
    trace = Trace(folder, tuple(commands), device, tuple(program), tuple(notes))
    head: dict[str, object] = {"format": "runner-allocations", "version": VERSION}
    _write_json(folder / "allocations.json", head, "allocations", map(asdict, trace.allocations))
    head |= {"format": FORMAT, "device": asdict(device), "program": program, "notes": notes}
    rows = ({"op": type(command).__name__.lower(), **asdict(command)} for command in trace.commands)
    _write_json(folder / INDEX_NAME, head, "commands", rows)
    return trace


def _write_json(path: Path, head: dict[str, object], key: str, rows: Iterable[object]) -> None:
    """One row a line, so that the file can be read, searched and edited."""
    lines = ",\n".join(f"  {json.dumps(row)}" for row in rows)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(f'{json.dumps(head)[:-1]},\n "{key}": [\n{lines}\n]}}\n', encoding="utf-8")
    partial.replace(path)


def read_json(path: Path) -> object:
    with located(path):
        try:
            return json.loads(path.read_bytes())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
        except (UnicodeDecodeError, RecursionError):
            raise ValueError("not valid JSON") from None


def parse_index(path: Path, document: object) -> Trace:
    with located(path):
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("this is not the index of a trace")
        fields.check_version(document)
        device = _from_row(Device, fields.mapping("device", document.get("device", {})))
        program, notes = (
            tuple(fields.text(key, item) for item in fields.sequence(key, document.get(key, [])))
            for key in ("program", "notes")
        )
        commands = []
        for number, row in enumerate(fields.sequence("commands", document.get("commands")), 1):
            with located(f"{path}: command {number}"):
                operation = fields.mapping("the command", row).get("op")
                if not isinstance(operation, str) or operation not in _COMMANDS:
                    raise fields.wrong("op", operation, "one of " + ", ".join(_COMMANDS))
                commands.append(_from_row(_COMMANDS[operation], row))
        check_commands(commands)
    return Trace(path.parent, tuple(commands), device, program, notes)


def check_commands(commands: Iterable[Command]) -> None:
    seen = set()
    for number, command in enumerate(commands, 1):
        if isinstance(command, Launch):
            if command.id in seen or command.id >= 2**63:
                raise fields.wrong(f"command {number}: id", command.id, "a new id, below 2^63")
            seen.add(command.id)
        elif not isinstance(command, Free):
            is_copy = isinstance(command, Copy)
            start = max(command.destination, command.source) if is_copy else command.address  # type: ignore[union-attr]
            if start + command.size >= 2**64:
                raise ValueError(f"command {number}: its bytes lie beyond the address space")


def _from_row(kind: type[Any], row: dict[Any, Any]) -> Any:
    values: dict[str, object] = {}
    for field in dataclasses.fields(kind):
        value = row.get(field.name, None if field.default is dataclasses.MISSING else field.default)
        if field.type is int:
            values[field.name] = fields.integer(field.name, value)
        elif field.type is str:
            values[field.name] = fields.text(field.name, value)
        elif value in get_args(field.type):
            values[field.name] = value
        else:
            raise fields.wrong(field.name, value, "one of " + ", ".join(get_args(field.type)))
    return kind(**values)

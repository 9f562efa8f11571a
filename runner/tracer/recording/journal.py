"""Reads the journals that the injected library leaves in a recording folder, one for each process."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.traces import Allocate, Command, Copy, Device, Free, Launch, Memset
from runner.traces.model import Dim3

VERSION = 1


@dataclass
class RecordedLaunch:
    id: int
    name: str
    mangled_name: str
    process: int
    grid: Dim3 = (0, 0, 0)
    block: Dim3 = (0, 0, 0)
    cluster: Dim3 = (1, 1, 1)
    blocks: int = 0  # if only the first are recorded
    selected: bool = False
    finished: bool = False
    ran_before: bool = False  # its code, in a launch that was not recorded
    cubin: str = ""
    device: int = 0
    pc: int = 0
    dynamic_shared_bytes: int = 0


@dataclass
class Journal:
    folder: Path
    processes: int = 0
    commands: list[Command] = field(default_factory=list)  # the finished launches, and all else
    launches: dict[int, RecordedLaunch] = field(default_factory=dict)
    devices: dict[int, Device] = field(default_factory=dict)
    functions: dict[str, dict[str, int]] = field(default_factory=dict)  # by cubin and name, the address
    passed_over: set[tuple[int, str]] = field(
        default_factory=set
    )  # the process and kernel of launches not selected
    problems: list[str] = field(default_factory=list)
    stopped: str = ""  # why, if the recording ended before the program

    @property
    def finished(self) -> list[RecordedLaunch]:
        return [launch for _, launch in sorted(self.launches.items()) if launch.finished]

    def events_of(self, launch: RecordedLaunch) -> Path:
        return self.folder / f"launch-{launch.id}.events"

    def variables_of(self, launch: RecordedLaunch) -> Path:
        return self.folder / f"launch-{launch.id}.variables"


def read_journal(folder: Path) -> Journal:
    """Processes follow each other in the order in which they started CUDA, as their addresses may collide."""
    journal = Journal(folder)
    live: dict[int, Allocate] = {}
    while (path := folder / f"process-{journal.processes}.jsonl").exists():
        journal.commands += [Free(address) for address in live]
        live.clear()
        for number, line in enumerate(_whole_lines(path), 1):
            try:
                _add(journal, live, json.loads(line))
            except InputError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                raise InputError(f"{path}: line {number} is corrupt. Record the program again.") from None
        journal.processes += 1
    journal.commands = [
        command
        for command in journal.commands
        if not isinstance(command, Launch) or journal.launches[command.id].finished
    ]
    return journal


def _whole_lines(path: Path) -> Iterator[str]:
    """A full disk may have cut the last line short."""
    with path.open(encoding="utf-8", errors="replace") as file:
        yield from (line for line in file if line.endswith("\n"))


def _add(journal: Journal, live: dict[int, Allocate], entry: dict[str, Any]) -> None:
    match entry.pop("op"):
        case "process" if entry["version"] != VERSION:
            raise InputError(f"{journal.folder} was recorded by another release. Finish it with that one.")
        case "allocate":
            _allocate(journal, live, Allocate(**entry))
        case "free" if live.pop(entry["address"], None):  # The driver also reports freeing its own memory.
            journal.commands.append(Free(**entry))
        case "copy":
            journal.commands.append(Copy(**entry))
        case "memset":
            journal.commands.append(Memset(**entry))
        case "launch":
            _launch(journal, entry)
        case "finished":
            launch = journal.launches[entry["id"]]
            launch.finished, launch.pc = launch.selected, int(entry["pc"])
            launch.dynamic_shared_bytes = int(entry["dynamic_shared_bytes"])
        case "device":
            ordinal = entry.pop("ordinal")
            journal.devices[ordinal] = Device(**entry)
        case "function":
            journal.functions.setdefault(entry["cubin"], {})[entry["name"]] = int(entry["pc"])
        case "problem" if entry["text"] not in journal.problems:
            journal.problems.append(entry["text"])
        case "stopped":
            journal.stopped = entry["reason"]


def _allocate(journal: Journal, live: dict[int, Allocate], allocation: Allocate) -> None:
    earlier = live.get(allocation.address)
    if earlier == allocation and allocation.kind == "vmm":
        return  # Each change of a mapping's access rights reports it again.
    if earlier:
        journal.commands.append(Free(earlier.address, allocation.stream))  # as a relaunched graph does itself
    live[allocation.address] = allocation
    journal.commands.append(allocation)


def _launch(journal: Journal, entry: dict[str, Any]) -> None:
    launch = RecordedLaunch(int(entry["id"]), entry["name"], entry["mangled_name"], journal.processes)
    journal.launches[launch.id] = launch
    if "cubin" not in entry:
        journal.passed_over.add((launch.process, launch.mangled_name))
    else:
        launch.ran_before = (launch.process, launch.mangled_name) in journal.passed_over
        launch.selected, launch.cubin, launch.device = True, entry["cubin"], entry["device"]
        launch.grid, launch.block, launch.cluster = (
            _dim3(entry[key]) for key in ("grid", "block", "cluster")
        )
        launch.blocks = int(entry.get("blocks", 0))
        journal.commands.append(Launch(launch.id, launch.name, entry["stream"]))


def _dim3(values: list[int]) -> Dim3:
    x, y, z = (max(1, int(value)) for value in values)
    return x, y, z

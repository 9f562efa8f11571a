"""GPUcachesim's trace folders: commands.json, and a msgpack array of records for each launch."""

from collections import Counter, defaultdict, namedtuple
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgpack

from runner.errors import located
from runner.traces import fields
from runner.traces.blocks import WarpEncoder, encode_block, lanes_of
from runner.traces.foreign import (
    ForeignKernel,
    ForeignTrace,
    Progress,
    Shelf,
    StaticTable,
    Windows,
    kernel_path,
    linear_id,
    within,
)
from runner.traces.index import read_json
from runner.traces.kernel_file import KernelWriter
from runner.traces.model import ALL_LANES, Access, Allocate, Copy, Dim3, Kernel, Space

_SPACES = {
    "Global": Space.GLOBAL,
    "GlobalToShared": Space.GLOBAL,
    "Shared": Space.SHARED,
    "Local": Space.LOCAL,
    "Constant": Space.CONSTANT,
    "Texture": Space.TEXTURE,
    "Surface": Space.TEXTURE,
}


# The fields that every version has, from the block on.
_Record = namedtuple(
    "_Record",
    "block warp_in_sm warp warp_size line width opcode pc number predicate space is_memory is_load is_store "
    "is_extended destinations destination_count sources source_count mask addresses",
)


def read_index(path: Path, entries: list[Any]) -> ForeignTrace:
    trace = ForeignTrace()
    ignored: Counter[str] = Counter()
    for number, entry in enumerate(entries, 1):
        with located(f"{path}: command {number}"):
            if not isinstance(entry, dict) or len(entry) != 1:
                raise fields.wrong("the command", entry, 'one key, as in {"KernelLaunch": {...}}')
            ((name, body),) = entry.items()
            if name == "MemAlloc":
                trace.commands.append(_allocation(body))
            elif name == "MemcpyHtoD":
                address, size = _integers(body, "dest_device_addr", "num_bytes")
                trace.commands.append(Copy("host_to_device", address, 0, size))
            elif name == "KernelLaunch":
                _add_launch(trace, path.parent, fields.mapping(name, body))
            else:
                ignored[fields.text("the command", name)] += 1
    trace.notes += [f"{path.name}: ignored {count} {name} command(s)" for name, count in ignored.items()]
    allocations = path.with_name("allocations.json")
    if allocations.is_file() and not any(isinstance(command, Allocate) for command in trace.commands):
        with located(allocations):
            trace.commands[:0] = map(_allocation, fields.sequence("the content", read_json(allocations)))
    return trace


def _integers(body: object, *keys: str) -> list[int]:
    return [fields.integer(key, fields.mapping("the entry", body).get(key)) for key in keys]


def _allocation(body: object) -> Allocate:
    address, size = _integers(body, "device_ptr", "num_bytes")
    return Allocate(address, size)


def _add_launch(trace: ForeignTrace, folder: Path, body: dict[str, Any]) -> None:
    grid, block = (
        _integers(extent, "x", "y", "z") if isinstance(extent, dict) else extent
        for extent in (body.get("grid"), body.get("block"))
    )
    kernel = fields.kernel_from(
        {
            "name": body.get("unmangled_name") or body.get("name") or body.get("mangled_name"),
            "mangled_name": body.get("mangled_name") or "",
            "grid": grid,
            "block": block,
            "registers": body.get("num_registers"),
            "shared_bytes": body.get("shared_mem_bytes"),
            "compute_capability": body.get("binary_version") or 0,
        }
    )
    wanted_id, stream, shared, local = (
        fields.integer(key, body.get(key) or 0)
        for key in ("id", "stream_id", "shared_mem_base_addr", "local_mem_base_addr")
    )
    source = kernel_path(folder, fields.text("trace_file", body.get("trace_file")), (".msgpack",))
    convert = partial(_convert, source, kernel, Windows(shared, local))
    trace.add_launch(wanted_id, stream, ForeignKernel(source, kernel, convert))


def _records(source: Path) -> Iterator[tuple[Dim3, _Record]]:
    with source.open("rb") as file:
        values = msgpack.Unpacker(file, max_buffer_size=2**20, use_list=False)
        number = 0
        try:
            for number in range(1, values.read_array_header() + 1):  # noqa: B007
                row = fields.sequence("the record", values.unpack())
                # Later versions put the device and the SM before the block.
                start = next((at for at, value in enumerate(row[:5]) if isinstance(value, tuple)), 0)
                if not start or len(row) < start + len(_Record._fields):
                    raise ValueError(f"its {len(row)} fields are not those of a GPUcachesim record")
                record = _Record(*row[start : start + len(_Record._fields)])
                yield fields.dim3("block", record.block, 0), record
        except msgpack.OutOfData:
            raise ValueError(f"record {number}: the file ends early") from None
        except (msgpack.UnpackException, ValueError) as error:
            if not number:
                raise ValueError("this is not a GPUcachesim kernel file: no array of records") from None
            raise ValueError(f"record {number}: {str(error) or 'not valid msgpack'}") from None
        if values.read_bytes(1):
            raise ValueError(f"byte {values.tell() - 1}: there is data after the last record")


def _convert(source: Path, kernel: Kernel, windows: Windows, destination: Path, progress: Progress) -> None:
    """Older files are in order of execution, so blocks wait in a scratch file to be sorted."""
    encoder = _Encoder(kernel, windows)
    with located(source), Shelf[bytes](destination.parent) as shelf:
        remaining = Counter(position for position, _ in _records(source))
        for number, (position, record) in enumerate(_records(source), 1):
            try:
                linear_id(position, kernel.grid)
                encoder.add(position, record)
            except ValueError as error:
                raise ValueError(f"record {number}: {error}") from None
            remaining[position] -= 1
            if not remaining[position]:
                shelf.put(position, encode_block(position, encoder.blocks.pop(position)))
                progress(1)
        kernel = replace(kernel, memory_only=not encoder.saw_arithmetic)
        with KernelWriter(destination, kernel, encoder.table.instructions) as writer:
            for position in sorted(remaining, key=lambda position: linear_id(position, kernel.grid)):
                writer.add_blocks(shelf.get(position))


class _Encoder:
    def __init__(self, kernel: Kernel, windows: Windows) -> None:
        self.table = StaticTable()
        self.saw_arithmetic = False
        self.blocks: dict[Dim3, list[WarpEncoder]] = defaultdict(
            lambda: [WarpEncoder() for _ in range(kernel.warps_per_block)]
        )
        self._windows = windows
        self._indices: dict[str, int] = {}

    def add(self, position: Dim3, record: _Record) -> None:
        warps = self.blocks[position]
        warp = warps[fields.integer("the warp", record.warp, high=len(warps) - 1)]
        mask = fields.integer("the mask", record.mask, high=ALL_LANES)
        key = repr(record[_Record._fields.index("width") : _Record._fields.index("mask")])
        if (index := self._indices.get(key)) is None:
            index = self._indices[key] = self._static_index(record)
        warp.execute(index, mask)
        instruction = self.table.instructions[index]
        if mask and instruction.record:
            warp.add(index, mask, self._access(instruction.space, mask, record.addresses))

    def _static_index(self, record: _Record) -> int:
        opcode, space = fields.text("the opcode", record.opcode), fields.text("the space", record.space)
        if space == "None" and not opcode.startswith(("EXIT", "BAR", "MEMBAR")):
            self.saw_arithmetic = True
        return self.table.index(
            fields.integer("the offset", record.pc),
            opcode,
            _registers(record.destinations, record.destination_count),
            _registers(record.sources, record.source_count),
            (fields.integer("the width", record.width) or 4) if record.is_memory else 0,
            _SPACES.get(space, Space.GENERIC),
        )

    def _access(self, declared: Space, mask: int, listed: object) -> Access:
        addresses = fields.sequence("the addresses", listed, 32)
        by_lane = {lane: fields.integer("an address", addresses[lane]) for lane in lanes_of(mask)}
        # Zero means no address, but where addresses are offsets it is a real one.
        if declared in (Space.GLOBAL, Space.GENERIC, Space.TEXTURE):
            by_lane = {lane: address for lane, address in by_lane.items() if address}
        space = self._windows.space_of(declared, next(iter(by_lane.values()), 0))
        offsets = tuple(within(space, address) for address in by_lane.values())
        return Access(space, offsets, sum(1 << lane for lane in by_lane))


def _registers(numbers: object, count: object) -> list[str]:
    listed = fields.sequence("the registers", numbers)
    used = listed[: fields.integer("the number of registers", count, high=len(listed))]
    return [f"R{fields.integer('a register', number, high=255)}" for number in used]

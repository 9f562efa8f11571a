"""PyTorch memory snapshots: pickles of plain containers, from torch.cuda.memory._dump_snapshot."""

import pickle
from typing import IO, Any, NoReturn

from runner.memory.logs.model import AllocationLog, LogBuilder

_HOW_TO_RECORD = (
    "Call torch.cuda.memory._record_memory_history() before the program allocates, "
    "and torch.cuda.memory._dump_snapshot(FILE) at its end."
)


class _PlainUnpickler(pickle.Unpickler):
    """A pickle can only run code by naming a global, so this refuses every one."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise _NamesCode(f"{module}.{name}"[:80])


class _NamesCode(Exception):
    pass


def read_snapshot(file: IO[bytes]) -> AllocationLog:
    segments, traces = _parts(_unpickle(file))
    recorded = [device for device, trace in enumerate(traces) if trace]
    if not recorded:
        raise ValueError(f"this snapshot holds no history of allocations. {_HOW_TO_RECORD}")
    device = max(recorded, key=lambda device: len(traces[device]))
    builder = LogBuilder()
    for number, entry in enumerate(traces[device], 1):
        try:
            _add_entry(builder, entry)
        except ValueError as error:
            raise ValueError(f"entry {number} of device {device}: {error}") from None
    for number, segment in enumerate(segments, 1):
        try:
            if _field(segment, "device", int, 0) == device:
                _add_live_blocks(builder, segment)
        except ValueError as error:
            raise ValueError(f"segment {number}: {error}") from None
    choice = f"The snapshot has the history of {len(recorded)} GPUs. The longest, of GPU {device}, is used."
    return builder.finish([choice] if len(recorded) > 1 else [])


def _unpickle(file: IO[bytes]) -> object:
    try:
        return _PlainUnpickler(file).load()
    except _NamesCode as error:
        raise ValueError(
            f"this pickle names the code {str(error)!r}, which was not run. A PyTorch memory snapshot holds "
            "only plain data, so this is something else."
        ) from None
    except OSError:
        raise
    except Exception as error:  # the unpickler raises whatever the damage happens to cause
        cause = str(error)[:80] or type(error).__name__
        raise ValueError(f"the pickle is truncated or damaged ({cause})") from None


def _parts(snapshot: object) -> tuple[list[Any], list[list[Any]]]:
    if isinstance(snapshot, list) and all(isinstance(item, dict) and "blocks" in item for item in snapshot):
        return snapshot, []  # torch.cuda.memory_snapshot() gives only the segments
    if not (isinstance(snapshot, dict) and snapshot.keys() & {"segments", "device_traces"}):
        raise ValueError(
            f"this pickle is not a PyTorch memory snapshot: it has no segments. {_HOW_TO_RECORD}"
        )
    traces = _field(snapshot, "device_traces", list, [])
    if not all(isinstance(trace, list) for trace in traces):
        raise ValueError("device_traces is not a list for each device")
    return _field(snapshot, "segments", list, []), traces


def _add_entry(builder: LogBuilder, entry: object) -> None:
    # A free is listed twice, and its memory returns at the second. segment_* entries are PyTorch's answers.
    action = _field(entry, "action", str)
    if action in ("alloc", "free_completed"):
        add = builder.allocate if action == "alloc" else builder.free
        add(_field(entry, "addr", int), _field(entry, "size", int), _field(entry, "stream", int, 0))
    elif action == "oom":
        builder.leave_out("requests that failed when it was recorded")


def _add_live_blocks(builder: LogBuilder, segment: object) -> None:
    address, stream = _field(segment, "address", int, 0), _field(segment, "stream", int, 0)
    for block in _field(segment, "blocks", list):
        # Older releases give neither a block's address nor its requested size.
        address, size = _field(block, "address", int, address), _field(block, "size", int, 0)
        if _field(block, "state", str).startswith("active"):
            builder.still_live(address, _field(block, "requested_size", int, size), stream)
        address += size


def _field(record: object, name: str, kind: type, default: object = None) -> Any:
    value = record.get(name, default) if isinstance(record, dict) else None
    if type(value) is not kind or (isinstance(value, int) and not -(1 << 63) <= value < 1 << 64):
        raise ValueError(f"{name} is missing or is not {'a 64-bit ' if kind is int else 'a '}{kind.__name__}")
    return value

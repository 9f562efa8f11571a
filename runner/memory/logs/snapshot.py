"""PyTorch memory snapshots, from torch.cuda.memory._dump_snapshot: their parts, and the choice of a GPU."""

from collections import defaultdict
from dataclasses import replace
from typing import IO, Any

from runner.collector import no_garbage_collection
from runner.errors import prefixed
from runner.memory.logs import model
from runner.memory.logs.model import AllocationLog
from runner.memory.logs.plain_pickle import load_plain
from runner.memory.logs.snapshot_gpu import HOW_TO_RECORD, SEGMENT_ACTIONS, field, read_gpu
from runner.units import format_size

_MAX_GPUS = 1024


def read_snapshot(file: IO[bytes], gpu: int | None = None) -> AllocationLog:
    with no_garbage_collection():
        segments, traces, settings = _parts(load_plain(file))
        recorded = [device for device, trace in enumerate(traces) if trace]
        if not recorded:
            raise ValueError(f"this snapshot holds no history of allocations. {HOW_TO_RECORD}")
        if gpu is not None and gpu not in recorded:
            names = ", ".join(map(str, recorded))
            raise ValueError(f"it has no history of GPU {gpu}. Choose workload.gpu from {names}.")
        chosen = max(recorded, key=lambda device: len(traces[device])) if gpu is None else gpu
        by_device = _by_device(segments)
        log = read_gpu(chosen, traces[chosen], by_device[chosen], settings)
    if gpu is None and len(recorded) > 1:
        choice = (
            f"The snapshot has the history of {len(recorded)} GPUs. The longest, of GPU {chosen}, is used. "
            "workload.gpu picks another."
        )
        log = replace(log, notes=(choice, *log.notes))
    return replace(log, warnings=(*_other_gpus(chosen, dict(enumerate(traces)), by_device), *log.warnings))


def _parts(snapshot: object) -> tuple[list[Any], list[list[Any]], dict[str, object]]:
    if isinstance(snapshot, list) and all(isinstance(item, dict) and "blocks" in item for item in snapshot):
        return snapshot, [], {}  # torch.cuda.memory_snapshot() gives only the segments
    if not (isinstance(snapshot, dict) and snapshot.keys() & {"segments", "device_traces"}):
        raise ValueError(f"this pickle is not a PyTorch memory snapshot: it has no segments. {HOW_TO_RECORD}")
    traces = field(snapshot, "device_traces", list, [])
    if len(traces) > _MAX_GPUS or not all(isinstance(trace, list) for trace in traces):
        raise ValueError("device_traces is not a list for each device")
    if sum(map(len, traces)) > 4 * model.MAX_EVENTS:
        raise ValueError(f"it has more than {4 * model.MAX_EVENTS:,} entries. Record a shorter history")
    return field(snapshot, "segments", list, []), traces, field(snapshot, "allocator_settings", dict, {})


def _by_device(segments: list[Any]) -> defaultdict[int, dict[int, Any]]:
    """Each device's segments, by their number in the file."""
    found: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    blocks = 0
    for number, segment in enumerate(segments, 1):
        with prefixed(f"segment {number}"):
            field(segment, "total_size", int, 0)
            found[field(segment, "device", int, 0)][number] = segment
            blocks += 1 + len(field(segment, "blocks", list, []))
    if blocks > 2 * model.MAX_EVENTS:
        raise ValueError(f"its segments have more than {2 * model.MAX_EVENTS:,} blocks")
    return found


def _other_gpus(chosen: int, traces: dict[int, list[Any]], segments: dict[int, dict[int, Any]]) -> list[str]:
    others = sorted({*segments, *(device for device, trace in traces.items() if trace)} - {chosen})
    if not others:
        return []
    summaries = {
        device: _summary(traces.get(device, []), segments.get(device, {})) for device in (chosen, *others)
    }
    warnings = [
        f"GPU {device} ran out of memory, and this is GPU {chosen}. To see why, add workload.gpu={device}."
        for device in others
        if summaries[device][1]
    ]
    fullest = max(others, key=lambda device: summaries[device][0])
    (most, failed), own = summaries[fullest], summaries[chosen][0]
    if most > own and not failed:
        offer = f"Add workload.gpu={fullest}." if traces.get(fullest) else "It has no history."
        warnings.append(
            f"GPU {fullest} reserved more memory than GPU {chosen}: {format_size(most)} against "
            f"{format_size(own)}. {offer}"
        )
    return warnings


def _summary(trace: list[Any], segments: dict[int, Any]) -> tuple[int, bool]:
    """The peak of reserved bytes, and whether a request failed. Damaged entries are passed over."""
    peak = reserved = sum(segment.get("total_size", 0) for segment in segments.values())
    failed = False
    for entry in reversed(trace):
        if isinstance(entry, dict) and isinstance(action := entry.get("action"), str):
            failed |= action == "oom"
            if action in SEGMENT_ACTIONS and type(size := entry.get("size")) is int:
                reserved += -size if SEGMENT_ACTIONS[action].adds else size
                peak = max(peak, reserved)
    return peak, failed

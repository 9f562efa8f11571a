"""One GPU's part of a PyTorch memory snapshot, however its history was recorded."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from runner.errors import prefixed
from runner.memory.logs.model import AllocationLog, LogBuilder
from runner.memory.logs.recording import (
    DEFAULT_POOL,
    DelayedFree,
    FailureDetail,
    PoolId,
    Recording,
    Segment,
    SegmentChange,
    Stack,
    same_stack,
)
from runner.units import MAX_SIZE

HOW_TO_RECORD = (
    "Call torch.cuda.memory._record_memory_history() with no arguments before the program allocates, "
    "and torch.cuda.memory._dump_snapshot(FILE) at its end."
)
_NO_STACK: Stack = []


class SegmentAction(NamedTuple):
    adds: bool
    expandable: bool


SEGMENT_ACTIONS = {
    "segment_alloc": SegmentAction(adds=True, expandable=False),
    "segment_free": SegmentAction(adds=False, expandable=False),
    "segment_map": SegmentAction(adds=True, expandable=True),
    "segment_unmap": SegmentAction(adds=False, expandable=True),
}


def read_gpu(
    gpu: int, trace: list[Any], segments: dict[int, Any], settings: dict[str, object]
) -> AllocationLog:
    """`segments` holds those of this GPU, by their number in the file."""
    state = _FinalState(segments)
    actions = Counter(
        entry["action"] for entry in trace if isinstance(entry, dict) and type(entry.get("action")) is str
    )
    # With no completed free, each requested one is either still waiting or lost its second entry.
    skipped = not actions["free_completed"] and actions["free_requested"] > len(state.waiting)
    reader = _TraceReader(completions_skipped=skipped)
    for number, entry in enumerate(trace, 1):
        try:
            reader.add(entry)
        except ValueError as error:
            raise ValueError(f"entry {number} of device {gpu}: {error}{_advice(actions)}") from None
    builder = reader.builder
    if len(trace) == 1 and not (actions["alloc"] and len(state.live) <= 1):
        raise ValueError(
            "its history has one entry, which is all that _record_memory_history(True) keeps. "
            f"{HOW_TO_RECORD}"
        )
    if not builder.position:
        raise ValueError(f"it records no allocation and no free. {HOW_TO_RECORD}")
    if not _has_frees(actions) and any(builder.block_at(start) is not None for start in state.idle):
        raise ValueError(f"blocks that its history never frees are free at its end.{_advice(actions)}")
    for address, size, stream, stack in state.live:
        if not (skipped and address in state.waiting):
            builder.still_live(address, size, stream)
        reader.note_stack(stack)
    delayed = reader.delayed_frees(state.waiting, requests_skipped=not actions["free_requested"])
    numbered = [segment._replace(stream=builder.stream_number(segment.stream)) for segment in state.segments]
    recording = Recording(gpu, reader.marks, delayed, numbered, reader.stacks, settings)
    warnings = [] if actions["alloc"] else [f"The history has frees but no allocation.{_advice(actions)}"]
    notes = ["The history has no free_completed, so no free is taken to wait for another stream."] * skipped
    return replace(builder.finish(notes), recording=recording, warnings=tuple(warnings))


def _has_frees(actions: Counter[str]) -> bool:
    return bool(actions["free_requested"] or actions["free_completed"])


def _advice(actions: Counter[str]) -> str:
    if actions["alloc"] and _has_frees(actions):
        return ""
    return f" Did skip_actions leave out {'the frees' if actions['alloc'] else 'alloc'}? {HOW_TO_RECORD}"


class _FinalState:
    def __init__(self, segments: dict[int, Any]) -> None:
        self.segments: list[Segment] = []
        self.live: list[tuple[int, int, int, Stack]] = []  # address, size, stream and stack
        self.waiting: set[int] = set()  # the addresses that are freed, but in use on another stream
        self.idle: list[int] = []
        for number, segment in segments.items():
            with prefixed(f"segment {number}"):
                self._add(segment)

    def _add(self, segment: Any) -> None:
        address, stream = field(segment, "address", int, 0), field(segment, "stream", int, 0)
        pool, expandable = _pool(segment, "segment_pool_id"), segment.get("is_expandable") is True
        self.segments.append(
            Segment(address, _size(segment, "total_size"), stream, pool or DEFAULT_POOL, expandable)
        )
        for block in field(segment, "blocks", list):
            # Older releases give neither a block's address nor its requested size.
            address, size = field(block, "address", int, address), field(block, "size", int, 0)
            if (state := field(block, "state", str)).startswith("active"):
                self.live.append((address, field(block, "requested_size", int, size), stream, _stack(block)))
                if state != "active_allocated":
                    self.waiting.add(address)
            else:
                self.idle.append(address)
            address += size


class _TraceReader:
    """A free is listed twice, and its memory returns at the second, unless skip_actions left that out."""

    def __init__(self, completions_skipped: bool) -> None:
        self.builder = LogBuilder()
        self.marks: list[FailureDetail | SegmentChange] = []
        self.stacks: list[Stack] = []
        self._completions_skipped = completions_skipped
        self._requested: dict[int, tuple[int, Stack]] = {}  # position and stack, by address
        self._delayed: list[DelayedFree] = []
        self._unannounced: list[int] = []

    def add(self, entry: Any) -> None:
        action, builder = field(entry, "action", str), self.builder
        if action == "alloc":
            builder.allocate(*_request(entry))
            self.note_stack(_stack(entry))
        elif action == "free_requested":
            self._requested[field(entry, "addr", int)] = builder.position, _stack(entry)
            if self._completions_skipped:
                self._free(entry)
        elif action == "free_completed":
            self._free(entry)
        elif action == "oom":
            failure = builder.fail(field(entry, "size", int), field(entry, "stream", int, 0))
            device_free = _size(entry, "device_free") if "device_free" in entry else None
            self.marks.append(FailureDetail(failure, _stack(entry), device_free))
        elif action in SEGMENT_ACTIONS:
            where = field(entry, "addr", int), _size(entry, "size")
            stream, pool = builder.stream_number(field(entry, "stream", int, 0)), _pool(entry, "pool_id")
            self.marks.append(
                SegmentChange(builder.position, *SEGMENT_ACTIONS[action], *where, stream, pool, _stack(entry))
            )

    def note_stack(self, stack: Stack) -> None:
        """Of the block that the builder has just made, if it made one."""
        if len(self.stacks) < self.builder.block_count:
            self.stacks.append(stack)

    def delayed_frees(self, waiting: set[int], requests_skipped: bool) -> list[DelayedFree]:
        found = self._delayed + [DelayedFree(0, block) for block in self._unannounced if not requests_skipped]
        for address in self._requested.keys() & waiting:
            if (block := self.builder.block_at(address)) is not None:
                found.append(DelayedFree(self._requested[address][0], block))
        return sorted(found)

    def _free(self, entry: Any) -> None:
        builder, (address, size, stream) = self.builder, _request(entry)
        position, known = builder.position, builder.block_at(address)
        block = builder.block_count if known is None else known
        builder.free(address, size, stream)
        if known is None:
            self.note_stack(_NO_STACK)
        requested = self._requested.pop(address, None)
        if builder.position == position:
            return
        if requested is None:
            if known is None:
                self._unannounced.append(block)
        elif requested[0] != position or not same_stack(requested[1], _stack(entry)):
            # A later request completes a delayed free, under its own stack.
            self._delayed.append(DelayedFree(requested[0], block))


def field(record: object, name: str, kind: type, default: object = None) -> Any:
    value = record.get(name, default) if isinstance(record, dict) else None
    if type(value) is not kind or (isinstance(value, int) and not -(1 << 63) <= value < 1 << 64):
        raise ValueError(f"{name} is missing or is not {'a 64-bit ' if kind is int else 'a '}{kind.__name__}")
    return value


def _request(entry: dict[str, Any]) -> tuple[int, int, int]:
    """Its address, size and stream. There are millions, so the usual ones are checked in one step."""
    address, size, stream = entry.get("addr"), entry.get("size"), entry.get("stream", 0)
    if (
        type(address) is int
        and type(size) is int
        and type(stream) is int
        and not (address | size | stream) >> 64
    ):
        return address, size, stream
    return field(entry, "addr", int), field(entry, "size", int), field(entry, "stream", int, 0)


def _size(record: object, name: str) -> int:
    size: int = field(record, name, int, 0)
    if not 0 <= size <= MAX_SIZE:
        raise ValueError(f"{name} is {size}, which is not a size")
    return size


def _stack(record: dict[str, Any]) -> Stack:
    frames = record.get("frames")
    return frames if type(frames) is list else _NO_STACK


def _pool(record: dict[str, Any], name: str) -> PoolId | None:
    match record.get(name):
        case None:
            return None
        case (int(first), int(second)):
            return first, second
    raise ValueError(f"{name} is not a pair of numbers")

"""From an allocation log to the history that the model plays."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from runner.errors import prefixed
from runner.memory.caching.extents import SegmentHistory
from runner.memory.caching.history import BLOCK, KIND, OWNER, STREAM, Event, History, Kind
from runner.memory.caching.layout import starting_layout
from runner.memory.caching.releases import Releases
from runner.memory.caching.settings import recorded_settings
from runner.memory.logs import AllocationLog
from runner.memory.logs.recording import FailureDetail, Recording, SegmentChange
from runner.units import MAX_SIZE, format_size

_ADDRESS_MASK = (1 << 60) - 1


def history_of(log: AllocationLog) -> History:
    """Raises ValueError for a log that cannot be modelled."""
    if not log.allocations and not log.failures:
        raise ValueError(" ".join(["it has no request to model.", *log.warnings]))
    if log.peak_live_bytes > MAX_SIZE:
        raise ValueError(f"more than {format_size(MAX_SIZE)} is live at once")
    if log.recording is not None:
        return _snapshot_history(log, log.recording)
    rows = _rows(log)
    return History(log, *_merged(log, rows, _failure_events(log, rows)))


def _snapshot_history(log: AllocationLog, recording: Recording) -> History:
    segments = SegmentHistory(recording, began_empty=not log.prelude)
    kinds = {part.expandable for part in recording.segments} | {part.expandable for part in segments.changes}
    with prefixed("its allocator_settings cannot be read"):
        settings = recorded_settings(
            recording.settings,
            True in kinds or (not kinds and recording.settings.get("expandable_segments") is True),
        )
    releases = Releases(log, recording, segments, settings)
    rows = _rows(log)
    rows[:, OWNER] = np.array(releases.block_owners())[log.blocks]
    delayed = [(free.position, Event(Kind.FREE_LATER, free.block)) for free in recording.delayed_frees]
    # A release completes the delayed frees, so one that is still delayed at the same position came after it.
    events, numbers = _merged(log, rows, [*releases.events(), *_failure_events(log, rows), *delayed])

    doubts = []
    if settings.left_out:
        doubts.append(f"The recording's {', '.join(settings.left_out)} is not modelled, and was left out.")
    if not segments.complete:
        doubts.append(
            "The snapshot lacks part of its segments' history, so the model may be wrong about calls of "
            "empty_cache(). Record it without skip_actions."
        )
    began_late = segments.at_start and not segments.additions_skipped
    start = starting_layout(log, segments, settings, releases.owner) if began_late else []
    trusted = segments.complete and start is not None and any(segments.reserved)
    details = [mark for mark in recording.marks if isinstance(mark, FailureDetail)]
    history = History(
        log,
        events,
        numbers,
        start if trusted and start else [],
        settings,
        [*recording.stacks, details[-1].stack if details else []],
        max(segments.reserved) if trusted else None,
        doubts=tuple(doubts),
    )
    if history.ends_in_failure and history.recorded_peak is not None:
        capacity, is_exact = _known_capacity(recording, segments, details[-1])
        return replace(history, recorded_capacity=capacity, capacity_is_exact=is_exact)
    return history


def _known_capacity(recording: Recording, segments: SegmentHistory, fatal: FailureDetail) -> tuple[int, bool]:
    """The peak, or more if the driver refused and had some left; and whether it was the driver."""
    before = recording.marks[: next(at for at, mark in enumerate(recording.marks) if mark is fatal)]
    reserved = segments.reserved[sum(isinstance(mark, SegmentChange) for mark in before)]
    driver_refused = fatal.device_free is not None and fatal.device_free < fatal.failure.size
    return max(*segments.reserved, reserved + (fatal.device_free or 0) * driver_refused), driver_refused


def _rows(log: AllocationLog) -> NDArray[np.int64]:
    # A log with no addresses gets what the driver usually gives: each new segment below the last.
    addresses = (
        (log.addresses & _ADDRESS_MASK).astype(np.int64)[log.blocks] if len(log.addresses) else -log.blocks
    )
    kinds = np.where(log.allocates, Kind.ALLOCATE, Kind.FREE)
    return np.stack([kinds, log.blocks, log.sizes, log.streams, np.zeros_like(kinds), addresses], axis=1)


def _failure_events(log: AllocationLog, rows: NDArray[np.int64]) -> list[tuple[int, Event]]:
    events = [(failure.position, Event(Kind.CAUGHT_FAILURE)) for failure in log.failures]
    if last := log.fatal_failure:
        # If the request before it was captured on the same stream, the capture is taken to be still going on.
        before = rows[log.allocates][-1]
        owner = int(before[OWNER]) if before[STREAM] == last.stream else 0
        events[-1] = last.position, Event(Kind.FATAL_REQUEST, log.block_count, last.size, last.stream, owner)
    return events


def _merged(
    log: AllocationLog, rows: NDArray[np.int64], extras: list[tuple[int, Event]]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows with each extra before the event at its position, and their numbers."""
    positions = np.array([position for position, _ in extras], np.int64)
    places = np.arange(len(log)) - log.prelude
    # Three slots for each place: the extras, the event, and the frees that are put off until after it.
    order = np.concatenate([3 * places + 1, 3 * positions])
    delayed = {event.block for _, event in extras if event.kind == Kind.FREE_LATER}
    for position, event in extras:
        if event.kind in (Kind.RECORDED_RETRY, Kind.FATAL_REQUEST):
            # It may have waited for these. A model that is handed them first would not run short at all.
            at = log.prelude + position - 1
            while at >= log.prelude and rows[at, KIND] == Kind.FREE and rows[at, BLOCK] in delayed:
                order[at], at = 3 * position + 2, at - 1
    added = np.array([event for _, event in extras], object).reshape(-1, len(Event._fields)) & _ADDRESS_MASK
    sorting = np.argsort(order, kind="stable")
    numbers = np.concatenate([places, positions])[sorting] + 1
    return np.concatenate([rows, added.astype(np.int64)])[sorting], np.maximum(numbers, 0)

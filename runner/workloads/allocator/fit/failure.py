"""Which request fails, and why."""

from runner.memory.caching.history import BLOCK, KIND, SIZE, History, Kind
from runner.memory.caching.model import Outcome
from runner.memory.caching.sites import last_site_before, site_of
from runner.units import format_size
from runner.workloads.allocator.limit import Limit


def failure(history: History, outcome: Outcome) -> str:
    row = outcome.failed_row
    if row is None or not history.event_number(row):
        return "What it held when the recording began is already more."
    which = "as in the recording, " if history.events[row, KIND] == Kind.FATAL_REQUEST else ""
    return f"It fails {which}{request(history, row)}."


def request(history: History, row: int) -> str:
    block, size = history.events[row, [BLOCK, SIZE]].tolist()
    if site := site_of(history, block):
        source = f", from {site}"
    elif site := last_site_before(history, row):
        source = f" with no Python stack, as in a backward pass. The last request with one came from {site}"
    else:
        source = ""
    return f"at event {history.event_number(row):,}, asking for {format_size(size)}{source}"


def cause(history: History, outcome: Outcome, limit: Limit) -> str:
    row, peak = outcome.failed_row, history.peak_needed_bytes
    assert row is not None and limit.size is not None
    if peak > limit.size and not (limit.given or history.capacity_is_exact):
        return (
            f"The cause is live memory, unless the run was allowed the {format_size(peak)} that its tensors "
            "alone need. The snapshot does not tell its cap: give that as workload.capacity."
        )
    if peak > limit.size:
        return (
            f"The cause is live memory: its tensors alone need {format_size(peak)}, which no setting changes."
        )
    if not history.event_number(row):
        return f"The cause is fragmentation: its tensors alone never need more than {format_size(peak)}."
    live = int(history.needed_bytes[row] - history.events[row, SIZE])
    unusable = {
        "free in pieces that it can neither use nor release": (
            outcome.reserved - outcome.used - outcome.cached_in_private_pools
        ),
        "idle in graphs' private pools": outcome.cached_in_private_pools,
        "lost to rounding": outcome.used - live,
    }
    parts = [
        f"{format_size(size)} is {how}"
        for how, size in unusable.items()
        if 20 * size > outcome.reserved - live
    ]
    return f"The cause is fragmentation: {' and '.join([f'only {format_size(live)} is live then', *parts])}."

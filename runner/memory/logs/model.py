"""What every log is read into."""

from array import array
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from runner.memory.logs.recording import Failure, Recording
from runner.units import MAX_SIZE, format_size

MAX_EVENTS = 10_000_000
MAX_STREAMS = 4096
MAX_FAILURES = 100_000
FAILED_REQUESTS = "requests that failed when it was recorded"


@dataclass(frozen=True)
class AllocationLog:
    """Events in order, an array for each field. Blocks and streams are numbered from 0.

    The first `prelude` events are not timed or counted. They allocate what was live when the recording
    began, or warm the allocator up.
    """

    allocates: NDArray[np.bool_]  # False for a free
    blocks: NDArray[np.int64]
    sizes: NDArray[np.int64]
    streams: NDArray[np.int64]
    prelude: int = 0
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()  # which are not among the events
    addresses: NDArray[np.uint64] = field(default_factory=lambda: np.zeros(0, np.uint64))  # by block
    recording: Recording | None = None  # what else a PyTorch snapshot tells

    def __len__(self) -> int:
        return len(self.allocates)

    @property
    def allocations(self) -> int:
        return int(self.allocates[self.prelude :].sum())

    @property
    def frees(self) -> int:
        return len(self) - self.prelude - self.allocations

    @property
    def block_count(self) -> int:
        return int(self.blocks.max()) + 1

    @property
    def stream_count(self) -> int:
        return int(self.streams.max()) + 1

    @property
    def live_bytes(self) -> NDArray[np.int64]:
        """After each event."""
        return np.cumsum(np.where(self.allocates, self.sizes, -self.sizes))

    @property
    def peak_live_bytes(self) -> int:
        return int(self.live_bytes.max())

    @property
    def fatal_failure(self) -> Failure | None:
        """The last failed request, unless the program went on to make another."""
        if not self.failures or self.allocates[self.prelude + self.failures[-1].position :].any():
            return None
        return self.failures[-1]

    @property
    def caught_failures(self) -> tuple[Failure, ...]:
        return self.failures[:-1] if self.fatal_failure else self.failures

    def with_fatal_request(self) -> "AllocationLog":
        """The events as they would have been, had the request that ended the recording been served."""
        if not (fatal := self.fatal_failure):
            return self
        at = self.prelude + fatal.position
        return replace(
            self,
            allocates=np.insert(self.allocates, at, True),
            blocks=np.insert(self.blocks, at, self.block_count),
            sizes=np.insert(self.sizes, at, fatal.size),
            streams=np.insert(self.streams, at, fatal.stream),
        )

    def describe(self, event: int) -> str:
        size = int(self.sizes[event])
        where = (
            f"event {event - self.prelude + 1} of {len(self) - self.prelude}"
            if event >= self.prelude
            else "a step before the first timed event"
        )
        live = format_size(int(self.live_bytes[event]) - size)
        return f"{where}, which allocates {size} bytes ({format_size(size)}) with {live} live"


class LogBuilder:
    """Turns events that name addresses, which are reused, into events that name blocks.

    It raises ValueError for events that no program can have made.
    """

    def __init__(self) -> None:
        self._events = array("q")  # four numbers each, as in AllocationLog
        self._inherited = array("q")
        self._live: dict[int, tuple[int, int]] = {}  # block and size, by address
        self._seen: set[int] = set()
        self._streams: dict[Hashable, int] = {}
        self._addresses = array("Q")
        self._failures: list[Failure] = []
        self._left_out: dict[str, int] = {}

    @property
    def position(self) -> int:
        """How many events there have been."""
        return len(self._events) // 4

    @property
    def block_count(self) -> int:
        return len(self._addresses)

    def block_at(self, address: int) -> int | None:
        return self._live[address][0] if address in self._live else None

    def allocate(self, address: int, size: int, stream: Hashable) -> None:
        if size == 0:
            self.leave_out("requests for no bytes")
        elif address in self._live:
            raise ValueError(f"{address:#x} is allocated again with no free between. Are events missing?")
        else:
            self._add_block(self._events, address, size, stream)

    def free(self, address: int, size: int | None, stream: Hashable) -> None:
        """`size`, if the log gives it here, tells of a block that is older than the recording."""
        if size == 0 or (address == 0 and address not in self._live):
            return
        if address not in self._live:
            if size is None:
                self.leave_out("frees of blocks that it does not list")
                return
            if address in self._seen:
                raise ValueError(
                    f"{address:#x} is freed again with no allocation between. Are events missing?"
                )
            self._add_block(self._inherited, address, size, stream)
        self._events.extend((False, *self._live.pop(address), self.stream_number(stream)))

    def still_live(self, address: int, size: int, stream: Hashable) -> None:
        """A block that was live after the last event. If no event names it, it was live all along."""
        if size and address not in self._seen:
            self._add_block(self._inherited, address, size, stream)

    def fail(self, size: int, stream: Hashable) -> Failure:
        """A request that ran out of memory when it was recorded."""
        if len(self._failures) >= MAX_FAILURES:
            raise ValueError(f"it has more than {MAX_FAILURES:,} failed requests")
        self.leave_out(FAILED_REQUESTS)
        # A request for more than any machine has fails like one for the largest size.
        self._failures.append(Failure(self.position, min(max(size, 1), MAX_SIZE), self.stream_number(stream)))
        return self._failures[-1]

    def leave_out(self, what: str) -> None:
        self._left_out[what] = self._left_out.get(what, 0) + 1

    def finish(self, notes: Iterable[str] = ()) -> AllocationLog:
        if not self._events:
            raise ValueError("it records no allocation and no free")
        allocates, blocks, sizes, streams = np.array(self._inherited + self._events).reshape(-1, 4).T.copy()
        if np.cumsum(np.where(allocates, sizes, -sizes), dtype=np.float64).max() > 1 << 62:
            raise ValueError("more bytes are live at once than an address space has")
        notes = [*notes, *(f"Left out of the log: {what} ({n})." for what, n in self._left_out.items())]
        if inherited := len(self._inherited) // 4:
            notes.append(
                f"The recording began late. The {inherited} blocks ({format_size(sizes[:inherited].sum())}) "
                "known to be live by then are allocated first: they count in the peaks, but are not timed."
            )
        return AllocationLog(
            allocates.astype(bool),
            blocks,
            sizes,
            streams,
            inherited,
            tuple(notes),
            failures=tuple(self._failures),
            addresses=np.array(self._addresses, np.uint64),
        )

    def _add_block(self, events: "array[int]", address: int, size: int, stream: Hashable) -> None:
        if not 0 < size <= MAX_SIZE:
            raise ValueError(f"the size {size} is not between 0 and {format_size(MAX_SIZE)}")
        if len(events) >= 4 * MAX_EVENTS:
            raise ValueError(f"it has more than {MAX_EVENTS:,} events. Record a shorter part of the program")
        block = len(self._addresses)
        events.extend((True, block, size, self.stream_number(stream)))
        self._live[address] = block, size
        self._seen.add(address)
        self._addresses.append(address % (1 << 64))

    def stream_number(self, stream: Hashable) -> int:
        number = self._streams.setdefault(stream, len(self._streams))
        if number >= MAX_STREAMS:
            raise ValueError(f"it uses more than {MAX_STREAMS} streams")
        return number

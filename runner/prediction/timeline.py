"""What a program asked of the GPU within its region, and when. Times are nanoseconds from the first call."""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct

from runner.traces import Device, Kernel

Count = Annotated[int, Meta(ge=0)]

CallKind = Literal[
    "launch",
    "graph",
    "copy",
    "blocking_copy",
    "memset",
    "record",
    "wait",
    "stream_sync",
    "event_sync",
    "device_sync",
]
WorkKind = Literal["kernel", "upload", "download", "device_copy", "memset"]


class Call(Struct, frozen=True, array_like=True):
    """A driver call on the host."""

    kind: CallKind
    start: int
    end: int
    span: Count = 0  # a program may enter the region several times
    stream: Count = 0  # of a graph, a record, a wait or a stream_sync
    event: Count = 0


class Work(Struct, frozen=True, array_like=True):
    """A kernel, copy or memset on the GPU."""

    kind: WorkKind
    call: Count  # that issued it
    stream: Count
    start: int
    end: int
    kernel: Count = 0  # its place in `Timeline.kernels`
    bytes: Count = 0
    pageable: bool = False

    @property
    def duration(self) -> int:
        return self.end - self.start


class Timeline(Struct, frozen=True, dict=True):
    gpu: Device
    kernels: list[Kernel]  # one for each name and shape
    calls: list[Call]  # in order of their starts
    work: list[Work]  # in order of their calls. A launch's id is its place here
    marked: bool = False  # whether the program marked a region
    warmed: bool = False  # whether it launched anything before that
    peak_bytes: Count = 0
    clock_mhz: Count = 0  # at which the SMs ran, if the region was long enough to tell
    legacy_streams: list[int] = []
    blocking_streams: list[int] = []  # those that take turns with the legacy stream

    def __post_init__(self) -> None:
        for name, figure in vars(self.gpu).items():
            if name != "name" and figure < (name in ("compute_capability", "sm_count", "l2_bytes")):
                raise ValueError(f"its GPU's {name} is {figure}")
        if not self.launches:
            raise ValueError("it holds no kernel launch")
        if any(min(*kernel.grid, *kernel.block, *kernel.cluster) < 1 for kernel in self.kernels):
            raise ValueError("a kernel has an empty grid, block or cluster")
        for number, work in enumerate(self.work):
            is_known = work.call < len(self.calls) and work.kernel < len(self.kernels)
            if not is_known or work.duration <= 0 or work.call < self.work[max(number - 1, 0)].call:
                raise ValueError(f"work {number} is out of order, takes no time, or names what is not there")

    @cached_property
    def launches(self) -> list[int]:
        return [number for number, work in enumerate(self.work) if work.kind == "kernel"]

    def kernel_of(self, launch: int) -> Kernel:
        return self.kernels[self.work[launch].kernel]

    def is_busy(self, time: float, but: int | None = None) -> bool:
        """Whether a kernel was running then, on any stream but that one."""
        return any(
            (place := bisect_right(kernels, (time,))) and kernels[place - 1][1] > time
            for stream, kernels in self._by_stream.items()
            if stream != but
        )

    def has_company(self, launch: int) -> bool:
        work = self.work[launch]
        return any(self.is_busy(work.start + work.duration * part, work.stream) for part in (0.1, 0.5, 0.9))

    @cached_property
    def _by_stream(self) -> dict[int, list[tuple[float, float]]]:
        streams: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for work in sorted((self.work[launch] for launch in self.launches), key=lambda work: work.start):
            streams[work.stream].append((work.start, work.end))
        return streams

"""What a log tells besides its allocations and frees. A `position` is the number of those before it."""

from dataclasses import dataclass
from operator import is_
from typing import NamedTuple

Stack = list[object]  # PyTorch's frames, innermost first, unchecked
PoolId = tuple[int, int]

DEFAULT_POOL: PoolId = (0, 0)
_DEEPEST = 256


class Failure(NamedTuple):
    position: int
    size: int
    stream: int


class FailureDetail(NamedTuple):
    failure: Failure
    stack: Stack
    device_free: int | None  # what the driver still had


class DelayedFree(NamedTuple):
    """The program let go of a block here, but another stream used it until its free."""

    position: int
    block: int


class SegmentChange(NamedTuple):
    position: int
    adds: bool
    expandable: bool
    address: int
    size: int
    stream: int
    pool: PoolId | None  # PyTorch 2.11 does not say
    stack: Stack


class Segment(NamedTuple):
    address: int
    size: int
    stream: int
    pool: PoolId
    expandable: bool


@dataclass(frozen=True)
class Recording:
    """One GPU of a PyTorch snapshot."""

    gpu: int
    marks: list[FailureDetail | SegmentChange]
    delayed_frees: list[DelayedFree]
    segments: list[Segment]  # at the end
    stacks: list[Stack]  # by block
    settings: dict[str, object]


def same_stack(first: Stack, second: Stack) -> bool:
    """PyTorch writes each frame once. Comparing by identity is quick, and safe whatever the lists hold."""
    return first is second or (len(first) == len(second) and all(map(is_, first[:_DEEPEST], second)))

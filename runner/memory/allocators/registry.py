"""Registering an allocator, and opening one by name. docs/allocator-plugins.md is the manual."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from runner.device import Gpu
from runner.memory.allocators.base import Allocator, Unavailable
from runner.memory.operations import Operations
from runner.plugins.registry import PARTS, parts_of

A = TypeVar("A", bound=type[Allocator])

_WORKLOAD = "allocator"


@dataclass(frozen=True)
class AllocatorKind:
    code: Callable[..., Allocator]
    on_host: bool
    needs: str | None

    def takes(self, option: str) -> bool:
        return option in inspect.signature(self.code).parameters


def register_allocator(
    name: str, *, device: Literal["cuda", "host"] = "cuda", needs: str | None = None
) -> Callable[[A], A]:
    """Register a subclass of Allocator as `workload.allocator=NAME`. `needs` is a module that it imports."""
    if name == "all" or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise ValueError(
            f"an allocator cannot be named {name!r}. Use lower-case letters, digits, _ and -, and not all"
        )
    if device not in ("cuda", "host"):
        raise ValueError(f"the device of the allocator {name} is cuda or host, and not {device!r}")

    def add(cls: A) -> A:
        if not (isinstance(cls, type) and issubclass(cls, Allocator)):
            raise TypeError(f"the allocator {name} must be a subclass of runner.Allocator")
        if inspect.isabstract(cls):
            raise TypeError(f"the allocator {name} lacks {', '.join(sorted(cls.__abstractmethods__))}")
        if other := allocator_kinds().get(name):
            raise ValueError(f"the allocator {name} is already registered, by {other.code.__module__}")
        PARTS[_WORKLOAD, name] = AllocatorKind(cls, device == "host", needs)
        return cls

    return add


def allocator_kinds() -> dict[str, AllocatorKind]:
    return parts_of(_WORKLOAD)


def open_allocator(
    name: str,
    operations: Operations,
    release_threshold: int = 0,
    capacity: int | None = None,
    settings: str | None = None,
) -> Allocator:
    """A new one with nothing cached, given the options that it takes. Raises Unavailable with the reason."""
    kind = allocator_kinds()[name]
    if kind.on_host == isinstance(operations.device, Gpu):
        raise Unavailable(f"it does not allocate on {operations.device.label}")
    options = {"release_threshold": release_threshold, "capacity": capacity, "settings": settings}
    return kind.code(operations, **{key: value for key, value in options.items() if kind.takes(key)})

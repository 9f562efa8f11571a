"""Registering a workload, with what it declares about itself."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from runner.config.options import check_schema
from runner.plugins.job import Job, Settings

SHARED_KEYS = ("device", "sizes", "threads", "granularity", "iters", "warmup")

T = TypeVar("T")


@dataclass(frozen=True)
class ConfigGroup:
    """A top-level key that picks a YAML file, `KEY/NAME.yaml` or a path, whose values `KEY.*` overrides.

    `folder` holds the `KEY/` folder, if the project's conf/ does not. `choose` turns the name `auto` into
    another, given the workload's options. `correct` gives the values that follow from the others.
    """

    schema: type[Any]
    default: str
    folder: Path | None = None
    choose: Callable[[Any], str] | None = None
    correct: Callable[[Any], Mapping[str, object]] | None = None


@dataclass
class NoOptions:
    pass


@dataclass(eq=False)
class Registration(Generic[T]):
    """Register `function(options, job)` as a workload. docs/plugins.md explains each declaration."""

    name: str
    options: type[T] = NoOptions  # type: ignore[assignment]
    _: KW_ONLY
    uses: Collection[str] = SHARED_KEYS
    defaults: Mapping[str, object] = field(default_factory=dict)
    ignores: Callable[[T], Iterable[str]] | None = None
    selectors: Collection[str] = ()
    needs_gpu: bool | Callable[[T], bool] = False
    exclusive: bool = True
    check: Callable[[T, Settings], None] | None = None
    groups: Mapping[str, ConfigGroup] = field(default_factory=dict)
    inputs: Callable[[T], Iterable[Path]] | None = None
    device_label: str | None = None
    api_metrics: Sequence[str] = ()
    headline: Sequence[str] = ()
    run: Callable[[T, Job], None] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # A plugin may give any iterable, and None for an empty mapping.
        self.uses, self.selectors = frozenset(self.uses), frozenset(self.selectors)
        self.api_metrics, self.headline = tuple(self.api_metrics), tuple(self.headline)
        self.defaults, self.groups, name = self.defaults or {}, self.groups or {}, self.name
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
            raise ValueError(f"the workload name {name!r} must be a letter, then letters, digits, _ or -")
        if unknown := sorted((self.uses - set(SHARED_KEYS)) | (self.defaults.keys() - self.uses)):
            raise ValueError(f"{name} declares {unknown}: it may use and set defaults for {SHARED_KEYS}")
        for schema in (self.options, *(group.schema for group in self.groups.values())):
            check_schema(schema)

    def __call__(self, function: Callable[[T, Job], None]) -> Callable[[T, Job], None]:
        if other := WORKLOADS.get(self.name):
            raise ValueError(f"the workload {self.name} is already registered, by {other.run.__module__}")
        self.run, WORKLOADS[self.name] = function, self
        return function

    @property
    def summary(self) -> str:
        return (self.run.__doc__ or "").strip().split("\n")[0]

    def needs_gpu_for(self, options: T) -> bool:
        return self.needs_gpu(options) if callable(self.needs_gpu) else self.needs_gpu


register = Registration
Workload = Registration[Any]


WORKLOADS: dict[str, Workload] = {}
# What plugins add to others' workloads, such as allocators, by the workload's name and their own.
# The files of a part's `code`, a class or a function, count as that workload's.
PARTS: dict[tuple[str, str], Any] = {}


def parts_of(workload: str) -> dict[str, Any]:
    return {name: part for (owner, name), part in PARTS.items() if owner == workload}

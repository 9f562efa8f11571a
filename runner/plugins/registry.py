"""Registering a workload, with what it declares about itself."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from runner.config.options import check_schema
from runner.plugins.job import Job, Settings

__all__ = ["PARTS", "SHARED_KEYS", "WORKLOADS", "ConfigGroup", "Settings", "Workload", "register"]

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


@dataclass(frozen=True)
class Workload:
    name: str
    options: type[Any]
    run: Callable[[Any, Job], None]
    uses: frozenset[str]
    defaults: Mapping[str, object]
    ignores: Callable[[Any], Iterable[str]]
    selectors: frozenset[str]
    needs_gpu: Callable[[Any], bool]
    exclusive: bool
    check: Callable[[Any, Settings], None] | None
    groups: Mapping[str, ConfigGroup]
    inputs: Callable[[Any], Iterable[Path]] | None
    device_label: str | None
    api_metrics: tuple[str, ...]
    headline: tuple[str, ...]

    @property
    def summary(self) -> str:
        return (self.run.__doc__ or "").strip().split("\n")[0]


@dataclass
class NoOptions:
    pass


@dataclass(frozen=True)
class Part:
    """What a plugin adds to another's workload, such as an allocator."""

    code: object  # the class or function, whose files count as that workload's code
    value: Any


WORKLOADS: dict[str, Workload] = {}
PARTS: dict[tuple[str, str], Part] = {}  # by the workload's name and its own


def add_part(workload: str, name: str, code: object, value: object) -> None:
    if other := PARTS.get((workload, name)):
        raise ValueError(f"the {workload} {name} is already registered, by {other.code.__module__}")
    PARTS[workload, name] = Part(code, value)


def parts_of(workload: str) -> dict[str, Part]:
    return {name: part for (owner, name), part in PARTS.items() if owner == workload}


def register(
    name: str,
    options: type[T] = NoOptions,  # type: ignore[assignment]
    *,
    uses: Iterable[str] = SHARED_KEYS,
    defaults: Mapping[str, object] | None = None,
    ignores: Callable[[T], Iterable[str]] | None = None,
    selectors: Iterable[str] = (),
    needs_gpu: bool | Callable[[T], bool] = False,
    exclusive: bool = True,
    check: Callable[[T, Settings], None] | None = None,
    groups: Mapping[str, ConfigGroup] | None = None,
    inputs: Callable[[T], Iterable[Path]] | None = None,
    device_label: str | None = None,
    api_metrics: Iterable[str] = (),
    headline: Iterable[str] = (),
) -> Callable[[Callable[[T, Job], None]], Callable[[T, Job], None]]:
    """Register `function(options, job)` as a workload. docs/plugins.md explains each declaration."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise ValueError(f"the workload name {name!r} must be a letter, then letters, digits, _ or -")
    used = frozenset(uses)
    if unknown := (used - set(SHARED_KEYS)) | (set(defaults or ()) - used):
        raise ValueError(f"{name} declares {sorted(unknown)}: it may use and set defaults for {SHARED_KEYS}")
    for schema in (options, *(group.schema for group in (groups or {}).values())):
        check_schema(schema)

    def add(function: Callable[[T, Job], None]) -> Callable[[T, Job], None]:
        if name in WORKLOADS:
            raise ValueError(
                f"the workload {name} is already registered, by {WORKLOADS[name].run.__module__}"
            )
        WORKLOADS[name] = Workload(
            name=name,
            options=options,
            run=function,
            uses=used,
            defaults=defaults or {},
            ignores=ignores or (lambda _: ()),
            selectors=frozenset(selectors),
            needs_gpu=needs_gpu if callable(needs_gpu) else lambda _: needs_gpu,
            exclusive=exclusive,
            check=check,
            groups=groups or {},
            inputs=inputs,
            device_label=device_label,
            api_metrics=tuple(api_metrics),
            headline=tuple(headline),
        )
        return function

    return add

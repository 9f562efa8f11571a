"""The policies that the engine was built with, as types for the arch. native/policies/ has a file each."""

from dataclasses import field, make_dataclass
from typing import TYPE_CHECKING, Any, Literal

from runner import _engine

_SCHEDULERS, _REPLACEMENTS, _PREFETCHERS = _engine.schedulers(), _engine.replacements(), _engine.prefetchers()


def _group(name: str, members: list[tuple[str, type, Any]]) -> type:
    group = make_dataclass(name, members, frozen=True, kw_only=True)
    group.__module__, globals()[name] = __name__, group  # where pickle looks for it
    return group


def _parameters(policy: str, declared: "_engine.Declared") -> tuple[str, type, Any]:
    members = [
        (key, type(usual), field(default=usual, metadata={"range": (low, high)}))
        for key, (usual, low, high) in declared.items()
    ]
    group = _group(f"Policy_{policy}", members)
    return policy, group, field(default=group())


if TYPE_CHECKING:
    Scheduler = str
    Replacement = str
    Prefetcher = str

    class Policies: ...

else:
    Scheduler, Replacement = Literal[*_SCHEDULERS], Literal[*_REPLACEMENTS]
    Prefetcher = Literal["none", *_PREFETCHERS]
    _DECLARED = _SCHEDULERS | _REPLACEMENTS | _PREFETCHERS
    Policies = _group("Policies", [_parameters(*item) for item in _DECLARED.items() if item[1]])

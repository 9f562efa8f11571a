"""PYTORCH_CUDA_ALLOC_CONF: reading it as PyTorch does, and writing it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.errors import suggestion

MIB = 1 << 20
VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")

_INTERVALS = 16  # of roundup_power2_divisions: under 2 MiB, under 4 MiB, and so on
_LARGE_SEGMENT_MB = 20
_MOST_MB = 1 << 30
_LONGEST_TEXT = 4096
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_NOT_MODELLED = {
    "backend": "Only PyTorch's own allocator is, backend:native.",
    "per_process_memory_fraction": "Give the bytes that it allows as workload.capacity.",
    "graph_capture_record_stream_reuse": "A snapshot does not tell which frees it would bring forward.",
    "release_lock_on_cudamalloc": "It does not change what is reserved, so leave it out.",
}


@dataclass(frozen=True)
class AllocatorSettings:
    """The fields are PyTorch's keys. None is a key that is not set."""

    expandable_segments: bool = False
    large_segment_size_mb: int = _LARGE_SEGMENT_MB
    max_split_size_mb: int | None = None
    max_non_split_rounding_mb: int | None = None
    roundup_power2_divisions: tuple[int, ...] = (0,) * _INTERVALS
    garbage_collection_threshold: float | None = None
    left_out: tuple[str, ...] = field(default=(), compare=False)  # of a recording's, as not modelled

    def __post_init__(self) -> None:
        for key in ("max_split_size_mb", "max_non_split_rounding_mb"):
            if (getattr(self, key) or _MOST_MB) < self.large_segment_size_mb:
                raise ValueError(f"{key} must be at least {self.large_segment_size_mb}.")

    @property
    def unsplit_slack(self) -> int:
        """How many bytes too large an unsplittable block may be for a request."""
        return (self.max_non_split_rounding_mb or self.large_segment_size_mb) * MIB

    @property
    def changed_keys(self) -> list[str]:
        return [key for key in _READERS if getattr(self, key) != getattr(DEFAULT, key)]

    def __str__(self) -> str:
        """As PyTorch takes it, or `default`. Equal settings have the same text."""
        return ",".join(f"{key}:{_written(getattr(self, key))}" for key in self.changed_keys) or "default"


DEFAULT = AllocatorSettings()


def parse_settings(text: str) -> AllocatorSettings:
    """Raises ValueError with the cause."""
    if text.strip() == "default":
        return DEFAULT
    values: dict[str, Any] = {}
    for key, value in _pairs(text):
        if key in values:
            raise ValueError(f"{key} is set twice.")
        if key in _READERS:
            values[key] = _READERS[key](key, value)
        elif (key, value) != ("backend", "native"):
            raise ValueError(_why_not_modelled(key, value))
    return AllocatorSettings(**values)


def recorded_settings(recorded: Mapping[str, object], expandable: bool) -> AllocatorSettings:
    """From a snapshot's allocator_settings: its fields are what was in force, and its text has the rest."""
    text = recorded.get(VARIABLES[0])
    given = dict(_pairs(text)) if isinstance(text, str) else {}
    values = {key: _READERS[key](key, value) for key, value in given.items() if key in _READERS}
    values["expandable_segments"] = expandable
    if type(split := recorded.get("max_split_size")) is int and 0 < split < _MOST_MB * MIB:
        values["max_split_size_mb"] = _megabytes("max_split_size_mb", str(split // MIB))
    if type(share := recorded.get("garbage_collection_threshold")) is float and share:
        values["garbage_collection_threshold"] = _share("garbage_collection_threshold", str(share))
    if isinstance(divisions := recorded.get("roundup_power2_divisions"), dict) and divisions:
        counts = (divisions.get(str(1 << interval), 0) for interval in range(_INTERVALS))
        values["roundup_power2_divisions"] = tuple(
            _division_count(str(count) if type(count) is int else "") for count in counts
        )
    harmless = ("pinned_", "release_lock_on_cudamalloc", *_READERS)
    left_out = [key for key, value in given.items() if not key.startswith(harmless) and value != "native"]
    return AllocatorSettings(**values, left_out=tuple(left_out))


def _pairs(text: str) -> list[tuple[str, str]]:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it is over {_LONGEST_TEXT} characters long.")
    pairs = []
    for item in filter(None, _COMMA_OUTSIDE_BRACKETS.split("".join(text.split()))):
        key, _, value = item.partition(":")
        if not (key and value):
            raise ValueError(f"{item[:60]!r} is not KEY:VALUE, as in expandable_segments:True.")
        pairs.append((key, value))
    return pairs


def _why_not_modelled(key: str, value: str) -> str:
    if key.startswith("pinned_"):
        return f"{key} is not modelled. It concerns the host's memory, so leave it out."
    if key in _NOT_MODELLED:
        return f"{key}:{value} is not modelled. {_NOT_MODELLED[key]}"
    return f"{key} is not modelled. {suggestion(key, set(_READERS))}"


def _flag(key: str, value: str) -> bool:
    if value not in ("True", "False"):
        raise ValueError(f"{key} is True or False, with the capital, and not {value}.")
    return value == "True"


def _megabytes(key: str, value: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,20}", value) and int(value) > 10):
        raise ValueError(f"{key} is a whole number of MiB above 10, and not {value}.")
    return min(int(value), _MOST_MB)


def _share(key: str, value: str) -> float:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+(e-[0-9]+)?", value) and 0 < float(value) < 1):
        raise ValueError(f"{key} is a number between 0 and 1, and not {value}.")
    return float(value)


def _divisions(key: str, value: str) -> tuple[int, ...]:
    """One count, or [MiB:count,...,>:count]. The first also holds below its size, and a gap has none."""
    if not (value.startswith("[") and value.endswith("]")):
        return (_division_count(value),) * _INTERVALS
    counts, last = [0] * _INTERVALS, None
    for size, text in _pairs(value[1:-1]):
        count = _division_count(text)
        if size == ">":
            start = (last or 0) + 1
            counts[start:] = [count] * (_INTERVALS - start)
            continue
        if not _is_power_of_two(size):
            raise ValueError(f"the sizes of {key} are powers of two, in MiB, and not {size}.")
        interval = min(int(size).bit_length(), _INTERVALS) - 1
        start = 0 if last is None else interval
        counts[start : interval + 1] = [count] * (interval + 1 - start)
        last = interval
    return tuple(counts)


def _division_count(text: str) -> int:
    if text != "0" and not _is_power_of_two(text):
        raise ValueError(f"roundup_power2_divisions takes powers of two, and not {text}.")
    return 0 if text == "1" else int(text)  # PyTorch does not round to one division


def _is_power_of_two(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", text)) and int(text).bit_count() == 1


def _written(value: object) -> str:
    if not isinstance(value, tuple):
        return str(value)
    if len(set(value)) == 1:
        return str(value[0])
    first = next(at for at in range(_INTERVALS) if value[at + 1] != value[0])
    last = next(at for at in reversed(range(_INTERVALS)) if value[at] != value[-1])
    listed = [f"{1 << at}:{value[at] or 1}" for at in range(first, last + 2)]
    return f"[{','.join(listed)},>:{value[-1] or 1}]"


_READERS: dict[str, Callable[[str, str], Any]] = {
    "expandable_segments": _flag,
    "large_segment_size_mb": _megabytes,
    "max_split_size_mb": _megabytes,
    "max_non_split_rounding_mb": _megabytes,
    "roundup_power2_divisions": _divisions,
    "garbage_collection_threshold": _share,
}

"""Reading `key=value` overrides in Hydra's grammar, and the grids of jobs that they describe.

Hydra takes longer to import than a small job takes to run, so a value of one plain word does without it.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

from runner.config.yaml_files import GROUPED_NUMBER
from runner.errors import InputError

MAX_JOBS = 50_000
_PATH_KEYS = ("output", "csv", "experiment")
_WORD = re.compile(r"(?!(?:null|true|false)$)[\w./-]+", re.ASCII | re.IGNORECASE)
_KEY = re.compile(r"\+{0,2}([A-Za-z_][\w/-]*(?:\.[\w-]+)*)")

Axis = list[dict[str, Any]]  # the points of one axis; a zipped axis sets several keys at each


@dataclass
class Grid:
    """The product of its axes."""

    axes: list[Axis] = field(default_factory=list)

    def keys(self) -> set[str]:
        return {key for axis in self.axes for key in axis[0]}

    def size(self) -> int:
        return math.prod(len(axis) for axis in self.axes)

    def points(self) -> Iterator[dict[str, Any]]:
        for combination in product(*self.axes):
            yield {key: value for point in combination for key, value in point.items()}

    def overridden_by(self, other: "Grid") -> "Grid":
        taken = other.keys()
        kept = [[{k: v for k, v in point.items() if k not in taken} for point in axis] for axis in self.axes]
        return Grid([axis for axis in kept if axis[0]] + other.axes)


def parse_overrides(lines: Iterable[str]) -> tuple[dict[str, list[Any]], list[str]]:
    """Each key's values, and the lines that configure Hydra itself. A later override replaces an earlier."""
    values: dict[str, list[Any]] = {}
    for_hydra = []
    for line in lines:
        name, equals, text = line.partition("=")
        match = _KEY.fullmatch(name)
        if line.lstrip("+~").startswith(("hydra.", "hydra/")):
            if match and match[1] in ("hydra.run.dir", "hydra.sweep.dir"):
                values["output"] = [_path(match[1], text)]
            else:
                for_hydra.append(line)
        elif not (match and equals):
            raise InputError(
                f"{line!r} is not an override. Write key=value, or see `python -m runner --help`."
            )
        elif match[1] in _PATH_KEYS:
            values[match[1]] = [None if text == "null" else _path(match[1], text)]
        else:
            values[match[1]] = _parse_values(match[1], text)
    return values, for_hydra


def override(key: str, text: str) -> str:
    """`key=text`, quoted so that the text stays one literal value."""
    if re.fullmatch(r"[\w./-]+", text, re.ASCII) and text.lower() != "null":
        return f"{key}={text}"
    from hydra.core.override_parser.types import Quote, QuotedString

    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return f"{key}={QuotedString(literal, Quote.single).with_quotes()}"


def as_typed(value: Any) -> str:
    """A value as it would be written in an override."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_typed, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def too_many_jobs(count: str) -> InputError:
    return InputError(
        f"This sweep has {count} jobs, and the limit is {MAX_JOBS:,}. Split it into several runs."
    )


def flattened(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        )
    return flat


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *sections, leaf = key.split(".")
        node = tree
        for section in sections:
            if not isinstance(node.get(section), dict):
                node[section] = {}
            node = node[section]
        node[leaf] = value
    return tree


def _parse_values(key: str, text: str) -> list[Any]:
    if not _WORD.fullmatch(text):
        return _parse_grammar(key, text)
    for kind in (int, float):
        with suppress(ValueError):
            return [_number_or_text(kind(text), text)]
    return [text]


def _parse_grammar(key: str, text: str) -> list[Any]:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import ValueType
    from hydra.errors import HydraException

    try:
        parsed = OverridesParser.create().parse_override(f"key={text}")
    except (HydraException, RecursionError) as error:
        if re.match(r"""[\[{'"]|\w+\(""", text):
            raise InputError(f"{key}={text} is malformed: {str(error).splitlines()[0]}") from None
        return [text]  # a path or a command with characters that the grammar does not have
    if GROUPED_NUMBER.search(text) and not re.search("['\"]", text):
        raise InputError(f"{key}={text} would be read as several values. Leave out thousands separators.")
    if not parsed.is_sweep_override():
        return [_number_or_text(parsed.value(), text)]
    if not parsed.is_discrete_sweep() or parsed.value_type is ValueType.GLOB_CHOICE_SWEEP:
        raise InputError(f"{key}={text} does not list its values. Name them, or use range().")
    choices = _choices(parsed, key, text)
    if parsed.value_type is ValueType.SIMPLE_CHOICE_SWEEP and len(choices) == text.count(",") + 1:
        return [_number_or_text(*pair) for pair in zip(choices, text.split(","), strict=True)]
    return choices


def _choices(sweep: Any, key: str, text: str) -> list[Any]:
    try:
        choices = [_plain(value) for value in islice(sweep.sweep_iterator(), MAX_JOBS + 1)]
    except ValueError as error:
        raise InputError(f"{key}={text} is malformed: {error}") from None
    if len(choices) > MAX_JOBS:
        raise too_many_jobs(f"more than {MAX_JOBS:,}")
    if not choices:
        raise InputError(f"{key}={text} has no values.")
    return choices


def _number_or_text(value: Any, text: str) -> Any:
    """Keep `1.10` and `1e3` as typed: only the option's annotation knows whether they are numbers."""
    if isinstance(value, list) and (flat := re.fullmatch(r"""\s*\[([^][(){}'"\\]+)\]\s*""", text)):
        return [_number_or_text(*pair) for pair in zip(value, flat[1].split(","), strict=False)]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return text.strip() if is_number and str(value) != text.strip() and "(" not in text else value


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return getattr(value, "text", value)  # of a quoted string


def _path(key: str, text: str) -> str:
    """Paths are never numbers or sweeps, so only quoting is read."""
    return str(_parse_values(key, text)[0]) if text.startswith(("'", '"')) else text

"""The one reader of YAML, so that a file means the same however it is named."""

import codecs
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import yaml

from runner.config.keys import mapped
from runner.errors import InputError, failing_as
from runner.files import as_text

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_KEY_LENGTH = 500
MAX_EXPANDED = 1 << 21  # characters, with each alias written out
# 1,000 or 1,048,576: nobody starts a list's next value with a 0.
GROUPED_NUMBER = re.compile(r"(?<![\w.])[1-9]\d{0,2}(?:,\d{3})*,0\d\d(?!\d)")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves scalars but null as they were typed: `010`, `1.10`, `no`."""


for _tag in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def read_yaml(file: Path) -> dict[str, Any]:
    """Values are text, since only an option's annotation knows what they mean."""
    return parse_yaml(read_text(file), file)


def read_text(file: Path) -> str:
    with failing_as(f"{file} cannot be read"), file.open("rb") as stream:
        raw = stream.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise InputError(f"{file} is larger than the limit for a config file, 1 MiB.")
    with suppress(UnicodeDecodeError):  # guessing takes a while to import
        return raw.removeprefix(codecs.BOM_UTF8).decode()
    return as_text(BytesIO(raw), sample=MAX_BYTES).read()


def parse_yaml(text: str, file: Path, may_be_empty: bool = False) -> dict[str, Any]:
    if file.suffix == ".config":
        from runner.config import gpgpusim

        return gpgpusim.as_arch(text, file)
    return deepcopy(_parse(text, file, may_be_empty))


@lru_cache(maxsize=16)  # a command reads its arch for the plan, and again for `load_arch`
def _parse(text: str, file: Path, may_be_empty: bool) -> dict[str, Any]:
    try:
        _check_events(text)
        loader = _Loader(text)
        if root := loader.get_single_node():
            _check_keys(root, "", {})
        content = loader.construct_document(root) if root else {} if may_be_empty else None
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        last = text.count("\n")  # libyaml puts the end of the text on a line of its own
        line = f", line {min(mark.line, last) + 1}" if mark else ""
        raise InputError(f"{file}{line}: {problem}") from None
    if not isinstance(content, dict):
        raise InputError(f"{file} must hold `key: value` lines.")
    return content


def with_types(value: Any, yes_and_no: bool = False) -> Any:
    """Text becomes a number or a bool where that loses nothing, as on the command line."""
    if isinstance(value, dict | list):
        return mapped(lambda item: with_types(item, yes_and_no), value)
    if not isinstance(value, str):
        return value
    if value in ("true", "false") or (yes_and_no and value.lower() in _Loader.bool_values):
        return _Loader.bool_values[value.lower()]
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(value)) == value:
                return kind(value)
    return value


def with_sections(content: Mapping[str, Any]) -> dict[str, Any]:
    """`l2.size: 1` as `l2: {size: 1}`, so that the two spellings override each other."""
    whole: dict[str, Any] = {}
    for key, value in content.items():
        section, dot, rest = str(key).partition(".")
        if dot and isinstance(content.get(section, {}), Mapping):
            whole[section] = {**whole.get(section, {}), rest: value}
        else:
            whole[key] = {**whole.get(key, {}), **value} if isinstance(value, Mapping) else value
    return {key: with_sections(value) if isinstance(value, dict) else value for key, value in whole.items()}


@dataclass
class _Extent:
    size: int
    height: int = 0
    anchor: str | None = None
    in_brackets: bool = False


def _check_events(text: str) -> None:
    """Before anything is built: libyaml's composer recurses without a limit."""
    lines = text.splitlines()
    anchors: dict[str, _Extent] = {}
    enclosing = [_Extent(0)]
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            enclosing.append(_Extent(1, 1, event.anchor, bool(event.flow_style)))
            if event.anchor:  # an alias inside it would never end
                anchors[event.anchor] = _Extent(MAX_EXPANDED)
            ended = _Extent(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = enclosing.pop()
        elif isinstance(event, yaml.ScalarEvent):
            ended = _Extent(len(event.value) + 1, 0, event.anchor)
            if enclosing[-1].in_brackets and not event.style and event.value.startswith("0"):
                _check_digits(event, lines)
        elif isinstance(event, yaml.AliasEvent):
            ended = anchors.get(str(event.anchor), _Extent(0))
        else:
            continue
        if ended.anchor:
            anchors[ended.anchor] = ended
        enclosing[-1].size += ended.size
        enclosing[-1].height = max(enclosing[-1].height, ended.height + 1)
        if enclosing[-1].size > MAX_EXPANDED:
            raise _fault("its aliases expand to more than the limit, 2 MiB.", event)
        if len(enclosing) - 1 + ended.height > MAX_DEPTH:
            raise _fault(f"its nesting depth is past the limit, {MAX_DEPTH} levels.", event)


def _check_digits(event: Any, lines: list[str]) -> None:
    line, column = lines[event.start_mark.line], event.start_mark.column
    for found in GROUPED_NUMBER.finditer(line, max(column - 40, 0), column + 40):
        if found.start() < column < found.end():
            raise _fault(
                f"{found[0]} would be read as several values. Leave out thousands separators.", event
            )


def _check_keys(node: yaml.Node, path: str, seen: dict[str, yaml.Node]) -> None:
    """`l2: {size: 1}` and `l2.size: 2` set one key."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item, "", {})
    own: dict[str, yaml.Node] = {}
    for key, value in _pairs(node):
        name = f"{path}{key.value}"
        if len(name) > MAX_KEY_LENGTH:
            raise _fault(f"a key is longer than the limit, {MAX_KEY_LENGTH} characters.", key)
        is_section = isinstance(value, yaml.MappingNode)
        if first := own.get(name) or (None if is_section else seen.get(name)):
            where = f"here or on line {first.start_mark.line + 1}"
            raise _fault(f"{name} is set twice. Remove the duplicate key {name} {where}.", key)
        own[name] = key
        if not is_section:
            seen[name] = key
        _check_keys(value, f"{name}.", seen)


def _pairs(node: yaml.Node) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        yield from ((key, value) for key, value in node.value if isinstance(key, yaml.ScalarNode))


def _fault(problem: str, place: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)

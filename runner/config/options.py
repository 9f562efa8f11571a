"""Building a dataclass of options from config values, checked against its annotations."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import MISSING, Field, asdict, fields, is_dataclass
from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from runner.config.yaml_files import with_types
from runner.errors import InputError, suggestion
from runner.units import InputPath, Size, parse_sizes, refuse_thousands

T = TypeVar("T")

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SCALARS = (bool, int, float, str, Size, InputPath, Path)
_PLAIN = (int, float, Size, bool, str)  # what they convert to depends on no file, and cannot be changed
_OPEN = dict[str, Any]


def build(schema: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """An instance of `schema`. `prefix`, such as `workload`, starts the keys in error messages."""
    return _build(schema, values, prefix, {})


def rebuild(earlier: T, values: Mapping[str, Any], changed: Collection[str], prefix: str) -> T:
    """As `build`, but quicker: it shares with `earlier` the frozen sections that have not changed."""
    schema: Any = type(earlier)
    kept = {name: getattr(earlier, name) for name in _frozen_sections(schema) if name not in changed}
    return _build(type(earlier), values, prefix, kept)


def _build(schema: type[T], values: Mapping[str, Any], prefix: str, kept: Mapping[str, Any]) -> T:
    members = list(_members(schema, prefix))
    for name in values.keys() - {member[0] for member in members}:
        known = {key for key, _ in leaf_annotations(schema, prefix)} | {member[1] for member in members}
        raise InputError(f"Unknown key {_join(prefix, name)}. {suggestion(_join(prefix, name), known)}")
    arguments = {}
    for name, key, annotation, default in members:
        value = values.get(name, default)
        if name in kept:
            arguments[name] = kept[name]
        elif _is_schema(annotation):
            arguments[name] = _build_section(annotation, value, default, key)
        elif value is MISSING or value == "???":
            raise InputError(f"{key} has no default. Set it, as in {key}=VALUE.")
        else:
            arguments[name] = convert(value, annotation, key)
    try:
        return schema(**arguments)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{prefix or schema.__name__}: {error}") from error


def convert(value: object, annotation: Any, key: str) -> Any:
    is_plain = type(value) in _PLAIN and (annotation in _PLAIN or get_origin(annotation) is Literal)
    try:
        return (_convert_once if is_plain and value else _convert)(value, annotation)
    except InputError as error:
        raise InputError(f"{key}={'null' if value is None else value}: {error}") from None


def leaves(instance: Any, prefix: str, unlike: Any = None) -> dict[str, Any]:
    """The values of a built dataclass by dotted key, but for those that it shares with `unlike`."""
    found: dict[str, Any] = {}
    schema: type = type(instance)
    for field, key, _ in _fields(schema, prefix):
        value, other = getattr(instance, field.name), getattr(unlike, field.name, MISSING)
        if value is other:
            continue
        if isinstance(value, dict):
            found |= {_join(key, own): item for own, item in value.items()}
        else:
            found |= leaves(value, key, other) if is_dataclass(value) else {key: value}
    return found


def leaf_annotations(schema: type, prefix: str) -> Iterator[tuple[str, Any]]:
    for _, key, annotation, _ in _members(schema, prefix):
        yield from leaf_annotations(annotation, key) if _is_schema(annotation) else [(key, annotation)]


def open_sections(schema: type, prefix: str) -> tuple[str, ...]:
    """The keys whose last word the user chooses, as `workload.args.*`."""
    return tuple(f"{key}.*" for key, annotation in leaf_annotations(schema, prefix) if annotation == _OPEN)


def leaf_defaults(schema: type, prefix: str) -> dict[str, Any]:
    """The converted default of each key that has one."""
    found: dict[str, Any] = {}
    for _, key, annotation, default in _members(schema, prefix):
        if _is_schema(annotation):
            found |= leaf_defaults(annotation, key) if default is MISSING else leaves(default, key)
        elif default is not MISSING:
            try:
                found[key] = _convert(default, annotation)
            except InputError:
                found[key] = default
    return found


def column_type(annotation: Any) -> type:
    """bool, int, float or str. Lists and mixed unions are stored as text."""
    if get_origin(annotation) is Literal:
        kinds = {column_type(type(choice)) for choice in get_args(annotation) if choice is not None}
    elif get_origin(annotation) in (Union, UnionType):
        kinds = {column_type(member) for member in get_args(annotation) if member is not NoneType}
    else:
        return int if annotation is Size else annotation if annotation in (bool, int, float) else str
    return float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str


def words_of(annotation: Any) -> list[str]:
    """The values that have a name."""
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    if annotation is bool or _is_enum(annotation):
        return ["true", "false"] if annotation is bool else list(annotation.__members__)
    return [word for member in get_args(annotation) for word in words_of(member)]


def check_schema(schema: type) -> None:
    if not _is_schema(schema):
        raise TypeError(f"{schema!r} is not a dataclass")
    for key, annotation in leaf_annotations(schema, ""):
        if not _is_supported(annotation):
            raise TypeError(
                f"option {key} has the type {annotation}. Use bool, int, float, str, Size, InputPath, Path, "
                "a Literal, an Enum, a list or union of those, or a nested dataclass"
            )


def _is_supported(annotation: Any) -> bool:
    if get_origin(annotation) in (Union, UnionType, list, tuple):
        return all(member in (NoneType, ...) or _is_supported(member) for member in get_args(annotation))
    return annotation in (*_SCALARS, _OPEN) or get_origin(annotation) is Literal or _is_enum(annotation)


def _build_section(schema: type, value: object, default: Any, key: str) -> Any:
    if value is MISSING or isinstance(value, schema):
        value, default = {}, value
    if not isinstance(value, Mapping):
        example, _ = next(leaf_annotations(schema, key))
        raise InputError(f"{key} is a group of keys. Set one, such as {example}.")
    return build(schema, value if default is MISSING else merged(asdict(default), value), key)


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`overrides` laid over `base`, section by section."""
    result = dict(base)
    for key, value in overrides.items():
        both_sections = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_sections else value
    return result


def _convert(value: Any, annotation: Any) -> Any:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return _convert_union(value, members)
    if origin is Literal:
        return _choose(value, {str(choice): choice for choice in members})
    if annotation == _OPEN:
        if not isinstance(value, Mapping) or any(isinstance(item, Mapping) for item in value.values()):
            raise InputError("it is a group of keys, one level deep. Set each as .NAME=VALUE after it.")
        return with_types(dict(value))
    if value is None:
        raise InputError("it needs a value.")
    if origin in (list, tuple):
        return origin(_convert_items(value, members, fixed=origin is tuple and members[-1] is not ...))
    if isinstance(value, list | tuple | Mapping):
        raise InputError("it takes one value. To sweep it, separate values with commas, without brackets.")
    if _is_enum(annotation):
        names = {str(member.value): member for member in annotation} | dict(annotation.__members__)
        return value if isinstance(value, annotation) else _choose(value, names)
    if annotation in (InputPath, Path):
        path = annotation(str(value)).expanduser().absolute()
        if annotation is InputPath and not (str(value) and path.exists()):
            raise InputError(f"there is no file or folder at {path}.")
        return path
    if annotation is bool:
        return _choose(value, _WORDS | {"1": True, "0": False})
    if annotation in (int, float):
        return _number(value, annotation)
    if annotation is str and isinstance(value, bool):
        return str(value).lower()
    return annotation(value)


# A sweep converts the same values for every job. 0 stays out, since it equals -0.0.
_convert_once = lru_cache(maxsize=4096, typed=True)(_convert)


def _convert_union(value: Any, members: tuple[Any, ...]) -> Any:
    if value is None and NoneType in members:
        return None
    errors = []
    for member in sorted(members, key=lambda member: member is not type(value)):
        try:
            if member is not NoneType:
                return _convert(value, member)
        except InputError as error:
            errors.append(str(error))
    lead = "choose from "
    choices = [
        name for error in errors if error.startswith(lead) for name in error[len(lead) : -1].split(", ")
    ]
    others = [error for error in errors if not error.startswith(lead)]
    offer = [f"{lead}{', '.join(dict.fromkeys(choices))}."] if choices else []
    raise InputError(" Or: ".join(dict.fromkeys([*offer, *others])))


def _convert_items(value: Any, members: tuple[Any, ...], fixed: bool) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple) else [value]
    if fixed and len(items) != len(members):
        raise InputError(f"it takes {len(members)} values.")
    if not fixed and members[0] is Size:
        items = parse_sizes(items)
    return [_convert(item, members[index if fixed else 0]) for index, item in enumerate(items)]


def _choose(value: object, choices: Mapping[str, T]) -> T:
    by_text = {name.lower(): choice for name, choice in choices.items()} | dict(choices)
    for text in (str(value), str(value).strip().lower()):
        if text in by_text:
            return by_text[text]
    raise InputError(f"choose from {', '.join(choices)}.")


def _number(value: object, kind: type) -> int | float:
    if kind is int and isinstance(value, str):
        refuse_thousands(value)
    limit = ""
    try:
        number = Decimal(str(value))
        if kind is float and math.isfinite(number):
            return float(number)
        if kind is int and abs(number) >= 1 << 63:
            limit = " below 2^63"
        elif kind is int and number == int(number):
            return int(number)
    except (ValueError, ArithmeticError):
        pass
    raise InputError(f"it must be a whole number{limit}." if kind is int else "it must be a number.")


def _members(schema: type, prefix: str) -> Iterator[tuple[str, str, Any, Any]]:
    """The name, dotted key, annotation and default of each field that can be set."""
    for field, key, annotation in _fields(schema, prefix):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        yield field.name, key, annotation, default


@cache
def _fields(schema: type, prefix: str) -> list[tuple[Field[Any], str, Any]]:
    hints = get_type_hints(schema)
    return [(field, _join(prefix, field.name), hints[field.name]) for field in fields(schema) if field.init]


@cache
def _frozen_sections(schema: type) -> list[str]:
    return [field.name for field, _, kind in _fields(schema, "") if _is_frozen(schema) and _is_frozen(kind)]


def _is_schema(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "__dataclass_fields__")


def _is_frozen(value: Any) -> bool:
    return is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]


def _is_enum(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Enum)


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name

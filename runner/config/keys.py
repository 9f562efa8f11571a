"""Values by dotted key, and the same values in sections."""

from collections.abc import Callable, Mapping
from typing import Any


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
        for name in sections:
            if not isinstance(node.get(name), dict):
                node[name] = {}
            node = node[name]
        node[leaf] = value
    return tree


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """With `function` applied to each plain value, at any depth of lists and sections."""
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    return [mapped(function, item) for item in value] if isinstance(value, list) else function(value)


def section(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The values of `name.*`, by the rest of their keys."""
    start = f"{name}."
    return {key.removeprefix(start): value for key, value in values.items() if key.startswith(start)}


def is_within(key: str, name: str) -> bool:
    return key == name or key.startswith(f"{name}.")

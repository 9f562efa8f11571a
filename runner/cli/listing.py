"""`python -m runner list`: what can be run."""

import argparse
from collections.abc import Iterable
from dataclasses import fields
from enum import EnumType
from pathlib import Path
from textwrap import fill
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from runner.config.composer import Composer
from runner.config.options import leaf_annotations, leaf_defaults, words_of
from runner.config.yaml_files import parse_yaml, read_text
from runner.plugins.discovery import find_workload, load_plugins
from runner.plugins.registry import SHARED_KEYS, WORKLOADS, Workload
from runner.results.terminal import Terminal
from runner.sweep.composer import Layers, SearchPath
from runner.sweep.identity import normalised
from runner.sweep.overrides import as_typed
from runner.units import Size, format_size


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m runner list", description="List what can be run.")
    parser.add_argument("workload", nargs="?", help="show this workload's keys")
    parser.add_argument(
        "-cd", "--config-dir", action="append", type=Path, default=[], help="also list this folder's configs"
    )
    options = parser.parse_args(arguments)
    name = options.workload
    terminal = Terminal()
    for problem in load_plugins():
        terminal.say(f"warning: {problem}", "yellow")
    composer = SearchPath(options.config_dir).composer()
    if name:
        workload = find_workload(name)
        terminal.say(f"{name}: {workload.summary}\n", "bold")
        terminal.table(["key", "default", "takes"], _keys(workload, composer))
        return 0
    terminal.table(
        ["workload=", "`list NAME` shows its keys"], [(w.name, w.summary) for w in WORKLOADS.values()]
    )
    terminal.say()
    files = {name: composer.files.find(f"experiment/{name}")[0] for name in composer.options("experiment")}
    titles = {name: parse_yaml(read_text(file), file, True).get("title", "") for name, file in files.items()}
    terminal.table(["experiment=", "asks"], titles.items())
    terminal.say()
    groups = dict.fromkeys(["preset", "cluster", *(key for w in WORKLOADS.values() for key in w.groups)])
    groups |= dict.fromkeys(sorted({*composer.groups()} - {"hydra", "experiment"}))
    choices = {key: composer.options(key) for key in groups}
    choices["workload"] = [name for name in choices["workload"] if name not in WORKLOADS]
    for key in filter(choices.get, choices):  # a table would cut a long line short
        terminal.say(fill(", ".join(choices[key]), 100, initial_indent=f"{key}=  ", subsequent_indent="  "))
    return 0


def _keys(workload: Workload, composer: Composer) -> Iterable[tuple[str, str, str]]:
    shared = Layers(composer).base | dict(workload.defaults)
    for key in SHARED_KEYS:
        if key in workload.uses:
            yield key, as_typed(shared[key]), "see --help"
    defaults = leaf_defaults(workload.options, "workload")
    choices = {f"workload.{field.name}": field.metadata.get("choices") for field in fields(workload.options)}
    for key, annotation in leaf_annotations(workload.options, "workload"):
        takes = ", ".join(listed()) if (listed := choices.get(key)) else _takes(annotation)
        yield key, _shown(defaults[key]) if key in defaults else "(required)", takes
    for key, group in workload.groups.items():
        yield key, group.default, f"{', '.join(composer.options(key))}, or a YAML file; then {key}.*"


def _shown(value: Any) -> str:
    return format_size(value) if isinstance(value, Size) else as_typed(normalised(value))


def _takes(annotation: Any) -> str:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Literal or isinstance(annotation, EnumType):
        return ", ".join(words_of(annotation))
    if origin in (Union, UnionType):
        return " | ".join(dict.fromkeys(_takes(member) for member in members))
    if origin in (list, tuple):
        return f"[{_takes(members[0])}, ...]"
    if origin is dict:
        return "any .NAME=VALUE"
    return "null" if annotation is NoneType else str(annotation.__name__).lower()

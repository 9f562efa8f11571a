"""`env.NAME=VALUE`: the environment variables of a job."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.config.keys import section
from runner.errors import InputError
from runner.sweep.overrides import as_typed

Variables = dict[str, str | None]  # None unsets one

_REFUSED = {
    "CUDA_VISIBLE_DEVICES": "Choose the GPU with device=, so that the job leases the one that it uses",
    "CUDA_DEVICE_ORDER": "Set it for the whole command, so that the job leases the GPU that it uses",
    "RUNNER_PLUGINS": "Set it for the whole command",
    "RUNNER_LOCKS": "Set it for the whole command",
}
# A missing entry of these is skipped, and the job would measure another library under this one's name.
_PATH_LISTS = {"LD_LIBRARY_PATH": "[:;]", "LD_PRELOAD": "[: ]", "PYTHONPATH": ":"}


def read_variables(values: Mapping[str, Any], is_local: bool) -> Variables:
    variables: Variables = {}
    for name, value in sorted(section(values, "env").items()):
        if name in _REFUSED:
            raise InputError(f"env.{name} cannot be set for a job. {_REFUSED[name]}.")
        if isinstance(value, list | dict) or "\0" in str(value):
            raise InputError(f"env.{name} takes text. Quote a value with commas: \"env.{name}='a,b'\".")
        variables[name] = None if value is None else as_typed(value)
        if is_local and name in _PATH_LISTS and value is not None:
            _check_paths(name, as_typed(value))
    return variables


def environment_with(variables: Variables) -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **variables}.items() if value is not None}


def _check_paths(name: str, text: str) -> None:
    inherited = re.split(_PATH_LISTS[name], os.environ.get(name, ""))
    for entry in re.split(_PATH_LISTS[name], text):
        is_left_to_the_linker = "$" in entry or (name == "LD_PRELOAD" and "/" not in entry)
        if not (is_left_to_the_linker or entry in inherited or Path(entry).exists()):
            raise InputError(f"env.{name} names {entry}, which does not exist.")

"""What, besides its configuration, decides a job's figures: the code that runs, and some variables."""

import inspect
import os
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import runner
from runner.digests import file_digest, short_digest
from runner.paths import PACKAGE
from runner.plugins.discovery import plugin_files_of
from runner.plugins.registry import WORKLOADS, parts_of
from runner.sources import with_imports

_EXTENSIONS = ("runner._engine", "runner._loop", "runner._memory")
_SOURCES = (".py", ".cu", ".cpp", ".h")  # the tracer and the kernels are compiled on use
_NOT_MEASURING = {"cli", "sweep", "report", "compare", "conf", "experiments", "__pycache__"}
_MATTERING = ("CUDA_", "CUPY_", "PYTORCH_")
# These say which GPU, or where files are.
_INDIFFERENT = ("_VISIBLE_DEVICES", "_DEVICE_ORDER", "_PATH", "_HOME", "_ROOT", "_DIR", "_DIRECTORY")


def describe_code(workload: str, but: Collection[str] = ()) -> dict[str, str]:
    """A digest or a value for each part, under the name by which the user is told of a change.

    `but` names the variables that the job sets, and so has in its identity.
    """
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_MATTERING) and not name.endswith(_INDIFFERENT) and name not in but
    }
    parts = {"the runner": runner_digest(), **variables}
    if files := _plugin_files(workload):
        parts["the plugin"] = short_digest(*(digest or _read(file) for file, digest in files.items()))
    return parts


def digest_of(parts: Mapping[str, object]) -> str:
    return short_digest(*sorted(parts.items()))[:12]


@cache
def runner_digest() -> str:
    files: list[str] = []
    for folder, subfolders, names in os.walk(PACKAGE):
        subfolders[:] = sorted(set(subfolders) - _NOT_MEASURING)
        files += [f"{folder}/{name}" for name in sorted(names) if name.endswith(_SOURCES)]
    files += [spec.origin for spec in map(find_spec, _EXTENSIONS) if spec and spec.origin]
    return short_digest(runner.__version__, *map(_read, files))


@cache
def _plugin_files(workload: str) -> dict[Path, str | None]:
    """Its files. One that is imported already has a digest, since editing it no longer has an effect."""
    files = [file for first in plugin_files_of(workload) for file in with_imports(first, first.parent, None)]
    for code in (WORKLOADS[workload].run, *(part.code for part in parts_of(workload).values())):
        files += _installed_files(code)
    if not files:
        return {}
    loaded = {inspect.getattr_static(module, "__file__", None) for module in list(sys.modules.values())}
    return {file: _read(file) if str(file) in loaded else None for file in files}


def _installed_files(code: Any) -> list[Path]:
    module = inspect.getmodule(inspect.unwrap(getattr(code, "func", code)))
    if not (module and (name := getattr(module, "__file__", None))) or Path(name).is_relative_to(PACKAGE):
        return []
    first = Path(name)
    root = first.parents[module.__name__.count(".") + (first.stem == "__init__")]
    return with_imports(first, root, module.__name__.partition(".")[0])


def _read(file: str | Path) -> str:
    with suppress(OSError):
        return file_digest(file)
    return ""

"""Finding plugins: the built-in workloads, installed entry points, and the files in RUNNER_PLUGINS."""

import os
import pkgutil
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module, metadata
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

import runner.workloads
from runner.digests import short_digest
from runner.errors import InputError, suggestion
from runner.plugins.registry import PARTS, WORKLOADS, Workload

_BUILT_IN = [module.name for module in pkgutil.iter_modules(runner.workloads.__path__)]
_problems: dict[str, str | None] = {}
_files: dict[str, list[Path]] = defaultdict(list)  # by the workload that they register or add to


def plugin_files() -> tuple[Path, ...]:
    names = os.environ.get("RUNNER_PLUGINS", "").split(":")
    return tuple(Path(name).expanduser().resolve() for name in names if name.strip())


def load_plugins(files: Iterable[Path] | None = None, lazily: bool = False) -> list[str]:
    """Import each plugin once. Returns a message for each broken one; the others still work.

    `lazily` leaves the built-in workloads until they are asked for, if no plugin could take their names.
    """
    importers: dict[str, Callable[[], object]] = {}
    _load("the installed entry points", lambda: importers.update(_entry_points()))
    importers |= {
        str(file): partial(_import_file, file) for file in (plugin_files() if files is None else files)
    }
    if importers or not lazily:
        all_workloads()
    for source, importer in importers.items():
        _load(source, importer)
    return _broken()


def all_workloads() -> list[Workload]:
    for name in _BUILT_IN:
        _load_built_in(name)
    return list(WORKLOADS.values())


def find_workload(name: str) -> Workload:
    if name in _BUILT_IN:
        _load_built_in(name)
    if name not in WORKLOADS and name not in (known := [workload.name for workload in all_workloads()]):
        raise InputError(" ".join([f"There is no workload {name!r}.", suggestion(name, known), *_broken()]))
    return WORKLOADS[name]


def plugin_files_of(workload: str) -> list[Path]:
    return _files[workload]


def _entry_points() -> dict[str, Callable[[], object]]:
    return {f"{e.name} ({e.value})": e.load for e in metadata.entry_points(group="runner.workloads")}


def _broken() -> list[str]:
    return [
        f"The plugin {source} did not load: {problem}" for source, problem in _problems.items() if problem
    ]


def _load_built_in(name: str) -> None:
    _load(f"runner.workloads.{name}", partial(import_module, f"runner.workloads.{name}"))


def _load(source: str, importer: Callable[[], object]) -> None:
    if source in _problems:
        return
    _problems[source] = None
    before, parts_before = set(WORKLOADS), set(PARTS)
    try:
        importer()
    except (Exception, SystemExit) as error:
        for name in WORKLOADS.keys() - before:
            del WORKLOADS[name]
        for key in PARTS.keys() - parts_before:
            if not PARTS[key].code.__module__.startswith("runner."):  # built-in ones load with any plugin's
                del PARTS[key]
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
        _problems[source] = f"{type(error).__name__}: {error}" + (
            f" (line {frames[-1].lineno})" if frames else ""
        )


def _import_file(file: Path) -> None:
    name = f"runner_plugin_{file.stem}_{short_digest(file)[:8]}".replace(".", "_")
    loader = SourceFileLoader(name, str(file))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = module_from_spec(spec)
    sys.path.append(str(file.parent))  # so that it can import the files beside it, as a script can
    before, parts_before = set(WORKLOADS), set(PARTS)
    # From the source: cached bytecode misses an edit that keeps the size and the second.
    exec(loader.source_to_code(file.read_bytes(), str(file)), vars(sys.modules[name]))
    for workload in WORKLOADS.keys() - before | {owner for owner, _ in PARTS.keys() - parts_before}:
        _files[workload].append(file)

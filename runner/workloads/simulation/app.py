"""`workload.app`: a program that is traced once, and again only when it changes."""

import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import runner
from runner import InputError
from runner.files import locked, replacing
from runner.paths import cache_folder
from runner.traces.index import INDEX_NAME
from runner.workloads.simulation.selection import Selection

_SHELL_SYNTAX = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


@dataclass(frozen=True)
class App:
    command: tuple[str, ...]
    selection: Selection
    counts: bool

    @classmethod
    def parse(cls, line: str, selection: Selection, counts: bool) -> Self:
        try:
            words = [os.path.expanduser(word) for word in shlex.split(line)]  # noqa: PTH111 - keeps ./
        except ValueError as error:
            raise InputError(f"workload.app={line}: {str(error).lower()}.") from None
        if syntax := _SHELL_SYNTAX.intersection(words):
            raise InputError(
                f"workload.app is not run by a shell, so {min(syntax)} means nothing. Use a script."
            )
        program = next((word for word in words if not _ASSIGNMENT.match(word)), None)
        if program is None:
            raise InputError("workload.app names no program. Write workload.app='./app 100 32'.")
        if not shutil.which(program):
            remedy = "Make it executable." if "/" in program else f"Write ./{program}."
            if not Path(program).is_file():
                remedy = "Check the path."
            raise InputError(f"workload.app: {program} is not a program that can be run. {remedy}")
        return cls(tuple(words) if program == words[0] else ("env", *words), selection, counts)

    def files(self) -> list[Path]:
        """What a trace is taken to depend on: the files that the command names, and a script's neighbours."""
        pieces = {piece for word in self.command for piece in (word, *re.split(r"[\s=]", word))}
        for flag, module in pairwise(self.command):
            if flag == "-m":
                pieces |= {module.replace(".", "/") + ending for ending in (".py", "/__main__.py")}
        program = next((word for word in self.command if word != "env" and not _ASSIGNMENT.match(word)), "")
        names = filter(os.path.isfile, {*pieces, shutil.which(program) or ""})
        found = {Path(name).absolute() for name in names}
        for script in [path for path in found if path.suffix == ".py"]:
            found.update(filter(Path.is_file, script.parent.glob("*.py")))
        return sorted(found)

    def cached_trace(self) -> Path | None:
        """A recording of every launch serves any selection."""
        for app in (replace(self, selection=Selection()), self):
            home = app._home()
            with suppress(OSError, ValueError):
                is_current = json.loads((home / "inputs.json").read_bytes()) == self._stamps()
                if is_current and (home / "trace" / INDEX_NAME).exists():
                    return home / "trace"
        return None

    def trace(self, report: Callable[[str], None]) -> Path:
        """The cached trace, recorded first if need be."""
        self._home().mkdir(exist_ok=True)
        with locked(self._home() / "lock"):
            return self.cached_trace() or self._record(report)

    @contextmanager
    def running(self, trace: Path) -> Iterator[None]:
        """Hold this to run the program again: files that it writes do not make its trace stale."""
        with locked(trace.parent / "lock"):
            before = json.loads((trace.parent / "inputs.json").read_bytes())
            try:
                yield
            finally:
                self._remember_inputs(trace.parent, before)

    def _record(self, report: Callable[[str], None]) -> Path:
        from runner import tracer

        folder, before = self._home() / "trace", self._stamps()
        (self._home() / "inputs.json").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        # The tracer need only cover the selection; the simulation applies it exactly.
        ranges = self.selection.ranges
        patterns = tuple("*" + re.sub(r"\[.*?\]", "*", name) + "*" for name in self.selection.names)
        covering = tracer.Selection() if ranges and patterns else tracer.Selection(patterns, ranges)
        tracer.record(self.command, folder, selection=covering, counts=self.counts, report=report)
        self._remember_inputs(self._home(), before)
        return folder

    def _remember_inputs(self, home: Path, before: dict[str, list[int]]) -> None:
        """Data that changed during the run is the program's output. Code that changed is a rebuild."""
        code = {
            name: stamp for name, stamp in before.items() if name.endswith(".py") or os.access(name, os.X_OK)
        }
        with replacing(home / "inputs.json") as scratch:
            scratch.write_text(json.dumps(self._stamps() | code))

    def _stamps(self) -> dict[str, list[int]]:
        return {str(path): [path.stat().st_size, path.stat().st_mtime_ns] for path in self.files()}

    def _home(self) -> Path:
        key = repr((runner.__version__, str(Path.cwd()), self.command, self.selection, self.counts))
        try:
            return cache_folder("apps") / hashlib.sha256(key.encode()).hexdigest()[:20]
        except OSError as error:
            raise InputError(
                f"Cannot keep traces in {error.filename}: {error.strerror}. Set RUNNER_CACHE."
            ) from None

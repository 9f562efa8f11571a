"""`workload.app` as a simulation records it: every warp of the selected launches."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from runner.traces.index import INDEX_NAME
from runner.traces.selection import Selection
from runner.workloads.app import App, parse_command


@dataclass(frozen=True)
class TracedApp(App):
    settings: tuple[Selection, bool]  # and whether to count executions

    @classmethod
    def parse(cls, line: str, selection: Selection, counts: bool) -> Self:
        return cls(parse_command(line), INDEX_NAME, (selection, counts))

    def cached_trace(self) -> Path | None:
        """A recording of every launch serves any selection."""
        return replace(self, settings=(Selection(), self.settings[1])).cached() or self.cached()

    def trace(self, report: Callable[[str], None]) -> Path:
        return self.cached_trace() or self.recorded(lambda folder: self._record(folder, report))

    def _record(self, folder: Path, report: Callable[[str], None]) -> None:
        from runner import tracer

        # The tracer need only cover the selection; the simulation applies it exactly.
        selection, counts = self.settings
        patterns = tuple("*" + re.sub(r"\[.*?\]", "*", name) + "*" for name in selection.names)
        covering = tracer.Selection(*(() if selection.ranges and patterns else (patterns, selection.ranges)))
        tracer.record(self.command, folder, selection=covering, counts=counts, report=report)

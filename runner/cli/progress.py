"""Telling the user how a sweep goes: a bar on a terminal, plain lines in a log."""

import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.progress import BarColumn, Progress, TextColumn

from runner.results.status import Status
from runner.results.terminal import Terminal
from runner.sweep.spec import JobSpec

_LOG_PROGRESS_SECONDS = 30
_REDRAW_SECONDS = 0.1


class Machines:
    """The GPUs and drivers on which a run's jobs ran."""

    def __init__(self, earlier: Iterable[Status]) -> None:
        self._earlier = {machine for status in earlier if (machine := self._of(status))}

    def change(self, status: Status) -> str | None:
        machine = self._of(status)
        if not machine or not self._earlier or machine in self._earlier:
            return None
        return (
            f"The GPU or driver has changed. Earlier jobs used {'; '.join(sorted(self._earlier))}, "
            f"and new ones use {machine}. Name a new output to keep them apart."
        )

    @staticmethod
    def _of(status: Status) -> str | None:
        found = status.environment
        if "gpu_name" not in found:
            return None
        return f"{found['gpu_name']} ({found.get('gpu_uuid')}) with driver {found.get('driver_version')}"


class SweepProgress:
    def __init__(self, terminal: Terminal, total: int, machines: Machines) -> None:
        self.ended_ids: set[str] = set()
        self.failures: list[tuple[JobSpec, str]] = []
        self._terminal = terminal
        self._total = total
        self._machines = machines
        self._said: set[str] = set()
        self._fractions: dict[str, float] = {}
        self._doing = ""
        self._began = self._last_line = self._last_redraw = time.monotonic()
        columns = BarColumn(24), TextColumn("{task.description}", markup=False)
        # No refresh thread: this process forks.
        self._bar = Progress(
            *columns,
            console=terminal.console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not terminal.console.is_terminal,
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._terminal.say(message)

    def waiting(self, spec: JobSpec, reason: str) -> None:
        self._doing = f"waiting for {reason}"
        if self._bar.disable:
            self._once(f"Waiting for {reason}.")

    def progressed(self, spec: JobSpec, fraction: float, doing: str) -> None:
        self._fractions[spec.id] = min(max(fraction, 0), 1)
        self._doing = f"{spec.label} {doing}".strip()
        if self._bar.disable and time.monotonic() - self._last_line > _LOG_PROGRESS_SECONDS:
            self._line(f"{describe(spec)}: {fraction:.0%} {doing}".strip())

    def ended(self, spec: JobSpec, status: Status) -> None:
        self.ended_ids.add(spec.id)
        self._fractions.pop(spec.id, None)
        if status.state == "failed":
            self.failures.append((spec, " ".join(status.errors)))
            self._line(f"{describe(spec)} FAILED: {self.failures[-1][1]}", "red")
        elif self._bar.disable:
            self._line(f"{describe(spec)} {status.state} in {status.seconds:.2f} s")
        for note in status.notes:
            self._once(note)
        for reason in status.skipped:
            self._once(f"skipped: {reason}")
        for warning in filter(None, [*status.warnings, self._machines.change(status)]):
            self._once(f"warning: {warning}", "yellow")

    def tick(self) -> None:
        now = time.monotonic()
        if self._bar.disable or now - self._last_redraw < _REDRAW_SECONDS:
            return
        self._last_redraw = now
        done = len(self.ended_ids) + sum(self._fractions.values())
        left = timedelta(seconds=round((now - self._began) / done * (self._total - done))) if done else "?"
        text = f"{len(self.ended_ids)}/{self._total} jobs, {left} left  {self._doing}"
        self._bar.update(self._task, completed=done, description=text, refresh=True)

    def _line(self, text: str, style: str = "") -> None:
        self._last_line = time.monotonic()
        self._terminal.say(f"[{len(self.ended_ids)}/{self._total}] {text}", style)

    def _once(self, message: str, style: str = "") -> None:
        if message not in self._said:
            self._said.add(message)
            self._terminal.say(message, style)


def describe(spec: JobSpec) -> str:
    return f"{spec.label} (repeat {spec.repeat})" if spec.repeat else spec.label

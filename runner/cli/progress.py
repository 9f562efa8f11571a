"""Telling the user how a sweep goes: a bar on a terminal, plain lines in a log."""

import time
from collections.abc import Iterable
from datetime import timedelta

from runner.progress import Progress
from runner.results.display import counted, shorten
from runner.results.status import Status
from runner.results.terminal import Terminal
from runner.sweep.events import Listener
from runner.sweep.spec import JobSpec


class SweepProgress(Progress, Listener):
    """A search reports its own trials, and how many jobs they will need is not known."""

    def __init__(self, terminal: Terminal, earlier: Iterable[Status], is_search: bool = False) -> None:
        super().__init__(terminal.console)
        self._is_search = is_search
        self.ended_ids: set[str] = set()
        self.failures: list[tuple[JobSpec, str]] = []
        self._terminal = terminal
        self.total = 0
        self._machines = set(filter(None, map(_machine, earlier)))
        self._said: set[str] = set()
        self._fractions: dict[str, float] = {}
        self._doing = ""
        self._began = time.monotonic()

    def say(self, message: str) -> None:
        self._terminal.say(message)

    def waiting(self, spec: JobSpec, reason: str) -> None:
        self._doing = f"waiting for {reason}"
        if not self._console.is_terminal:
            self._once(f"Waiting for {reason}.")

    def progressed(self, spec: JobSpec, fraction: float, doing: str) -> None:
        self._fractions[spec.id] = min(max(fraction, 0), 1)
        self._doing = f"{spec.label} {doing}".strip()

    def ended(self, spec: JobSpec, status: Status) -> None:
        self.ended_ids.add(spec.id)
        self._fractions.pop(spec.id, None)
        if status.state == "failed":
            self.failures.append((spec, " ".join(status.errors)))
            self._line(f"{describe(spec)} FAILED: {self.failures[-1][1]}", "red")
        elif not (self._console.is_terminal or self._is_search):
            self._line(f"{describe(spec)} {status.state} in {status.seconds:.2f} s")
        for note in status.notes:
            self._once(note)
        for reason in status.skipped:
            self._once(f"skipped: {reason}")
        for warning in status.warnings:
            self._once(f"warning: {warning}", "yellow")
        if self._machines and (machine := _machine(status)) and machine not in self._machines:
            change = f"Earlier jobs used {'; '.join(sorted(self._machines))}, and new ones use {machine}."
            remedy = "Name a new output to keep them apart."
            self._once(f"warning: The GPU or driver has changed. {change} {remedy}", "yellow")

    def tick(self) -> None:
        done = len(self.ended_ids) + sum(self._fractions.values())
        elapsed = time.monotonic() - self._began
        left = timedelta(seconds=round(min(elapsed / done * (self.total - done), 1e9))) if done else "?"
        text = f"{len(self.ended_ids)}/{self.total} jobs, {done / self.total:.0%}, {left} left  {self._doing}"
        if self._is_search:
            text = f"{counted(len(self.ended_ids), 'job')} run so far  {self._doing}"
        self.show(done, self.total, self._terminal.encodable(shorten(text, 400)))

    def _line(self, text: str, style: str = "") -> None:
        self._terminal.say(text if self._is_search else f"[{len(self.ended_ids)}/{self.total}] {text}", style)

    def _once(self, message: str, style: str = "") -> None:
        if message not in self._said:
            self._said.add(message)
            self._terminal.say(message, style)


def _machine(status: Status) -> str | None:
    found = status.environment
    if "gpu_name" not in found:
        return None
    return f"{found['gpu_name']} ({found.get('gpu_uuid')}) with driver {found.get('driver_version')}"


def describe(spec: JobSpec) -> str:
    return f"{spec.label} (repeat {spec.repeat})" if spec.repeat else spec.label

"""How long work is going: a bar on a terminal, an occasional line in a log, and nothing if it is quick."""

import time
from contextlib import ExitStack

from rich.console import Console

_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 30.0


class Progress(ExitStack):
    def __init__(self, console: Console | None = None) -> None:
        super().__init__()
        self._console = console or Console(stderr=True)
        self._pause = _REDRAW_SECONDS if self._console.is_terminal else _LOG_SECONDS
        self._due = time.monotonic() + self._pause
        if self._console.is_terminal:
            from rich import progress

            columns = progress.BarColumn(24), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(
                *columns,
                console=self._console,
                auto_refresh=False,  # no thread, since this process forks
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._bar.add_task("")

    def show(self, done: float, total: float, text: str) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + self._pause
        if not self._console.is_terminal:
            self._console.out(text, highlight=False)
            return
        if not self._bar.live.is_started:
            self.enter_context(self._bar)
        self._bar.update(self._task, completed=done, total=total, description=text, refresh=True)

    def converting(self, done: int, total: int) -> None:
        self.show(done, total, f"Converting the trace: {done:,} of {total:,} blocks")

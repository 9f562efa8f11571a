"""Shows a long conversion's progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 2.0
_LOG_SECONDS = 30.0


@contextmanager
def conversion_progress() -> Iterator[Callable[[int, int], None]]:
    """One line that is rewritten on a terminal; an occasional line in a log; nothing if it is quick."""
    due, shown, on_terminal = time.monotonic() + _QUIET_SECONDS, False, sys.stderr.isatty()

    def report(done: int, total: int) -> None:
        nonlocal due, shown
        if (now := time.monotonic()) >= due:
            due, shown = now + (0.2 if on_terminal else _LOG_SECONDS), True
            line = f"Converting the trace: {done:,} of {total:,} blocks"
            print(line, end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield report
    finally:
        if shown and on_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

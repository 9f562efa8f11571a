"""Forking children that cannot outlive their parent, and ending what they leave behind."""

import ctypes
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runner.paths import PACKAGE

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def fork(child: Callable[[], None], on_parent_death: int) -> int:
    """Run `child` in a new process, without the parent's signal handlers, and return its pid."""
    parent = os.getpid()
    flush_output()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the threads are idle pools of libraries
            pid = os.fork()
        if pid:
            return pid
        status = 1
        try:
            for number in signal.valid_signals():
                if callable(signal.getsignal(number)):
                    signal.signal(number, signal.SIG_DFL)
            die_with(parent, on_parent_death)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            child()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            flush_output()
            os._exit(status)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def python_command(code: str, same_path: bool = True) -> list[str]:
    """For a new interpreter with this same runner. Without `same_path`, its own PYTHONPATH counts."""
    path = f"sys.path[:] = {[str(entry) for entry in sys.path]!r}" if same_path else "del sys.path[0]"
    start = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r}); import runner; {path}"
    return [sys.executable, "-c", f"{start}; {code}"]


def die_with(parent: int, number: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Descendants whose parents die become this process's children, even daemons."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill_descendants() -> None:
    """After `adopt_orphans`: each generation is adopted when the one before it is killed."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.waitpid(-1, 0)


def describe_exit(wait_status: int) -> str:
    code = os.waitstatus_to_exitcode(wait_status)
    if code >= 0:
        return f"exited with status {code}"
    if code == -signal.SIGKILL:
        return "was killed by SIGKILL, most often because the host ran out of memory"
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    return f"was killed by {name} ({signal.strsignal(-code)})"


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)

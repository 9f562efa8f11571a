"""Starting the user's program with a library injected."""

import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runner.errors import InputError


class NothingRecorded(InputError):
    def __init__(self, message: str, status: int = 0, problems: Sequence[str] = ()) -> None:
        super().__init__(" ".join([message, *problems]))
        self.status, self.problems = status, problems


def check_program(command: Sequence[str], environment: Mapping[str, str]) -> None:
    if not command:
        raise InputError("Name the program to trace, as in: trace --output traces/ -- ./app 100")
    if not shutil.which(command[0], path=environment.get("PATH")):
        hint = (
            "It is not executable."
            if "/" in command[0]
            else f"Write ./{command[0]} for a file in this folder."
        )
        raise InputError(
            f"Cannot run {command[0]}. {hint if Path(command[0]).exists() else 'There is no such program.'}"
        )


def injection(library: Path, nvtx_range: str | None) -> dict[str, str]:
    """The variables under which the driver loads `library`, and NVTX does if a range is wanted."""
    ranges = {
        "NVTX_INJECTION64_PATH": str(library),
        "RUNNER_REGION": "range",
        "RUNNER_RANGE": nvtx_range or "",
    }
    return {"CUDA_INJECTION64_PATH": str(library)} | (ranges if nvtx_range else {})


def run_program(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its status, or minus the signal that ended it."""
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise NothingRecorded(f"Cannot run {command[0]}: {error.strerror}.") from None
    try:
        return process.wait()
    except KeyboardInterrupt:
        # The terminal has interrupted the program too. What it finished is still worth keeping.
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout=5)
        return -signal.SIGINT
    finally:
        process.kill()
        process.wait()

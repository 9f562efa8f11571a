"""What a `python -m runner` command costs, for benchmarks."""

import os
import subprocess
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float  # the peak of its largest process

    def __str__(self):
        return f"{self.seconds:7.2f} s  {self.cpu_seconds:7.2f} s of CPU  {self.mebibytes:6,.0f} MiB"

    def over(self, other):
        wall, cpu = self.seconds / other.seconds, self.cpu_seconds / other.cpu_seconds
        return f"{wall:.2f} times the time, {cpu:.2f} times the CPU time"


def measure(python, *arguments, cwd):
    """Bytecode is kept in `cwd`, so that after a first run no installation pays for compiling."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    variables["PYTHONPYCACHEPREFIX"] = str(cwd / "bytecode")
    command = [python, "-m", "runner", *map(str, arguments)]
    began = time.perf_counter()
    child = subprocess.Popen(command, cwd=cwd, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    # 3 is `compare` saying that one repeat is too few for the host's own time.
    assert os.waitstatus_to_exitcode(status) in (0, 3), command
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

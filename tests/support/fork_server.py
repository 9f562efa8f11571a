"""Runs `python -m runner` in forks of a process that has imported the large libraries already.

Importing those is most of what a short command costs. The runner itself is imported anew each time.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

LIBRARIES = (
    *("cuda.bindings.driver", "hydra", "jinja2", "matplotlib.figure", "msgspec", "numpy.ma", "pandas"),
    *("pyarrow.parquet", "pynvml", "rich.progress", "rich.table", "scipy.special"),
)
# Any other variable may be one that Python, the linker or a library reads only as it starts.
READ_LATE = ("RUNNER_", "PYTEST_")


class ForkServer:
    def __init__(self, variables):
        self._variables = variables
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        atexit.register(self._process.communicate)

    def can_run(self, variables):
        """It serves one command at a time, so only the main thread's."""
        if threading.current_thread() is not threading.main_thread():
            return False
        return all(name.startswith(READ_LATE) for name, _ in variables.items() ^ self._variables.items())

    def run(self, arguments, cwd, variables, timeout):
        """Returns the exit status, and all that it printed."""
        requests, replies = self._process.stdin, self._process.stdout
        with tempfile.NamedTemporaryFile("r") as output:
            request = [arguments, str(Path(cwd).resolve()), variables, output.name]
            requests.write(f"{json.dumps(request)}\n".encode())
            child, has_ended = int(replies.readline()), False
            try:
                has_ended = bool(select.select([replies], [], [], timeout)[0])
            finally:
                if not has_ended:
                    os.kill(child, signal.SIGKILL)
                status = int(replies.readline())
            if not has_ended:
                raise subprocess.TimeoutExpired(arguments, timeout, output.read())
            return status, output.read()


def next_request():
    """Returns only in a fork."""
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def become_the_command(arguments, cwd, variables, output):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(1, 2)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    try:
        runpy.run_module("runner", run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(ending.code)  # taking the libraries apart would copy most of their pages


if __name__ == "__main__":
    for library in LIBRARIES:
        import_module(library)
    gc.freeze()
    become_the_command(*next_request())

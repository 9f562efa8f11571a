import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def command(*arguments):
    return [sys.executable, "-m", "runner", *map(str, arguments)]


def environment(**variables):
    """The tests' own environment, with this checkout first on the path."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path, "COLUMNS": "200"} | {k: str(v) for k, v in variables.items()}


def run_runner(*arguments, cwd, status=0, timeout=300, **variables):
    """Run `python -m runner ...` in `cwd`, check its exit status, and return all that it printed."""
    done = subprocess.run(
        command(*arguments),
        cwd=cwd,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == status, f"status {done.returncode}, not {status}:\n{done.stdout}"
    assert status != 2 or "Traceback" not in done.stdout, done.stdout
    return done.stdout

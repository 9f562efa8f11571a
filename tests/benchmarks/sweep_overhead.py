"""No-op jobs, isolated and stored, beside Hydra's basic launcher, which does neither. Needs no GPU.

python tests/benchmarks/sweep_overhead.py [JOBS ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.usage import Usage

HYDRA_JOBS = 200
PLUGIN = """
from dataclasses import dataclass
import runner

@dataclass
class Options:
    index: int = 0

@runner.register("noop", Options, uses=[])
def noop(options, job):
    job.record("index", options.index, unit="count")
"""
HYDRA_APP = """
import hydra

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    pass

main()
"""


def run(folder, jobs, *arguments):
    """For each job, apart from the memory, which is the peak of the sweep's own process."""
    variables = os.environ | {"RUNNER_PLUGINS": "noop.py", "RUNNER_LOCKS": str(folder / "locks")}
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=variables, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    seconds, cpu_seconds = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return Usage(seconds / jobs, cpu_seconds / jobs, usage.ru_maxrss / 1024)


def show(name, jobs, usage, hydra):
    times = f"{usage.seconds * 1e3:.0f} ms | {usage.cpu_seconds * 1e3:.0f} ms"
    print(f"| {name} | {jobs} | {times} | {usage.mebibytes:.0f} MiB | {usage.over(hydra)} |", flush=True)


def main(counts):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "noop.py").write_text(PLUGIN)
        (folder / "app.py").write_text(HYDRA_APP)
        (folder / "config.yaml").write_text("index: 0\n")
        hydra = run(folder, HYDRA_JOBS, "app.py", f"index=range({HYDRA_JOBS})", "-m")
        show("Hydra's basic launcher", HYDRA_JOBS, hydra, hydra)
        for count in counts:
            usage = run(
                folder, count, "-m", "runner", "workload=noop", f"workload.index=range({count})", "-m"
            )
            show("runner", count, usage, hydra)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [200, 2000])

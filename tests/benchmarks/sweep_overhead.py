"""No-op jobs, isolated and stored, beside Hydra's basic launcher, which does neither. Needs no GPU.

python tests/benchmarks/sweep_overhead.py [JOBS ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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


def run(folder, *arguments):
    """Seconds, and the peak resident MiB of the largest process, which is the sweep's own."""
    variables = os.environ | {"RUNNER_PLUGINS": "noop.py", "RUNNER_LOCKS": str(folder / "locks")}
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=variables, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main(counts):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "noop.py").write_text(PLUGIN)
        (folder / "app.py").write_text(HYDRA_APP)
        (folder / "config.yaml").write_text("index: 0\n")
        hydra = run(folder, "app.py", f"index=range({HYDRA_JOBS})", "-m")[0] / HYDRA_JOBS
        print(f"| Hydra's basic launcher | {HYDRA_JOBS} | {hydra * 1e3:.0f} ms | 1.00 | |", flush=True)
        for count in counts:
            seconds, memory = run(
                folder, "-m", "runner", "workload=noop", f"workload.index=range({count})", "-m"
            )
            each = seconds / count
            print(
                f"| runner | {count} | {each * 1e3:.0f} ms | {each / hydra:.2f} | {memory:.0f} MiB |",
                flush=True,
            )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [200, 2000])

"""How long a run of 10,000 jobs and ten million samples takes to load, compare and report.

    python tests/benchmarks/large_run.py FOLDER [--jobs N]

The run is generated into FOLDER, once. The targets are 30 s for all three, 2 GiB, and a page under 10 MB.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from runner.device.environment import capture
from runner.results.store import write_merged
from support.cli import command, environment
from support.generated_runs import write_command, write_job

REPEATS, METRICS, SAMPLES = 10, 8, 125
LOAD = "import sys, runner; runner.load(sys.argv[1]); print(len(runner.load(sys.argv[1], samples=True)))"


def generate(run, jobs):
    random, machine, job_ids = np.random.default_rng(0), capture(None), []
    grid = itertools.product(range(REPEATS), itertools.islice(cases(), jobs // REPEATS))
    for repeat, (strategy, threads, size) in grid:
        typical = (1 + strategy) * threads**0.5 * size**0.2 * random.lognormal(0, 0.05, METRICS)
        records = [
            (f"call_{n}", (n + 1) * value * random.lognormal(0, 0.3, SAMPLES), {"size_bytes": size})
            for n, value in enumerate(typical)
        ]
        config = {"threads": threads, "workload.strategy": f"strategy_{strategy}", "sizes": str(size)}
        job_ids.append(write_job(run, records, repeat=repeat, config=config, environment=machine))
    write_command(run, job_ids, title="Generated data")


def cases():
    for strategy in itertools.count():
        for threads, power in itertools.product((1, 2, 4, 8, 16), range(12, 32)):
            yield strategy, threads, 1 << power


def measure(name, arguments):
    started = time.perf_counter()
    child = subprocess.Popen(arguments, env=environment(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{name} failed")
    cpu = usage.ru_utime + usage.ru_stime
    print(f"  {name:8}{seconds:6.1f} s  ({cpu:.1f} s of CPU)  {usage.ru_maxrss / 1024:6.0f} MiB", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=10_000)
    options = parser.parse_args()
    run = options.folder
    if not (run / "run.json").exists():
        generate(run, options.jobs)
    steps = {
        "load": [sys.executable, "-c", LOAD, run],
        "compare": command("compare", run, run),
        "report": command("report", run),
    }
    for finished in (False, True):
        (run / "results.parquet").unlink(missing_ok=True)
        if finished:
            write_merged(run)
        print("A finished run" if finished else "An unfinished run, which has no merged table")
        print(f"  in all  {sum(measure(*step) for step in steps.items()):6.1f} s")
    print(f"The page is {(run / 'report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()

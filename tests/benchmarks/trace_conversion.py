"""How fast Accel-Sim traces convert, and how small they get.

usage: python tests/benchmarks/trace_conversion.py FOLDER...

The baseline is the least that a reader in Python must do: split each line of the same files into words.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy  # noqa: F401 - imported here so that it is not timed

from runner.traces import convert_trace

RUNS = 3


def split_lines(files):
    for path in files:
        with path.open() as file:
            for line in file:
                line.split()


def convert(folder):
    with tempfile.TemporaryDirectory() as scratch:
        trace = convert_trace(folder, Path(scratch))
        kernels = [trace.kernel(launch) for launch in trace.launches]
        return sum(k.totals.warp_instructions for k in kernels), sum(k.path.stat().st_size for k in kernels)


def best_seconds(function, argument):
    times = []
    for _ in range(RUNS):
        started = time.process_time()
        function(argument)
        times.append(time.process_time() - started)
    return min(times)


def main():
    print(
        f"{'trace':28}{'instructions':>14}{'a second':>12}{'x baseline':>12}{'B each: text':>14}{'ours':>8}"
    )
    for folder in map(Path, sys.argv[1:]):
        files = sorted(folder.glob("*.traceg"))
        instructions, size = convert(folder)
        seconds, baseline = best_seconds(convert, folder), best_seconds(split_lines, files)
        text = sum(file.stat().st_size for file in files)
        print(
            f"{folder.name:28}{instructions:14,}{instructions / seconds:12,.0f}{seconds / baseline:12.1f}"
            f"{text / instructions:14.1f}{size / instructions:8.3f}"
        )


if __name__ == "__main__":
    main()

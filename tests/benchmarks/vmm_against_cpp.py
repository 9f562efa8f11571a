"""The runner's VMM medians beside a plain C++ program's, in alternating processes. Needs a GPU and nvcc.

    python tests/benchmarks/vmm_against_cpp.py [ROUNDS]

The target: at 2 MiB each median is within 10% or 50 ns of C++, whichever is larger.
"""

import csv
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import runner

ITERATIONS = 1000
BUILDS = {"plain": [], "lean": ["-DLEAN"]}


def main(rounds):
    medians = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(__file__).with_name("vmm_ref.cpp")
        for build, flags in BUILDS.items():
            command = ["nvcc", "-O2", "-std=c++17", *flags, source, "-lcuda", "-o", Path(scratch, build)]
            subprocess.run(command, check=True)
        # All sides get the same CPU, so that a difference between CPUs is not taken for one between them.
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        for number in range(rounds):
            for build in BUILDS:
                printed = subprocess.check_output(
                    [Path(scratch, build), "1", str(ITERATIONS), "2"], text=True
                )
                for _, _, api, _, p50, _ in csv.reader(printed.splitlines()):
                    medians[api.replace("clockOnly", "clock_overhead")][build].append(float(p50))
            output = Path(scratch, str(number))
            overrides = ["workload=vmm", "device=0", "sizes=2m", f"iters={ITERATIONS}", f"output={output}"]
            subprocess.check_output([sys.executable, "-m", "runner", *overrides])
            rows = runner.load(output)
            for row in rows[rows.unit == "us"].itertuples():
                medians[row.metric]["runner"].append(row.p50)

    print(f"{rows.gpu_name[0]}, driver {rows.driver_version[0]}; medians over {rounds} processes each, in us")
    print("| call | runner | C++ | ratio | lean C++ | ratio |\n" + "|---" * 6 + "|")
    for api in rows[rows.unit == "us"].metric:
        ours = median(medians[api]["runner"])
        cells = [beside(ours, median(medians[api][build])) for build in BUILDS]
        print(f"| {api} | {ours:.3f} | {' | '.join(cells)} |")


def beside(ours, theirs):
    within = abs(ours - theirs) <= max(0.1 * theirs, 0.05)
    return f"{theirs:.3f} | {ours / theirs:.2f}{'' if within else ' (outside the target)'}"


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)

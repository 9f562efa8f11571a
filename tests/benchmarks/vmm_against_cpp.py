"""The runner's VMM medians beside a plain C++ program's, in alternating processes. Needs a GPU and nvcc.

    python tests/benchmarks/vmm_against_cpp.py [PAIRS]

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


def main(pairs):
    medians = defaultdict(lambda: defaultdict(list))
    # Both sides get the same CPU, so that a difference between CPUs is not taken for one between them.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch:
        reference = Path(scratch, "vmm_ref")
        source = Path(__file__).with_name("vmm_ref.cpp")
        subprocess.run(["nvcc", "-O2", "-std=c++17", source, "-lcuda", "-o", reference], check=True)
        for pair in range(pairs):
            printed = subprocess.check_output([reference, "1", str(ITERATIONS), "2"], text=True)
            for _, _, api, _, p50, _ in csv.reader(printed.splitlines()):
                medians[api.replace("clockOnly", "clock_overhead")]["cpp"].append(float(p50))
            output = Path(scratch, str(pair))
            overrides = ["workload=vmm", "device=0", "sizes=2m", f"iters={ITERATIONS}", f"output={output}"]
            subprocess.check_output([sys.executable, "-m", "runner", *overrides])
            rows = runner.load(output)
            for row in rows[rows.unit == "us"].itertuples():
                medians[row.metric]["runner"].append(row.p50)

    print(f"{rows.gpu_name[0]}, driver {rows.driver_version[0]}; medians over {pairs} processes each, in us")
    print("| call | C++ | runner | ratio | within target | C++ range | runner range |\n" + "|---" * 7 + "|")
    missed = False
    for api in rows[rows.unit == "us"].metric:
        sides = medians[api]["cpp"], medians[api]["runner"]
        cpp, ours = map(median, sides)
        within = abs(ours - cpp) <= max(0.1 * cpp, 0.05)
        missed |= not within
        ranges = " | ".join(f"{min(side):.3f} to {max(side):.3f}" for side in sides)
        print(
            f"| {api} | {cpp:.3f} | {ours:.3f} | {ours / cpp:.2f} | {'yes' if within else 'NO'} | {ranges} |"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 7))

"""The runner's VMM medians beside a plain C++ program's. Needs a GPU and nvcc.

    python tests/benchmarks/vmm_against_cpp.py [PAIRS_OF_PROCESSES]

A host's speed can change by half within a second, which is more than the difference looked for. So the two
processes share one CPU and take turns every few milliseconds, and each figure is a median over those turns.

The target: at 2 MiB each median is within 5% or 20 ns of C++, whichever is larger.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import runner
from runner.workloads.vmm import Options, life_cycle_on, measure
from runner.workloads.vmm.life_cycle import GPU_CALLS

ITERATIONS, TURNS, SIZE = 100, 60, 2 << 20
CALLS = ("clock_overhead", *GPU_CALLS)


@runner.register("vmm_beside_cpp", uses=["device", "iters", "warmup"], needs_gpu=True)
def beside_cpp(_, job):
    """The vmm workload's own loop, in a job like any other."""
    life_cycle = life_cycle_on(job.device, job.granularity)
    command = [os.environ["REFERENCE"], "1", str(job.iters), *[str(SIZE >> 20)] * TURNS]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as reference:
        for _ in range(TURNS):
            print(file=reference.stdin)
            for _, _, call, _, p50, _ in csv.reader(reference.stdout.readline() for _ in CALLS):
                job.record(call.replace("clockOnly", CALLS[0]), float(p50), unit="us", side="C++")
            measured = measure(life_cycle, SIZE, SIZE, Options(), job)
            for call in CALLS:
                job.record(call, float(np.median(measured[call])), unit="us", side="runner")


def main(pairs):
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(__file__).with_name("vmm_ref.cpp"), f"{scratch}/reference"
        subprocess.run(["nvcc", "-O2", "-std=c++17", source, "-lcuda", "-o", program], check=True)
        keys = ["workload=vmm_beside_cpp", f"iters={ITERATIONS}", f"repeats={pairs}", "pin=true"]
        subprocess.check_output(
            [sys.executable, "-m", "runner", *keys, f"output={scratch}/run"],
            env=os.environ | {"RUNNER_PLUGINS": __file__, "REFERENCE": program},
        )
        first, samples = runner.load(f"{scratch}/run").iloc[0], runner.load(f"{scratch}/run", samples=True)
    print(f"{first.gpu_name}, driver {first.driver_version}; {pairs} pairs of processes, in us")
    print("| call | runner | C++ | ratio | difference |\n" + "|---" * 5 + "|")
    for call in CALLS:
        rows = samples[samples.metric == call]
        is_ours = rows.case.astype(str).str.contains("side=runner")
        ours, theirs = rows.value[is_ours].to_numpy(), rows.value[~is_ours].to_numpy()
        ratio, difference = np.median(ours / theirs), np.median(ours - theirs)
        mark = "" if abs(ratio - 1) <= 0.05 or abs(difference) <= 0.02 else " (outside the target)"
        cells = f"{np.median(ours):.3f} | {np.median(theirs):.3f} | {ratio:.3f} | {difference:+.3f}{mark}"
        print(f"| `{call}` | {cells} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)

"""The simulator's rate on one thread, loading included, against Accel-Sim's on the same traces.

    python tests/benchmarks/simulator_speed.py STREAMING COMPUTE BFS

The arguments are trace folders in any format that the runner reads; docs/simulator.md says what they hold.
Each run is a fresh process, timed by its CPU time from opening the trace to the last result.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from runner.simulator import load_arch
from runner.traces import open_trace
from support.simulate import replay

ACCEL_SIM_LAUNCH_CYCLES = 5000

# Accel-Sim 1.x of October 2024, one thread of an EPYC: the arch, warp instructions a second, and cycles.
BASELINES = {
    "streaming": ("v100", 6_300, 24_227),
    "compute": ("v100", 57_000, 11_132),
    "bfs": ("rtx3070", 11_600, None),
}


def measure(folder, preset):
    start = time.process_time()
    arch = load_arch(preset)
    results = replay(open_trace(folder), arch)
    seconds = time.process_time() - start
    rate = sum(result.metrics["warp_instructions"] for result in results) / seconds
    return rate, sum(result.metrics["cycles"] - arch.launch.latency for result in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in BASELINES:
        parser.add_argument(name, type=Path)
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()

    speedups = {}
    print(f"{'trace':10} {'instructions/s':>15} {'vs Accel-Sim':>13} {'cycles':>8} {'vs Accel-Sim':>13}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (preset, baseline_rate, baseline_cycles) in BASELINES.items():
            folder = getattr(arguments, name)
            open_trace(folder)  # converts a foreign trace, once
            runs = [pool.apply(measure, (folder, preset)) for _ in range(arguments.runs)]
            rate, cycles = statistics.median(rate for rate, _ in runs), runs[0][1]
            speedups[name] = rate / baseline_rate
            gap = (
                f"{cycles / (baseline_cycles - ACCEL_SIM_LAUNCH_CYCLES) - 1:+.1%}" if baseline_cycles else ""
            )
            print(f"{name:10} {rate:15,.0f} {speedups[name]:12.0f}x {cycles:8,} {gap:>13}")
    mean = statistics.geometric_mean([speedups["streaming"], speedups["compute"]])
    print(f"geometric mean of streaming and compute: {mean:.0f}x")


if __name__ == "__main__":
    main()

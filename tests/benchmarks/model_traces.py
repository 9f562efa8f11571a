"""Simulates whole traces of real programs, side by side with another installation, and on several threads.

    python tests/benchmarks/model_traces.py TRACE... [--against PYTHON] [--threads 16 [--copies]] [--rounds 3]

Each run is a fresh process, timed from opening the trace to the last result. One thread is timed by its
CPU time against the other installation, and by the wall clock against several. --copies also runs as
many one-thread replays at once, which shows what the host's cores can give at best.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

REPLAY = """
import json, sys, time
from pathlib import Path
from runner.simulator import Simulator, load_arch
from runner.traces import Launch, open_trace

simulator, results = Simulator(load_arch("h100"), int(sys.argv[2])), []
began = time.perf_counter(), time.process_time()
trace = open_trace(Path(sys.argv[1]))
# A job calls `expect`, which the other installation may lack, and which one thread gains nothing from.
kernels = map(trace.kernel, trace.launches) if sys.argv[2] == "1" else simulator.expect(trace, trace.launches)
for command in trace.commands:
    if isinstance(command, Launch):
        results.append(simulator.run(next(kernels)).metrics)
    else:
        simulator.apply(command)
print(json.dumps([time.perf_counter() - began[0], time.process_time() - began[1], results]))
"""


def replay(python, trace, threads):
    with tempfile.TemporaryDirectory() as elsewhere:  # away from any checkout
        command = [python, "-c", REPLAY, trace.absolute(), str(threads)]
        return json.loads(subprocess.check_output(command, cwd=elsewhere))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--against", metavar="PYTHON", help="the interpreter of the other installation")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--copies", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.copies and not options.threads:
        parser.error("--copies needs --threads")
    for trace in options.traces:
        ours, theirs, parallel = [], [], []
        for _ in range(options.rounds):
            ours.append(replay(sys.executable, trace, 1))
            theirs += [replay(options.against, trace, 1)] if options.against else []
            parallel += [replay(sys.executable, trace, options.threads)] if options.threads else []
        seconds, results = median(run[1] for run in ours), ours[0][2]
        count = sum(metrics["warp_instructions"] for metrics in results)
        print(
            f"{trace.name}: {count:,} warp instructions in {seconds:.1f} s, {count / seconds / 1e6:.1f} M/s"
        )
        if theirs:
            other = median(run[1] for run in theirs)
            print(f"  the other installation: {other:.1f} s, {other / seconds:.2f} times as long")
        if parallel:
            speedup = median(run[0] for run in ours) / median(run[0] for run in parallel)
            same = all(run[2] == results for run in parallel)
            print(f"  {options.threads} threads: {speedup:.1f} times as fast, identical results: {same}")
        if options.copies:
            count = options.threads
            with ThreadPoolExecutor(count) as pool:
                copies = list(pool.map(replay, [sys.executable] * count, [trace] * count, [1] * count))
            best = count * median(run[0] for run in ours) / median(run[0] for run in copies)
            print(f"  {count} separate replays at once: {best:.1f} times the work in the same time")


if __name__ == "__main__":
    main()

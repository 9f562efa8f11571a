"""The tracer's speed, size and accuracy. All but `collatz` need a GPU; `accuracy` needs Nsight Compute too.

python tests/benchmarks/tracer.py speed | accuracy | collatz
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from runner.paths import EXPERIMENTS
from runner.tracer import record
from runner.tracer.ncu import counters
from runner.traces import open_trace
from support.recordings import HARDWARE_NAMES, compile_program, global_traffic

LARGE_KERNELS = {"matmul": "1088", "vector_add": "160000000"}
VARIED_PROGRAMS = {"divergence": ["256"], "control_flow": ["128"]}


def compile_all(names, folder):
    return dict(
        zip(names, ThreadPoolExecutor().map(lambda name: compile_program(name, folder), names), strict=True)
    )


def resident_bytes(pid):
    """Of a process and its descendants together."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        parents = {
            path: path.read_text().rpartition(")")[2].split()[1] for path in Path("/proc").glob("[0-9]*/stat")
        }
    except OSError:
        return 0
    children = [path.parent.name for path, parent in parents.items() if parent == str(pid)]
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children))


def run(command):
    """Seconds, and the peak of resident memory."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, resident_bytes(process.pid))
        time.sleep(0.02)
    assert process.returncode == 0, command
    return time.perf_counter() - start, peak


def speed(folder):
    programs = compile_all(LARGE_KERNELS, folder)
    record([programs["matmul"], "16"], folder / "first-use")
    print("| program | warp instructions | seconds | untraced | peak MiB | untraced | bytes an instruction |")
    for name, size in LARGE_KERNELS.items():
        plain_seconds, plain_peak = run([programs[name], size])
        output = folder / f"{name}-trace"
        seconds, peak = run(
            [sys.executable, "-m", "runner", "trace", "--output", output, programs[name], size]
        )
        trace = open_trace(output)
        instructions = trace.kernel(trace.launches[0]).totals.warp_instructions
        density = sum(path.stat().st_size for path in output.iterdir()) / instructions
        print(
            f"| `{name} {size}` | {instructions:,} | {seconds:.1f} | {plain_seconds:.1f} | {peak >> 20} "
            f"| {plain_peak >> 20} | {density:.2f} |"
        )
    print(trace.device.name)


def accuracy(folder):
    print("| kernel | exact share | warp instructions | hardware | error | requests and sectors |")
    for name, program in compile_all(VARIED_PROGRAMS, folder).items():
        command = [program, *VARIED_PROGRAMS[name]]
        trace = record(command, folder / f"{name}-trace").trace
        measured = counters.measure(command, runs=1, flush_caches=True)
        for launch in trace.launches:
            kernel = trace.kernel(launch)
            hardware, totals = measured.of(launch.id, kernel.header).raw, kernel.totals
            executed = int(hardware["smsp__inst_executed.sum"])
            same = global_traffic(kernel) == {
                ours: hardware[theirs] for ours, theirs in HARDWARE_NAMES.items()
            }
            share = "all" if totals.exact_share == 1 else f"{totals.exact_share:.1%}"
            kernel_name = launch.name.partition("(")[0]
            print(
                f"| `{kernel_name}` | {share} | {totals.warp_instructions:,} | {executed:,} "
                f"| {totals.warp_instructions / executed - 1:+.2%} | {'equal' if same else 'DIFFER'} |"
            )
    print(trace.device.name)


def collatz(_):
    """Each warp's rounds in the shipped trace, against the most steps that any of its lanes needs."""
    trace = open_trace(EXPERIMENTS / "traces" / "divergence")
    kernel = trace.kernel(trace.launches[1])
    inferred = np.array(
        [
            np.bincount([step.instruction.pc for step in warp]).max()
            for block in kernel.blocks()
            for warp in block.warps
        ]
    )
    values = np.arange(1, 32 * len(inferred) + 1, dtype=np.uint64)
    steps = np.zeros(len(values), int)
    while (running := values != 1).any():
        steps += running
        values = np.where(running, np.where(values & 1, 3 * values + 1, values >> 1), values)
    true = steps.reshape(-1, 32).max(axis=1)
    error = np.abs(inferred - true) / true
    for name, rounds in (("true", true), ("inferred", inferred)):
        print(
            f"{name}: {rounds.sum():,} rounds in {len(rounds)} warps, {rounds.min()} to {rounds.max()} each"
        )
    print(
        f"error for a warp: mean {error.mean():.1%}, median {np.median(error):.1%}, worst {error.max():.0%}"
    )


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in (speed, accuracy, collatz)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](Path(scratch))

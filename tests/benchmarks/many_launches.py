"""Time and memory to simulate, report and compare a trace of many one-warp launches. Needs no GPU.

    python tests/benchmarks/many_launches.py [--launches 20000] [--against PYTHON]

PYTHON is the interpreter of another installation, which simulates the same trace for comparison.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from runner import traces as t
from support.usage import measure

BUFFER, KERNELS = 0x7F0000000000, 4


def write_trace(folder, launches):
    builder = t.TraceBuilder(folder, t.Device("NVIDIA H100 80GB HBM3", 90, 132))
    builder.add(t.Allocate(BUFFER, 1 << 20))
    for number in range(launches):

        def program(warp, address=BUFFER + 128 * (number % 8192), additions=1 + number % KERNELS):
            warp.op("LDG.E", "R2", "R4 R5", address=address)
            for _ in range(additions):
                warp.op("FADD", "R2", "R2 R2")
            warp.op("STG.E", "", "R4 R5 R2", address=address)
            warp.op("EXIT")

        builder.launch(program, name=f"step_{number % KERNELS}(float*)")
    return builder.finish().folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=20_000)
    parser.add_argument("--against", metavar="PYTHON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def step(name, *arguments, python=sys.executable):
            usage = measure(python, *arguments, cwd=folder)
            print(f"{name:28}{usage}", flush=True)
            return usage

        few, many = (write_trace(folder / str(n), n) for n in (options.launches // 10, options.launches))
        for python in filter(None, [sys.executable, options.against]):
            measure(python, "workload=simulation", cwd=folder)  # compiles the bytecode
        small = step("simulate a tenth", "simulate", few)
        large = step("simulate", "simulate", many, "output=base")
        if options.against:
            other = step("simulate, the other", "simulate", many, python=options.against)
        step("simulate, a smaller L2", "simulate", many, "output=new", "arch.l2.size=25m")
        step("report", "report", "base")
        step("compare", "compare", "base", "new", "--ignore", "arch.l2.size", "--threshold", "1000%")
        print(f"Ten times the launches: {large.over(small)}")
        if options.against:
            print(f"Against the other: {large.over(other)}")


if __name__ == "__main__":
    main()

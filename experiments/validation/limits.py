"""Compare the simulator's verdicts and worst instructions with Nsight Compute's, on the stored traces.

With --record, first measure them again on the GPU at hand, into limits.json.
"""

import argparse
import csv
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cases

from runner.simulator import KernelResult, Simulator, load_arch
from runner.simulator.bottleneck import IS_THE_LIMIT
from runner.tracer.ncu.profiler import find_ncu
from runner.traces import KernelFile, Launch, open_trace

MEASURED = cases.STUDY / "limits.json"
STORED = [f"{path.parent.name}/{path.name}" for path in sorted(cases.TRACES.glob("*/*"))]
# The speed-of-light section's counters, and the verdicts that name the same hardware. The first match holds.
UNITS = {
    r"dram|fbpa": {"DRAM"},
    r"xbar|ltcfabric|lts2lts": {"interconnect"},
    r"^lts": {"L2"},
    r"^l1tex|_lsu|mio": {"L1", "shared memory"},
    r"tensor": {"tensor cores"},
    r"pipe_shared": {"tensor cores", "FP64"},  # the pipe that those two share
    r"issue_active|inst_executed$": {"issue"},
    r"fp64": {"FP64"},
    r"alu|fmaheavy": {"integer"},
    r"fma": {"FP32"},
    r"xu": {"special functions"},
}


def kernel_of(case: str) -> KernelFile:
    trace = open_trace(cases.TRACES / case)
    [launch] = trace.launches
    return trace.kernel(launch)


def profile(group: list[str], report: Path) -> None:
    """In the cache state in which the study counts cycles."""
    is_cold = cases.starts_cold(group[0])
    names = "|".join(kernel_of(case).header.mangled_name for case in group)
    options = ["--config-file", "off", "--clock-control", "none", "--warp-sampling-interval", "0"]
    options += ["--cache-control", "all" if is_cold else "none"]
    options += ["--replay-mode", "kernel" if is_cold else "application"]
    options += ["--section", "SpeedOfLight", "--section", "SourceCounters"]
    options += ["--kernel-name-base", "mangled", "-k", f"regex:^({names})$", "-o", str(report)]
    subprocess.run([find_ncu(), *options, *cases.command(group, evict=not is_cold)], check=True)


def page(report: Path, *options: str) -> list[str]:
    command = [find_ncu(), "-i", report, "--csv", "--print-kernel-base", "mangled", "--page", *options]
    return subprocess.check_output(command, text=True).splitlines()


def read_report(group: list[str], report: Path) -> Iterator[tuple[str, Any]]:
    """For each case, its four busiest counters in percent, and the samples at its ten worst PCs."""
    counters: dict[str, dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(
        page(report, "details", "--print-details", "all", "--print-metric-name", "name")
    ):
        if row["Body Item Label"].endswith("Throughput Breakdown"):
            counters[row["Kernel Name"]][row["Metric Name"].partition(".")[0]] = float(row["Metric Value"])
    samples: dict[str, dict[int, int]] = {}
    for first, second, *rest in csv.reader(page(report, "source")):
        if first == "Kernel Name":
            own = samples[second] = {}
        elif first != "Address":
            own[16 * len(own)] = int(rest[0])
    for case in group:
        name = kernel_of(case).header.mangled_name
        yield case, {"counters": largest(counters[name], 4), "samples": largest(samples[name], 10)}


def largest(values: dict[Any, Any], count: int) -> dict[Any, Any]:
    return dict(sorted(values.items(), key=lambda item: -item[1])[:count])


def save(measured: dict[str, Any]) -> None:
    lines = ",\n".join(f"{json.dumps(case)}: {json.dumps(measured[case])}" for case in sorted(measured))
    MEASURED.write_text(f"{{\n{lines}\n}}\n")


def simulate(case: str) -> KernelResult:
    trace, simulator = open_trace(cases.TRACES / case), Simulator(load_arch("h100"))
    for command in trace.commands:
        if isinstance(command, Launch):
            break
        simulator.apply(command)
    if cases.starts_cold(case):
        simulator.flush()
    return simulator.run(kernel_of(case), by_instruction=True)


def compare() -> None:
    print("| kernel | busiest in Nsight Compute | simulator's verdict | rank of its worst instruction |")
    print("|---|---|---|--:|")
    agreements, ranks = [], []
    for case, measured in json.loads(MEASURED.read_text()).items():
        result = simulate(case)
        (counter, percent), *_ = measured["counters"].items()
        names = next((names for pattern, names in UNITS.items() if re.search(pattern, counter)), set())
        is_missed = result.verdict.limit not in names
        if is_judged := percent > 100 * IS_THE_LIMIT:
            agreements.append(not is_missed)
        stalls = [sum(count for name, count in row.items() if "stall" in name) for row in result.instructions]
        worst, pcs = kernel_of(case).instructions[stalls.index(max(stalls))].pc, list(measured["samples"])
        ranks.append(pcs.index(str(worst)) + 1 if str(worst) in pcs else None)
        verdict = (
            f"{result.verdict.limit}, {result.verdict.share:.0%}{' (missed)' * (is_judged and is_missed)}"
        )
        print(f"| {case} | `{counter}`, {percent:.0f}% | {verdict} | {ranks[-1] or 'over 10'} |", flush=True)
    print(
        f"\nThe verdict agrees for {sum(agreements)} of the {len(agreements)} kernels with a unit above 60%."
    )
    print(
        f"The worst instruction is in the top three for {sum(r in (1, 2, 3) for r in ranks)} of {len(ranks)}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    if parser.parse_args().record:
        found = {}
        for group in cases.by_program(STORED):
            with TemporaryDirectory() as scratch:
                profile(group, Path(scratch, "limits.ncu-rep"))
                found |= read_report(group, Path(scratch, "limits.ncu-rep"))
        save(found)
    compare()

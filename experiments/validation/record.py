"""Record the validation study on the GPU at hand: a folder for each case, with its trace and its counters."""

import argparse
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import cases

from runner.errors import InputError
from runner.tracer.ncu import counters
from runner.traces import Launch, write_index

T = TypeVar("T")

# Counters that explain an error, beyond those that measure it.
DETAIL = (
    "sm__cycles_active.avg",
    "sm__cycles_active.max",
    "lts__cycles_elapsed.max",
    "lts__t_sectors_srcunit_tex_op_write.sum",
    "lts__t_sectors_srcunit_ltcfabric_op_read.sum",
    "lts__t_sectors_srcunit_ltcfabric_op_read_lookup_hit.sum",
    "lts__t_sectors_srcunit_ltcfabric_op_write.sum",
    "l1tex__m_xbar2l1tex_read_sectors.sum",
    "l1tex__data_pipe_lsu_wavefronts.sum",
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "launch__shared_mem_config_size",
    "sm__warps_active.sum",
    *(
        f"smsp__warps_issue_stalled_{reason}.sum"
        for reason in (
            *("barrier", "branch_resolving", "dispatch_stall", "drain", "imc_miss", "lg_throttle", "wait"),
            *("long_scoreboard", "short_scoreboard", "math_pipe_throttle", "mio_throttle", "no_instruction"),
        )
    ),
)


def split(items: Iterable[T], is_separator: Callable[[T], bool]) -> list[list[T]]:
    """What follows each separator. A process runs many cases, since starting one takes longer than a case."""
    parts: list[list[T]] = []
    for item in items:
        if is_separator(item):
            parts.append([])
        elif parts:
            parts[-1].append(item)
    return parts


def record_counters(group: list[str], options: argparse.Namespace) -> None:
    flush_caches = options.flush_caches or cases.starts_cold(group[0])
    measured = counters.measure(
        cases.command(group, evict=not flush_caches, sms=options.sms),
        flush_caches=flush_caches,
        runs=options.runs,
        extra=DETAIL if options.detail else (),
    )
    parts = split(measured.kernels.values(), lambda kernel: kernel.name == measured.kernels[0].name)
    for case, kernels in zip(group, parts, strict=True):
        (options.output / case).mkdir(parents=True, exist_ok=True)
        replace(measured, kernels=dict(enumerate(kernels))).save(options.output / case)


def record_traces(group: list[str], options: argparse.Namespace) -> None:
    from runner.tracer import record

    with TemporaryDirectory(dir=options.output) as scratch:
        whole = Path(scratch, "trace")
        recorded = record(cases.command(group, evict=False), whole)
        if recorded.status:
            raise InputError(f"The program of {group[0]} ended with status {recorded.status}.")
        print(*recorded.trace.notes, sep="\n", flush=True)
        trace, separator = recorded.trace, recorded.trace.launches[0].name
        parts = split(trace.commands, lambda step: isinstance(step, Launch) and step.name == separator)
        for case, commands in zip(group, parts, strict=True):
            folder = options.output / case
            folder.mkdir(parents=True, exist_ok=True)
            launches = [step for step in commands if isinstance(step, Launch)]
            renumbered = {launch: replace(launch, id=number) for number, launch in enumerate(launches)}
            for old, new in renumbered.items():
                (whole / old.file_name).replace(folder / new.file_name)
            write_index(folder, [renumbered.get(step, step) for step in commands], device=trace.device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="sets, cases or globs (default: all)")
    parser.add_argument("--output", type=Path, default=Path("outputs/validation"))
    parser.add_argument("--only", choices=["traces", "counters"])
    parser.add_argument("--flush-caches", action="store_true", help="start every kernel with cold caches")
    parser.add_argument("--runs", type=int, default=5, help="runs whose median gives the cycles")
    parser.add_argument("--detail", action="store_true", help="also count stalls and L2 traffic")
    parser.add_argument("--sms", type=int, help="count on only so many SMs, in a green context")
    options = parser.parse_args()
    groups = cases.by_program(cases.select(options.cases))
    options.output.mkdir(parents=True, exist_ok=True)
    for group in groups:
        for kind, step in (("counters", record_counters), ("traces", record_traces)):
            if options.only in (None, kind):
                print(f"Recording the {kind} of {len(group)} cases, from {group[0]} on", flush=True)
                step(group, options)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)

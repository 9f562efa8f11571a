"""Record the kernels of an unmodified CUDA program as a trace for the simulator."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from runner.errors import InputError, prefixed
from runner.tracer import Selection, finish, job_environment, record
from runner.tracer.program import NothingRecorded
from runner.tracer.record import DEFAULT_MAX_BYTES
from runner.traces import Totals, Trace
from runner.traces.selection import parse_ranges
from runner.units import format_size, parse_size

_LISTED_KERNELS = 20


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    folder = Path(options.output or os.environ.get("TRACES_DIR") or "traces").expanduser()
    launches = parse_ranges(options.launches, "--launches") if options.launches else ()
    selection = Selection(
        tuple(options.kernel), tuple(launches), options.count, options.region, options.range
    )
    max_bytes = DEFAULT_MAX_BYTES if options.max_size is None else _max_bytes(options.max_size)
    if options.count is not None and options.count < 1:
        raise InputError(f"--count must be at least 1, not {options.count}.")
    if options.print_environment:
        if command or options.overwrite:
            raise InputError("--print-environment takes no program and no --overwrite.")
        for name, value in job_environment(
            folder, selection=selection, max_bytes=max_bytes, report=_say
        ).items():
            print(f"export {name}={shlex.quote(value)}")
        return 0
    if options.finish:
        if selection != Selection() or options.max_size or options.overwrite:
            raise InputError("--finish takes no selection, size limit or --overwrite: the recording is made.")
        _summarise(finish(folder, () if options.no_counts else command, report=_say))
        return 0
    try:
        recorded = record(
            command,
            folder,
            selection=selection,
            counts=not options.no_counts,
            overwrite=options.overwrite,
            max_bytes=max_bytes,
            report=_say,
        )
    except NothingRecorded as error:
        if not error.status:
            raise
        _say(str(error))
        return error.status
    _summarise(recorded.trace)
    return recorded.status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m runner trace",
        usage="%(prog)s [options] -- PROGRAM [ARGUMENT ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-o", "--output", metavar="FOLDER", help="default: $TRACES_DIR, else traces")
    add(
        "--kernel",
        metavar="NAME",
        action="append",
        default=[],
        help="any part of a name; * and ? work; repeatable",
    )
    add("--launches", metavar="RANGES", default="", help="numbered from 0, as in 0-3,7,100-")
    add("--region", action="store_true", help="only what lies between cudaProfilerStart and Stop")
    add("--range", metavar="NAME", help="only what is launched within the NVTX ranges of this name")
    add("--count", metavar="N", type=int, help="stop recording after N selected launches")
    add("--max-size", metavar="SIZE", help=f"of the raw recording (default {format_size(DEFAULT_MAX_BYTES)})")
    add("--no-counts", action="store_true", help="never run the program a second time")
    add("--overwrite", action="store_true", help="replace the trace in the folder")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--print-environment", action="store_true", help="print the exports for a job script")
    modes.add_argument("--finish", action="store_true", help="make the trace from a job script's recording")
    add("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    return parser


def _max_bytes(text: str) -> int:
    with prefixed("--max-size"):
        if size := parse_size(text):
            return size
    raise InputError("--max-size must be more than 0.")


def _say(message: str) -> None:
    """Standard output belongs to the traced program."""
    sys.stderr.write(f"trace: {message}\n")


def _summarise(trace: Trace) -> None:
    launches = trace.launches
    totals = [trace.kernel(launch).totals for launch in launches]
    for launch, total in zip(launches[:_LISTED_KERNELS], totals, strict=False):
        name = launch.name if len(launch.name) <= 60 else launch.name[:57] + "..."
        _say(f"launch {launch.id}, {name}: {total.warp_instructions:,} warp instructions, {_shares(total)}")
    if len(launches) > _LISTED_KERNELS:
        _say(f"and {len(launches) - _LISTED_KERNELS:,} more launches")
    for note in trace.notes:
        _say(f"warning: {note}")
    size = sum((trace.folder / launch.file_name).stat().st_size for launch in launches)
    instructions = sum(total.warp_instructions for total in totals)
    contents = f"{len(launches)} kernel(s), {instructions:,} warp instructions, {format_size(size)}"
    _say(f"Wrote {trace.folder}: {contents}")


def _shares(totals: Totals) -> str:
    inexact = {"inferred": totals.inferred_instructions, "guessed": totals.guessed_instructions}
    shares = {"exact": totals.warp_instructions - sum(inexact.values()), **inexact}
    # Rounding must not make a share look like all or nothing.
    parts = [
        f"{min(max(count / totals.warp_instructions, 0.001), 0.999):.1%} {name}"
        for name, count in shares.items()
        if count
    ]
    return ", ".join(parts) if any(inexact.values()) else "exact"

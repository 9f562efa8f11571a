"""Convert an Accel-Sim or GPUcachesim trace to this project's format."""

import argparse
import sys
from pathlib import Path

from runner.progress import Progress
from runner.traces import convert_trace


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m runner convert", description=__doc__)
    parser.add_argument("trace", type=Path, help="a trace folder, or its kernelslist.g or commands.json")
    parser.add_argument("output", type=Path, help="a new or empty folder")
    options = parser.parse_args(arguments)
    with Progress() as progress:
        trace = convert_trace(options.trace, options.output.expanduser(), progress.converting)
    for note in trace.notes:
        print(f"warning: {note}", file=sys.stderr)
    instructions = sum(trace.kernel(launch).totals.warp_instructions for launch in trace.launches)
    size = sum(file.stat().st_size for file in trace.folder.iterdir())
    print(
        f"Wrote {trace.folder}: {len(trace.launches)} kernel(s), "
        f"{instructions:,} warp instructions, {size:,} bytes"
    )
    return 0

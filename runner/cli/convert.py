"""Convert an Accel-Sim or GPUcachesim trace to this project's format."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m runner convert", description=__doc__)
    parser.add_argument("trace", type=Path, help="a trace folder, or its kernelslist.g or commands.json")
    parser.add_argument("output", type=Path, help="a new or empty folder")
    options = parser.parse_args(arguments)

    from rich.console import Console
    from rich.progress import Progress

    from runner.traces import convert_trace

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Converting", total=None)
        trace = convert_trace(
            options.trace,
            options.output.expanduser(),
            lambda done, total: bar.update(task, completed=done, total=total),
        )
    for note in trace.notes:
        console.print(f"warning: {note}", markup=False, highlight=False, emoji=False)
    instructions = sum(trace.kernel(launch).totals.warp_instructions for launch in trace.launches)
    size = sum(file.stat().st_size for file in trace.folder.iterdir())
    print(
        f"Wrote {trace.folder}: {len(trace.launches)} kernel(s), "
        f"{instructions:,} warp instructions, {size:,} bytes"
    )
    return 0

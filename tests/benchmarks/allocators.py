"""Replays real programs through every allocator, to judge the arena's time and memory.

python tests/benchmarks/allocators.py [ROUNDS]
"""

import statistics
import sys
import tarfile
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.memory.allocators import Unavailable
from runner.memory.logs import read_log
from runner.memory.operations import open_operations
from runner.workloads.allocator.contenders import Contender
from runner.workloads.allocator.options import Options
from runner.workloads.allocator.playback import play, sample_peak_reserved

RECORDINGS = Path(__file__).parents[1] / "memory/caching/h100.tar.xz"


def available(operations):
    for name in Options().allocators(on_host=False):
        contender = Contender(name, operations, release_threshold=0, timer="")
        try:
            with contender.open() as allocator:
                allocator.free(allocator.allocate(1, 0), 0)
        except Unavailable as reason:
            print(f"{name}: {reason}")
        else:
            yield contender


def logs():
    for trace in ("llama-decode", "gpt2-train", "variable-lengths"):
        yield trace, read_log(Options(trace=trace).trace_path)
    with tarfile.open(RECORDINGS) as archive, TemporaryDirectory() as folder:
        for program in ("training", "decoding"):
            path = Path(folder, program)
            path.write_bytes(archive.extractfile(f"default/{program}.unlimited.pickle").read())
            yield f"{program} (the arena was not tuned on it)", read_log(path)


def compare(trace, log, contenders, rounds):
    playbacks = defaultdict(list)
    for _ in range(rounds):  # interleaved, so that a drift reaches all alike
        for contender in contenders:
            playbacks[contender.name].append(play(contender, [log], time_calls=False))
    times = {name: [run.wall_microseconds / 1e3 for run in runs] for name, runs in playbacks.items()}
    print(f"\n{trace}: {len(log):,} events, {log.peak_live_bytes:,} bytes live at the peak")
    print(f"{'allocator':18}{'median ms':>10}{'min':>8}{'max':>8}{'of malloc':>11}{'reserved/live':>15}")
    for contender in contenders:
        own = times[contender.name]
        peak = playbacks[contender.name][0].peak_reserved_bytes or sample_peak_reserved(contender, log)
        median = statistics.median(own)
        print(
            f"{contender.name:18}{median:10.1f}{min(own):8.1f}{max(own):8.1f}"
            f"{median / statistics.median(times['malloc']):11.3f}{peak / log.peak_live_bytes:15.3f}",
            flush=True,
        )


def main(rounds=3):
    operations = open_operations("0")
    print(f"{operations.device.name}. The arena's targets: 0.2 of malloc's time, 1.1 reserved/live.")
    with operations.current():
        contenders = list(available(operations))
        for trace, log in logs():
            compare(trace, log, contenders, rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

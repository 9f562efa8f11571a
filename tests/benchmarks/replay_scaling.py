"""The time to read and replay a log, for each event, from ten thousand events to a million.

python tests/benchmarks/replay_scaling.py [DEVICE [ALLOCATOR...]]
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

from runner.memory.logs import read_log
from runner.memory.operations import open_operations
from runner.workloads.allocator.contenders import Contender
from runner.workloads.allocator.playback import play
from runner.workloads.allocator.random import random_log

SIZES = [512, 4 << 10, 64 << 10, 512 << 10, 4 << 20]


def write_log(path, events):
    log = random_log([0], SIZES, most_live=1000, allocations=events // 2)
    rows = zip(log.allocates.tolist(), log.blocks.tolist(), log.sizes.tolist(), strict=True)
    with path.open("w") as file:
        file.write("Thread,Time,Action,Pointer,Size,Stream\n")
        for allocates, block, size in rows:
            file.write(f"1,12:00:00.000000,{'allocate' if allocates else 'free'},{block + 1:#x},{size},0x0\n")


def main(device="auto", *names):
    operations = open_operations(device)
    names = names or (["libc"] if operations.device.label == "host" else ["pool", "arena"])
    print(f"{getattr(operations.device, 'name', 'host')}: microseconds for each event, with all set-up")
    print(f"{'events':>10}{'read':>10}" + "".join(f"{name:>10}" for name in names))
    with tempfile.TemporaryDirectory() as folder, operations.current():
        for events in (10_000, 100_000, 1_000_000):
            write_log(path := Path(folder) / "log.csv", events)
            marks = [perf_counter()]
            log = read_log(path)
            marks.append(perf_counter())
            for name in names:
                play(Contender(name, operations, release_threshold=0, timer=""), [log], time_calls=True)
                marks.append(perf_counter())
            each = [(marks[i + 1] - marks[i]) / events * 1e6 for i in range(len(names) + 1)]
            print(f"{events:10,}" + "".join(f"{value:10.2f}" for value in each), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

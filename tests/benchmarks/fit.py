"""How long fit takes: the whole command on a snapshot, and one setting on ever longer ones.

python tests/benchmarks/fit.py [SNAPSHOT]
"""

import os
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from runner.memory.caching.model import Model
from runner.memory.caching.reading import history_of
from runner.memory.caching.search import find_need
from runner.memory.caching.settings import DEFAULT
from runner.memory.logs import read_log
from runner.workloads.allocator.random import random_log


def whole_command(trace, folder):
    times = {"wall": [], "CPU": []}
    for run in range(5):
        options = "workload.scenario=fit", f"workload.trace={trace}", "workload.capacity=20g"
        command = [sys.executable, "-m", "runner", "workload=allocator", *options, f"output={folder}/{run}"]
        began = os.times()
        subprocess.run(command, check=True, capture_output=True)
        ended = os.times()
        times["wall"].append(ended.elapsed - began.elapsed)
        times["CPU"].append(sum(ended[2:4]) - sum(began[2:4]))
    for clock, own in times.items():
        print(f"{trace}, {clock}: {statistics.median(own):.2f} s, from {min(own):.2f} to {max(own):.2f}")


def write_snapshot(path, events):
    log = random_log([0], [4096, 1 << 20, 16 << 20, 128 << 20], 1000, events // 2)
    stacks = [[{"filename": "train.py", "line": line, "name": "step"}] for line in range(50)]
    draw, trace = random.Random(0), []
    for allocates, block, size in zip(log.allocates, log.blocks.tolist(), log.sizes.tolist(), strict=True):
        entry = {"addr": (block + 1) << 27, "size": size, "stream": 0, "frames": draw.choice(stacks)}
        actions = ["alloc"] if allocates else ["free_requested", "free_completed"]
        trace += [entry | {"action": action} for action in actions]
    path.write_bytes(pickle.dumps({"segments": [], "device_traces": [trace]}))


def scaling(folder):
    print(f"{'events':>10}{'read':>9}{'replay':>9}{'search':>9}   (microseconds of CPU for each event)")
    for events in (125_000, 250_000, 500_000, 1_000_000, 2_000_000):
        write_snapshot(path := Path(folder, "long.pickle"), events)
        marks = [time.process_time()]
        model = Model(history_of(read_log(path)))
        model.play(DEFAULT)  # the first also finds out how the recording broke ties
        marks.append(time.process_time())
        model.play(DEFAULT)
        marks.append(time.process_time())
        find_need(model, DEFAULT)
        marks.append(time.process_time())
        print(
            f"{events:10,}" + "".join(f"{(b - a) / events * 1e6:9.2f}" for a, b in pairwise(marks)),
            flush=True,
        )


def main(trace="variable-lengths"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        whole_command(trace, folder)
        scaling(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])

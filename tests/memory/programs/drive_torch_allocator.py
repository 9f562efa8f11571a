"""Runs programs on PyTorch's real allocator, under the PYTORCH_CUDA_ALLOC_CONF of the environment.

python drive_torch_allocator.py FOLDER

Each runs with no limit, and then under capacities around what the model says it needs. FOLDER gets
PROGRAM.LIMIT.pickle.gz, the snapshot, and PROGRAM.LIMIT.json, what happened.
"""

import gc
import gzip
import json
import os
import pickle
import random
import sys
import traceback
from pathlib import Path

import torch

from runner.memory.caching.model import Model
from runner.memory.caching.reading import history_of
from runner.memory.caching.search import find_need
from runner.memory.logs import read_log

MIB = 1 << 20


def empty(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def random_size(draw, growth=1.0):
    if draw.random() < 0.1:
        return draw.choice([1, 512, 513, MIB, MIB + 1, 10 * MIB - 512, 10 * MIB, 20 * MIB, 64 * MIB])
    return int(2 ** draw.choice([draw.uniform(6, 20), draw.uniform(20, 24), draw.uniform(24, 26.5)]) * growth)


def churn(draw, steps, live, streams=(), most_live=40):
    for step in range(steps):
        if (at := draw.randrange(most_live)) < len(live):
            del live[at]
        elif streams:
            with torch.cuda.stream(draw.choice(streams)):
                live.append(empty(random_size(draw, 0.5 + step / steps)))
        else:
            live.append(empty(random_size(draw)))


def random_requests(side):
    draw, live, main = random.Random(1), [], torch.cuda.current_stream()
    churn(draw, 200, live, [main, main, side])
    torch.cuda.empty_cache()
    churn(draw, 1000, live, [main, main, side])


def delayed_frees(side):
    draw, live = random.Random(2), []
    for step in range(12):
        churn(draw, 30, live)
        with torch.cuda.stream(side):
            torch.cuda._sleep(20_000_000)
        for _ in range(3):
            empty(random_size(draw) + 4 * step * MIB).record_stream(side)


def graphs(side):
    draw, live, captured = random.Random(3), [], []
    counter = torch.zeros(1, device="cuda") + 1  # loads the kernel before any capture
    for number in range(3):
        churn(draw, 60, live)
        graph, outputs = torch.cuda.CUDAGraph(), []
        with torch.cuda.graph(graph, pool=captured[1][0].pool() if number == 2 else None, stream=side):
            outputs.append(counter + 1)  # a graph must not be empty
            churn(draw, 40, outputs, most_live=10)
        captured.append((graph, outputs))
    # With expandable segments, the model cannot tell a destroyed graph's pool from the default one.
    if "expandable_segments" not in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", ""):
        del captured[0]
    torch.cuda.empty_cache()
    churn(draw, 200, live, most_live=80)
    return captured


def training(side):
    torch.manual_seed(0)
    layers = [
        torch.nn.Linear(512, 2048),
        torch.nn.GELU(),
        torch.nn.Linear(2048, 512),
        torch.nn.LayerNorm(512),
    ]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(512, 8000)).cuda()
    weights = list(network.parameters())
    for step, rows in enumerate(random.Random(4).choices(range(500, 1500), k=16)):
        network(torch.randn(rows + 300 * step, 512, device="cuda")).log_softmax(1).mean().backward()
        for weight in weights:
            weight.data -= 0.01 * weight.grad
            weight.grad = None


@torch.no_grad()
def decoding(side):
    caches = [torch.zeros(16, 64, 1024, device="cuda") for _ in range(6)]
    for _ in range(16):
        for layer, cache in enumerate(caches):
            caches[layer] = cache = torch.cat([cache, torch.randn(16, 48, 1024, device="cuda")], dim=1)
            torch.bmm(cache, cache.transpose(1, 2)).softmax(-1)


def record(program, side, capacity, stem):
    torch.cuda.memory._record_memory_history(None)
    torch._C._cuda_clearCublasWorkspaces()
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((capacity + 0.5) / total if capacity else 1.0)
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.reset_accumulated_memory_stats()
    outcome = {"capacity": capacity, "fits": True, "torch": str(torch.__version__)}
    torch.cuda.memory._record_memory_history(stacks="python")
    try:
        kept = program(side)  # noqa: F841 (graphs stay alive until the snapshot)
    except torch.cuda.OutOfMemoryError:
        outcome["fits"] = False
    stats = torch.cuda.memory_stats()
    outcome |= {"peak_reserved": stats["reserved_bytes.all.peak"], "retries": stats["num_alloc_retries"]}
    snapshot = Path(f"{stem}.pickle.gz")
    snapshot.write_bytes(gzip.compress(pickle.dumps(torch.cuda.memory._snapshot()), 6))
    Path(f"{stem}.json").write_text(json.dumps(outcome))
    return snapshot


def run(program, side, folder):
    stem = folder / program.__name__
    model = Model(history_of(read_log(record(program, side, None, f"{stem}.unlimited"))))
    need = find_need(model, model.history.settings)
    limits = {
        "tight": (need.minimum + max(need.minimum, model.as_recorded.peak_reserved)) // 2,
        "above": int(need.minimum * 1.05),
        "below": int(need.minimum * 0.95),
    }
    for name, capacity in limits.items():
        record(program, side, capacity, f"{stem}.{name}")


def main(folder):
    side, status = torch.cuda.Stream(), 0
    gc.freeze()  # so that collecting between runs does not walk PyTorch's own objects
    # Graphs go last, since a capture that fails can spoil what follows.
    for program in (random_requests, delayed_frees, training, decoding, graphs):
        try:
            run(program, side, Path(folder))
        except Exception:  # the other programs still tell something
            traceback.print_exc()
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

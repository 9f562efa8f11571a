"""`step_time` on the recording GPU against the step with no profiler, side by side. Needs a GPU and PyTorch.

python tests/benchmarks/step_time.py FOLDER NAME[:PAIRS]...    programs of models.py; FOLDER gets the data

A host's pace drifts, so processes with and without the profiler take turns, ten steps at a time.
"""

import json
import multiprocessing
import os
import runpy
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean, median
from tempfile import mkdtemp

import msgspec
import torch
import torchvision  # noqa: F401  (imported once, for every process)
from transformers import BertModel, GPT2Model, LlamaModel, T5Model  # noqa: F401

from runner.paths import EXPERIMENTS
from runner.prediction.clocks import watching_clocks
from runner.prediction.measure import journal_variables, read_journals
from runner.prediction.replay import Replayer

MODELS = runpy.run_path(EXPERIMENTS / "prediction/models.py")
TURNS, STEPS, WARM = 5, 10, 3
FORK = multiprocessing.get_context("fork")


def serve(name, variables, pipe):
    os.environ.update(variables)
    torch.manual_seed(0)
    step = MODELS[name]()
    for _ in range(10):
        MODELS["wall_microseconds"](step)
    pipe.send("ready")
    while pipe.recv():
        for _ in range(WARM):
            MODELS["wall_microseconds"](step)
        torch.cuda.profiler.start()
        started = time.perf_counter()
        for _ in range(STEPS):
            step()
            torch.cuda.synchronize()
        microseconds = (time.perf_counter() - started) * 1e6 / STEPS
        torch.cuda.profiler.stop()
        pipe.send(microseconds)


def take_turns(name, journals):
    """Each process's step in each turn. A process with a folder for its journal is profiled."""
    processes = {}
    for journal in journals:
        here, there = FORK.Pipe()
        variables = journal_variables(journal, None, print) if journal else {}
        processes[here] = FORK.Process(target=serve, args=(name, variables, there), daemon=True)
        processes[here].start()
        there.close()
    for pipe in processes:
        pipe.recv()
    steps = [[] for _ in journals]
    for _ in range(TURNS):
        for pipe, journal, mine in zip(processes, journals, steps, strict=True):
            with watching_clocks() if journal else nullcontext():
                pipe.send(True)
                mine.append(pipe.recv())
    for pipe in processes:
        pipe.send(False)
    for process in processes.values():
        process.join()
    return steps


def compare(folder, name, pairs=4):
    journals = [journal for _ in range(int(pairs)) for journal in (None, mkdtemp())]
    steps, predicted = take_turns(name, journals), []
    (folder / f"{name}.json").write_text(json.dumps(steps))
    for number, journal in enumerate(journals[1::2]):
        timeline, _ = read_journals(Path(journal), None, {})
        (folder / f"{name}-{number}.json").write_bytes(msgspec.json.encode(timeline))
        schedule = Replayer(timeline).replay([work.duration for work in timeline.work])
        predicted.append(schedule.step_time / 1e3 / TURNS / STEPS)
    unprofiled = list(map(fmean, steps[::2]))
    real = median(unprofiled)
    spans = (
        f"{min(times) / real - 1:+.1%} to {max(times) / real - 1:+.1%}" for times in (predicted, unprofiled)
    )
    print(
        f"| `{name}` | {real:,.0f} | {median(predicted) / real - 1:+.1%} | {' | '.join(spans)} |", flush=True
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    print("| program | real step, µs | error | of single recordings | single unprofiled processes |")
    for program in sys.argv[2:]:
        compare(Path(sys.argv[1]), *program.split(":"))

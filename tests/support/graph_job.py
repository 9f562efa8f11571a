"""Runs the graph workload in this process, which saves starting CUDA for each test."""

from functools import cache

import numpy as np

from runner.device import Gpu
from runner.plugins.job import Job
from runner.plugins.registry import Settings
from runner.results.recorder import JobColumns, Recorder
from runner.results.status import Status
from runner.workloads.graph import graph
from runner.workloads.graph.options import Options


@cache
def gpu():
    device = Gpu(0)
    device.make_current()
    return device


class Outcome(Recorder):
    """`samples[case][metric]` is `[thread, iteration]`. The case is a strategy, a variant or a shape."""

    def __init__(self):
        super().__init__(JobColumns({}, {}, {}, None))
        self.status = Status("0" * 16, "graph", "", 0)
        self.samples = {}

    def add(self, metric, values, unit, better, exact, timer, case):
        name = case.get("strategy") or case.get("variant") or case["shape"]
        self.samples.setdefault(name, {})[metric] = np.array(values, ndmin=2)
        return super().add(metric, values, unit, better, exact, timer, case)


def run_graph(folder=None, *, size=4096, threads=1, iters=2, warmup=1, **options):
    outcome = Outcome()
    settings = Settings("cuda", sizes=(size,), threads=threads, iters=iters, warmup=warmup)
    graph(Options(**options), Job(settings, outcome.status, outcome, folder, gpu(), (), lambda *_: None))
    return outcome

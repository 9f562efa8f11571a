"""The launch scenario: each step of a graph's life, against the same kernels on plain streams."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner import Job
from runner.timing import CallProgram, Steps, Timings, driver
from runner.workloads.graph.kernels import WORD_BYTES, Kernel, addresses, launch_kernel, load, params_by_node
from runner.workloads.graph.options import Options, Shape, chosen
from runner.workloads.graph.resources import Resources, download, upload
from runner.workloads.graph.steps import DeviceTimer, Graph, launch, save_dot, synchronize
from runner.workloads.graph.topology import Node, stream_calls, topology
from runner.workloads.graph.verification import expect_equal

_RUNS_PER_ITERATION = 4 + DeviceTimer.LAUNCHES


def run(options: Options, job: Job) -> None:
    shapes = chosen(options.shape, Shape)
    for done, shape in enumerate(shapes):
        job.progress(done, len(shapes), shape)
        with Resources(job.gpu, job.threads) as resources:
            measure(options, job, resources, shape)


def measure(options: Options, job: Job, resources: Resources, shape: str) -> None:
    work = Work(resources, topology(shape, options.nodes, options.branches))
    stream, device_timer = work.streams[0], DeviceTimer(resources, job)
    program = CallProgram(job.gpu)
    captured, built = Graph(program), Graph(program, options.nodes)

    with program.span("stream_end_to_end"):
        with program.span("stream_launch"):
            work.submit(program)
        synchronize(program, stream)

    with program.span("capture"), captured.capture(program, stream):
        work.submit(program)
    captured.instantiate(program, timed="instantiate")
    for which in ("first", "repeat"):
        with program.span(f"{which}_end_to_end"):
            launch(program, captured.executable, stream, timed=f"{which}_launch")
            synchronize(program, stream)
    device_timer.measure(program, captured.executable, stream)
    captured.destroy(program)

    with program.span("build"):
        built.build(program, work.nodes, work.params)
    built.instantiate(program)
    program.call(driver("cuGraphUpload")(built.executable, stream), timed="upload")
    synchronize(program, stream)
    launch(program, built.executable, stream, timed="launch_after_upload")
    synchronize(program, stream)
    built.destroy(program)

    if options.dot:
        with captured.capture(program.teardown, stream):
            work.submit(program.teardown)
        save_dot(program.teardown, captured.handle, job.folder / f"{shape}.dot", job.threads)

    times = job.time(program)
    work.verify(shape, _RUNS_PER_ITERATION * (job.warmup + job.iters))
    case: dict[str, Any] = {"shape": shape, "branches": None if shape == "chain" else options.branches}
    for metric, values in {**times, "device_time": device_timer.microseconds}.items():
        job.record(metric, values, unit="us", timer="native", **case)
    record_break_even(job, times, case)


def record_break_even(job: Job, times: Timings, case: dict[str, Any]) -> None:
    median = {name: float(np.median(np.asarray(values))) for name, values in times.items()}
    for metric, cost in (("break_even_cpu", "launch"), ("break_even", "end_to_end")):
        first = median["capture"] + median["instantiate"] + median[f"first_{cost}"]
        launches = break_even(first, median[f"repeat_{cost}"], median[f"stream_{cost}"])
        if launches is None:
            job.note(f"{case['shape']} has no {metric}: repeat_{cost} is not below stream_{cost}.")
        else:
            job.record(metric, launches, unit="count", better="lower", **case)


def break_even(first: float, repeat: float, stream: float) -> int | None:
    """The fewest launches for which the graph costs no more than streams; None if it never catches up."""
    if repeat >= stream:
        return None
    return max(1, math.ceil((first - repeat) / (stream - repeat)))


class Work:
    """Kernels that only count their runs, in the order that `nodes` gives. Each thread has its own."""

    def __init__(self, resources: Resources, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.streams = [resources.streams() for _ in range(max(node.stream for node in nodes) + 1)]
        self._events = [resources.events() for _ in self.streams]
        self._counters = [resources.allocate(len(nodes) * WORD_BYTES) for _ in range(resources.threads)]
        for counters in self._counters:
            upload(counters, np.zeros(len(nodes), np.uint64))
        function = load(resources.gpu, "count_run")
        self._kernels = [
            Kernel(function, 1, addresses(counters, len(nodes)), nodes=len(nodes))
            for counters in self._counters
        ]
        self.params = params_by_node(kernel.kernel_node_params for kernel in self._kernels)

    def submit(self, steps: Steps) -> None:
        for action, stream, subject in stream_calls(self.nodes):
            if action == "launch":
                launch_kernel(steps, self._kernels, self.streams[stream], node=subject)
            elif action == "record":
                steps.call(driver("cuEventRecord")(self._events[subject], self.streams[stream]))
            else:
                steps.call(driver("cuStreamWaitEvent")(self.streams[stream], self._events[subject], 0))

    def verify(self, case: str, runs: int) -> None:
        for counters in self._counters:
            counted = download(counters, len(self.nodes), np.uint64)
            expect_equal(case, "nodes ran the wrong number of times", counted, runs)

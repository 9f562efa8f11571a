"""The steps of a graph's life, for the call programs of all scenarios."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from runner import Job
from runner.device import cu
from runner.timing import ByIteration, Call, CallProgram, PerThread, Slot, Steps, driver
from runner.workloads.graph.resources import Resources
from runner.workloads.graph.topology import Node

DOT_FLAGS = int(cu.CUgraphDebugDot_flags.CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE)


class Graph:
    """The slots of a graph and its executable. A program destroys whichever it still holds at its end."""

    def __init__(self, program: CallProgram, nodes: int = 0) -> None:
        self.handle = program.slot()
        self.executable = program.slot()
        self.nodes = program.slots(nodes)

    def build(self, steps: Steps, nodes: Sequence[Node], params: Sequence[PerThread]) -> None:
        self._acquire(steps, driver("cuGraphCreate")(self.handle.out, 0))
        add = driver("cuGraphAddKernelNode")
        for index, (after, _) in enumerate(nodes):
            dependencies = self.nodes[after.start].out if after else None  # slots are consecutive in memory
            steps.call(add(self.nodes[index].out, self.handle, dependencies, len(after), params[index]))

    @contextmanager
    def capture(self, steps: Steps, stream: PerThread) -> Iterator[None]:
        begin_capture(steps, stream)
        yield
        self._acquire(steps, driver("cuStreamEndCapture")(stream, self.handle.out))

    def instantiate(self, steps: Steps, timed: bool | str = False) -> None:
        steps.acquire(
            self.executable,
            driver("cuGraphInstantiateWithFlags")(self.executable.out, self.handle, 0),
            release=driver("cuGraphExecDestroy")(self.executable),
            timed=timed,
        )

    def destroy(self, steps: Steps) -> None:
        steps.release(self.executable)
        steps.release(self.handle)

    def _acquire(self, steps: Steps, create: Call) -> None:
        steps.acquire(self.handle, create, release=driver("cuGraphDestroy")(self.handle))


def begin_capture(steps: Steps, stream: PerThread) -> None:
    # The global mode would forbid calls that the other threads make meanwhile.
    mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    steps.call(driver("cuStreamBeginCapture")(stream, mode))


def launch(steps: Steps, executable: Slot | PerThread, stream: PerThread, timed: bool | str = False) -> None:
    steps.call(driver("cuGraphLaunch")(executable, stream), timed=timed)


def synchronize(steps: Steps, stream: PerThread) -> None:
    steps.call(driver("cuStreamSynchronize")(stream))


def save_dot(steps: Steps, graph: Slot, path: Path, threads: int) -> None:
    """Saves the first thread's graph."""
    first_thread = PerThread([1] + [0] * (threads - 1))
    steps.call(driver("cuGraphDebugDotPrint")(graph, os.fsencode(path), DOT_FLAGS), when=first_thread)


class DeviceTimer:
    """Times a launch on the device, between two events, in each iteration of `job.time`."""

    LAUNCHES = 2

    def __init__(self, resources: Resources, job: Job) -> None:
        self._start, self._stop = resources.events(timing=True), resources.events(timing=True)
        self._milliseconds = np.full((job.threads, job.warmup + job.iters), np.nan, np.float32)
        self._warmup = job.warmup

    def measure(self, steps: Steps, executable: Slot, stream: PerThread) -> None:
        launch(steps, executable, stream)  # keeps the GPU busy while the CPU submits the timed one
        steps.call(driver("cuEventRecord")(self._start, stream))
        launch(steps, executable, stream)
        steps.call(driver("cuEventRecord")(self._stop, stream))
        synchronize(steps, stream)
        answer = PerThread(ByIteration.addresses(row) for row in self._milliseconds)
        steps.call(driver("cuEventElapsedTime")(answer, self._start, self._stop))

    @property
    def microseconds(self) -> NDArray[np.float64]:
        return self._milliseconds[:, self._warmup :].astype(np.float64) * 1000

"""Helpers for the tests of runner.memory and the allocator workload."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from runner import DeviceBuffer, testing
from runner.device import call, cu
from runner.memory.operations import open_operations
from runner.plugins.job import Job
from runner.plugins.registry import Settings
from runner.results.recorder import JobColumns, Recorder
from runner.results.status import Status
from runner.workloads.allocator import allocator
from runner.workloads.allocator.options import Options

MIB = 1 << 20
DEVICES = ["host", pytest.param("0", marks=pytest.mark.gpu)]


def late_fill(address, size, value, stream):
    testing.fill_late(open_operations("0").device, address, size, value, stream)


def is_idle(stream):
    with open_operations("0").current():
        return cu.cuStreamQuery(stream)[0] == cu.CUresult.CUDA_SUCCESS


def is_mapped(device, address):
    if device == "host":
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(edge, 16) for edge in span.split("-"))
            if start <= address < end:
                return permissions.startswith("rw")
        return False
    with open_operations(device).current():
        status, mapped = cu.cuPointerGetAttribute(cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MAPPED, address)
    return not int(status) and bool(mapped)


def free_memory_restored(device):
    return testing.free_memory_restored(open_operations(device))


@contextmanager
def capturing(stream, before=lambda: None):
    """Capture a graph on the stream while the block runs. It must come out whole."""
    with DeviceBuffer("u1", "0") as target, open_operations("0").device.current():
        target.malloc(2)
        before()
        call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        try:
            call(cu.cuMemsetD8Async, target.ptr, 7, 1, stream)
            yield
            call(cu.cuMemsetD8Async, target.ptr + 1, 8, 1, stream)
        finally:
            status, graph = cu.cuStreamEndCapture(stream)
        assert not int(status), f"the capture was destroyed: {status!r}"
        assert call(cu.cuGraphGetNodes, graph)[1] == 2
        launchable = call(cu.cuGraphInstantiate, graph, 0)
        call(cu.cuGraphLaunch, launchable, stream)
        call(cu.cuStreamSynchronize, stream)
        call(cu.cuGraphExecDestroy, launchable)
        call(cu.cuGraphDestroy, graph)
        assert target.to_host().tolist() == [7, 8]


class Outcome(Recorder):
    """What a job recorded, found by metric and case."""

    def __init__(self):
        super().__init__(JobColumns({}, {}, {}, None))
        self.status = Status("0" * 16, "allocator", "", 0)
        self.rows = []

    def add(self, metric, values, unit, better, exact, timer, case):
        self.rows.append({"metric": metric, "timer": timer, "values": np.array(values, ndmin=2), **case})
        return super().add(metric, values, unit, better, exact, timer, case)

    def find(self, metric, **case):
        return [
            row for row in self.rows if all(row.get(k) == v for k, v in {"metric": metric, **case}.items())
        ]

    def samples(self, metric, **case):
        (row,) = self.find(metric, **case)
        return row["values"][~np.isnan(row["values"])]

    def value(self, metric, **case):
        return self.samples(metric, **case).item()


def run_allocator(device, *, sizes=(), threads=1, iters=3, warmup=1, **options):
    """Run the workload in this process, which saves starting CUDA and PyTorch for each test."""
    operations, outcome = open_operations(device), Outcome()
    settings = Settings(sizes=tuple(sizes), threads=threads, iters=iters, warmup=warmup)
    with operations.current():
        job = Job(settings, outcome.status, outcome, None, operations.device, (), lambda *_: None)
        allocator(Options(**options), job)
    return outcome


def write_log(path, events):
    """An RMM log of (action, pointer, size, stream)."""
    rows = (
        f"7,12:00:00.5,{action},{pointer:#x},{size},{stream:#x}\n" for action, pointer, size, stream in events
    )
    path.write_text("Thread,Time,Action,Pointer,Size,Stream\n" + "".join(rows))
    return path

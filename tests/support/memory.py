"""Helpers for the tests of runner.memory and the allocator workload."""

import gc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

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

_LATE_FILL = """
extern "C" __global__ void late_fill(unsigned char* bytes, long long count, long long value) {
  for (long long start = clock64(); clock64() - start < 40000000;) {}
  for (long long i = threadIdx.x; i < count; i += blockDim.x) bytes[i] = value;
}"""


def late_fill(address, size, value, stream):
    """Queue a kernel that waits about 20 ms and then fills the bytes."""
    gpu = open_operations("0").device
    arguments = np.array([address, size, value], np.uint64)
    pointers = arguments.ctypes.data + 8 * np.arange(3, dtype=np.uint64)
    with gpu.current():
        kernel = gpu.kernel(_LATE_FILL, "late_fill")
        call(cu.cuLaunchKernel, kernel, 1, 1, 1, 1024, 1, 1, 0, stream, pointers.ctypes.data, 0)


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


@contextmanager
def free_memory_restored(device):
    """Needs the GPU to itself. The host's free memory is never still, so there it checks nothing."""
    if device == "host":
        yield
        return
    gpu = open_operations(device).device
    gc.collect()
    before = gpu.free_bytes()
    yield
    gc.collect()
    lost = before - gpu.free_bytes()
    assert lost == 0, f"free memory fell by {lost} bytes: a leak, or another process is using the GPU"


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

"""What else can go on while the calls are timed."""

import resource
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle

import numpy as np

import runner
from runner.device import Gpu, call, cu
from runner.timing import CallProgram, PerThread, driver
from runner.workloads.vmm.life_cycle import LifeCycle, Range, Script

# Short kernels back to back, not one endless kernel: a call that waits for the GPU would never return.
BUSY_KERNEL_NANOSECONDS = 5_000_000
BUSY_SOURCE = """
extern "C" __global__ void spin(unsigned long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
"""
_THREE_ARGUMENT_CTX_CREATE = 3020


def create_context(program: CallProgram, gpu: Gpu) -> None:
    context = program.slot()
    create, destroy = driver("cuCtxCreate", _THREE_ARGUMENT_CTX_CREATE), driver("cuCtxDestroy")
    program.setup.acquire(context, create(context.out, 0, gpu.handle), release=destroy(context))


def hold_mappings(program: CallProgram, life_cycle: LifeCycle, count: int, job: runner.Job) -> None:
    """The first thread maps `count` ranges of one granule each, which last until the program ends."""
    granule = job.device.granularity(job.granularity)
    script = Script(program.setup, when=PerThread(thread == 0 for thread in range(job.threads)))
    for _ in range(count):
        life_cycle.build(script, Range(program, granule, granule))


def allow_many_open_files() -> None:
    """On the host each chunk and each live mapping is an open file."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextmanager
def kept_busy(gpu: Gpu) -> Iterator[None]:
    """Keep a block of a spinning kernel on every SM."""
    started, stop = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        feeder = pool.submit(_feed, gpu, started, stop)
        feeder.add_done_callback(lambda _: started.set())
        try:
            started.wait()
            yield
        finally:
            stop.set()
        feeder.result()


def _feed(gpu: Gpu, started: threading.Event, stop: threading.Event) -> None:
    gpu.make_current()
    kernel, blocks = gpu.kernel(BUSY_SOURCE, "spin"), gpu.attribute("MULTIPROCESSOR_COUNT")
    duration = np.array([BUSY_KERNEL_NANOSECONDS], np.uint64)
    arguments = np.array([duration.ctypes.data], np.uint64)
    with ExitStack() as cleanup:
        stream = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        cleanup.callback(cu.cuStreamDestroy, stream)
        events = [call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_BLOCKING_SYNC) for _ in range(3)]
        for event in events:
            cleanup.callback(cu.cuEventDestroy, event)
        for launches, event in enumerate(cycle(events)):
            call(cu.cuEventSynchronize, event)  # sleeps while two more kernels are queued
            if stop.is_set():
                break
            call(cu.cuLaunchKernel, kernel, blocks, 1, 1, 256, 1, 1, 0, stream, arguments.ctypes.data, 0)
            call(cu.cuEventRecord, event, stream)
            if launches == len(events):
                started.set()
        call(cu.cuStreamSynchronize, stream)

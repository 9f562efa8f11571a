"""Kernels of known length, launched through the driver alone. Also a target for workload=callable."""

import ctypes
from functools import cache

from runner.device import Gpu, call, cu
from runner.timing import driver

SOURCE = """
extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}
extern "C" __global__ void copy(const float4* from, float4* to) {
  const size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  to[index] = from[index];
}
"""
_TYPES = [ctypes.c_void_p, *[ctypes.c_uint] * 7, *[ctypes.c_void_p] * 3]


@cache
def gpu():
    device = Gpu(0)
    device.make_current()
    return device


def launcher(name, blocks, threads, *arguments):
    launch = ctypes.PYFUNCTYPE(ctypes.c_int, *_TYPES)(driver("cuLaunchKernel").address)
    kernel, words = int(gpu().kernel(SOURCE, name)), [ctypes.c_uint64(int(value)) for value in arguments]
    pointers = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))

    def run(stream, keep=words):
        assert not launch(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, None)

    return run


def spin(microseconds):
    """It lasts this long at the card's highest clock."""
    return launcher("spin", 1, 32, microseconds * gpu().attribute("CLOCK_RATE") / 1e3)


def copy(size):
    gpu()
    return launcher("copy", size // 4096, 256, call(cu.cuMemAlloc, size), call(cu.cuMemAlloc, size))

"""A CUDA kernel through CuPy, whose time is in proportion to `steps`."""

import cupy

KERNEL = cupy.RawKernel(
    """
    extern "C" __global__ void chain(float* x, int steps) {
      float value = x[threadIdx.x];
      for (int step = 0; step < steps; ++step) value = value * 0.5f + 1;
      x[threadIdx.x] = value;
    }
    """,
    "chain",
)


def chain(steps, launches=1):
    x = cupy.empty(32, cupy.float32)
    x.data.memset(0, x.nbytes)

    def run():
        for _ in range(launches):
            KERNEL((1,), (32,), (x, cupy.int32(steps)))

    return run

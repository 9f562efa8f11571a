"""Kernels that CuPy compiles at run time."""

import cupy

values = cupy.arange(100_000, dtype=cupy.float32)
assert float((cupy.sqrt(values * values) - values).max()) < 0.01
assert int(cupy.cumsum(cupy.ones(5000, dtype=cupy.int32))[-1]) == 5000
print("cupy: right")

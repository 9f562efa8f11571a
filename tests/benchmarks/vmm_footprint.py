"""What the runner itself costs: the headline command's time, and memory for a million iterations.

python tests/benchmarks/vmm_footprint.py [time|memory]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

START_DRIVER = """
import ctypes
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert driver.cuInit(0) == 0 and driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
"""


def run(*arguments):
    """Seconds, and the peak resident MiB of the largest process."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def run_vmm(*overrides):
    with tempfile.TemporaryDirectory() as scratch:
        return run("-m", "runner", "workload=vmm", *overrides, f"output={Path(scratch, 'run')}")


def headline_time():
    pairs = [(run("-c", START_DRIVER)[0], run_vmm("device=0", "sizes=[1m,64m]", "-m")[0]) for _ in range(3)]
    driver, headline = map(median, zip(*pairs, strict=True))
    print(f"headline {headline:.2f} s, driver start-up {driver:.2f} s, beyond it {headline - driver:.2f} s")


def memory():
    small, large = (run_vmm("device=host", "sizes=2m", f"iters={iters}")[1] for iters in (100, 1_000_000))
    samples = 8 * 1_000_000 * 8 / 2**20
    print(f"peak {small:.0f} MiB at 100 iterations, {large:.0f} at a million, with {samples:.0f} of samples")


if __name__ == "__main__":
    for name, benchmark in {"time": headline_time, "memory": memory}.items():
        if name in (sys.argv[1:] or [name]):
            benchmark()

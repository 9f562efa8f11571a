"""DeviceBuffer on a GPU: growing in place against allocate-and-copy, shrinking, and copies against cuMemcpy.

python tests/benchmarks/device_buffer.py
"""

from statistics import median
from time import perf_counter

from runner import DeviceBuffer
from runner.memory.background import wait_for_releases
from runner.memory.operations import open_operations, pinned_bytes
from runner.testing import fill_late
from runner.timing import CallProgram, driver
from runner.units import format_size

MIB, GIB = 1 << 20, 1 << 30


def microseconds(function, *arguments):
    start = perf_counter()
    function(*arguments)
    return (perf_counter() - start) * 1e6


def growth():
    times = {}
    for backend in ("vmm", "malloc", "pool"):
        with DeviceBuffer("u1", 0, backend) as buffer:
            buffer.malloc(8 * GIB)
            times[backend] = median(microseconds(buffer.resize, len(buffer) + 64 * MIB) for _ in range(15))
        print(
            f"8 GiB + 64 MiB, {backend:7}{times[backend]:9.0f} us, {times[backend] / times['vmm']:6.1f} x vmm"
        )


def growth_with_no_room_for_a_copy(gpu):
    for backend in ("vmm", "malloc"):
        with DeviceBuffer("u1", 0, backend) as buffer, DeviceBuffer("u1", 0, "malloc") as ballast:
            buffer.malloc(8 * GIB)
            ballast.malloc(gpu.free_bytes() - 256 * MIB)
            free = gpu.free_bytes()
            try:
                buffer.resize(8 * GIB + 64 * MIB)
                outcome = f"grew, and took {(free - gpu.free_bytes()) // MIB} MiB"
            except MemoryError:
                outcome = "MemoryError"
        print(f"the same with {free // MIB} MiB free, {backend}: {outcome}")


def shrinking(gpu):
    with DeviceBuffer("u1", 0) as buffer:
        for method in (buffer.resize, buffer.shrink):
            times = []
            for _ in range(15):
                buffer.resize(2 * GIB)
                fill_late(gpu, buffer.ptr, 1, 0, 0)
                times.append(microseconds(method, GIB))
                wait_for_releases()
            print(f"2 GiB to 1 GiB behind a 20 ms kernel, {method.__name__}: {median(times):.0f} us")


def pinned_copies(gpu, size):
    rounds = 6 if size > 2 * MIB else 200
    with DeviceBuffer("u1", 0) as buffer, pinned_bytes(size) as host:
        buffer.malloc(size)
        host[:] = 1
        for method, ends in ((buffer.copy_from, (buffer.ptr, host)), (buffer.copy_to, (host, buffer.ptr))):
            program = CallProgram(gpu)
            program.call(driver("cuMemcpy")(*ends, size), timed="bare")
            bare, ours = [], []
            for _ in range(rounds):
                bare += program.run(iters=5, warmup=1)["bare"][0].tolist()
                ours += [microseconds(method, host) for _ in range(6)][1:]
            print(
                f"{format_size(size):>7} {method.__name__:10}{size / median(ours) / 1e3:6.1f} GB/s, "
                f"{median(bare) / median(ours):6.1%} of cuMemcpy called from C, "
                f"and {median(ours) - median(bare):+.2f} us"
            )


def main():
    gpu = open_operations("0").device
    print(f"{gpu.name}. Targets: malloc at least 50 x vmm; copies at least 95%.")
    with gpu.current():
        for size in (4096, 2 * MIB, 16 * MIB, 64 * MIB, 256 * MIB):
            pinned_copies(gpu, size)
        growth()
        shrinking(gpu)
        growth_with_no_room_for_a_copy(gpu)


if __name__ == "__main__":
    main()

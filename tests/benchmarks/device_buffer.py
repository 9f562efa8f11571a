"""DeviceBuffer on a GPU: growing in place against allocate-and-copy, and pinned copies against cuMemcpy.

python tests/benchmarks/device_buffer.py
"""

from statistics import median
from time import perf_counter

from runner import DeviceBuffer
from runner.memory.operations import open_operations, pinned_bytes
from runner.timing import CallProgram, driver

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


def pinned_copies(gpu, size):
    with DeviceBuffer("u1", 0) as buffer, pinned_bytes(size) as host:
        buffer.malloc(size)
        host[:] = 1
        for method, ends in ((buffer.copy_from, (buffer.ptr, host)), (buffer.copy_to, (host, buffer.ptr))):
            program = CallProgram(gpu)
            program.call(driver("cuMemcpy")(*ends, size), timed="bare")
            bare, ours = [], []
            for _ in range(6):
                bare += program.run(iters=5, warmup=1)["bare"][0].tolist()
                ours += [microseconds(method, host) for _ in range(6)][1:]
            print(
                f"{size // MIB:4} MiB {method.__name__:10}{size / median(ours) / 1e3:6.1f} GB/s, "
                f"{median(bare) / median(ours):6.1%} of cuMemcpy called from C"
            )


def main():
    gpu = open_operations("0").device
    print(f"{gpu.name}. Targets: malloc at least 50 x vmm; copies at least 95%.")
    with gpu.current():
        for size in (2 * MIB, 16 * MIB, 64 * MIB, 256 * MIB):
            pinned_copies(gpu, size)
        growth()
        growth_with_no_room_for_a_copy(gpu)


if __name__ == "__main__":
    main()

"""The fixed cost of a launch, and of each block and warp. Run as a program, it launches empty kernels."""

import sys
from collections.abc import Iterator

from runner import InputError
from runner.device import Gpu
from runner.workloads.calibration.bench import Bench, Reading

_COUNTED_LAUNCHES = 16
_FEW, _MANY = 1 << 15, 1 << 17


class NoCounters(Exception):
    pass


def dispatch(bench: Bench) -> Iterator[Reading]:
    def microseconds(blocks: int, threads: int, launches: int = 1) -> float:
        return 1e6 * bench.seconds("instructions.empty", blocks, threads, launches=launches)

    def blocks_each_second(threads: int) -> float:
        return 1e6 * (_MANY - _FEW) / (microseconds(_MANY, threads) - microseconds(_FEW, threads))

    yield Reading("launch_interval", "us", bench.sample(microseconds, 1, 32, 100))
    for threads in (32, 256, 1024):
        yield Reading(
            "block_rate", "1/s", bench.sample(blocks_each_second, threads), {"block_threads": threads}
        )


def fixed_cost(bench: Bench) -> Iterator[Reading]:
    """An empty kernel's cycles, as the hardware counters see them."""
    from runner.tracer.ncu import counters

    program = [sys.executable, "-m", __name__, str(bench.gpu.ordinal)]
    try:
        kernels = counters.measure(program, runs=1, cycles_only=True).kernels
    except InputError as error:
        raise NoCounters(error) from error
    yield Reading("empty_kernel", "cycles", [kernel.cycles[0] for kernel in kernels.values()][1:])


def _launch_empty_kernels(ordinal: int) -> None:
    gpu = Gpu(ordinal)
    gpu.make_current()
    bench = Bench(gpu, samples=0)
    for _ in range(_COUNTED_LAUNCHES):
        bench.launch("instructions.empty", 1, 32)
    gpu.synchronize()


if __name__ == "__main__":
    _launch_empty_kernels(int(sys.argv[1]))

"""Compiling, launching and timing the micro-benchmarks' kernels."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from runner.device import Gpu, call, compile_cubin, cu

NULL = 0


@dataclass(frozen=True)
class Reading:
    metric: str
    unit: str
    samples: list[float]
    case: dict[str, int] = field(default_factory=dict)


def cubin(file: str, compute_capability: int) -> bytes:
    source = (Path(__file__).with_name("kernels") / f"{file}.cu").read_text()
    return compile_cubin(source, f"{compute_capability}a" if file == "warpgroup" else compute_capability)


class Bench:
    """Kernels are named `FILE.FUNCTION`. All their arguments are integers or addresses."""

    def __init__(self, gpu: Gpu, samples: int) -> None:
        self.gpu = gpu
        self.sm_count = gpu.attribute("MULTIPROCESSOR_COUNT")
        self._samples = samples
        self._modules: dict[str, Any] = {}
        self._result = int(call(cu.cuMemAlloc, 16))
        self._events = [call(cu.cuEventCreate, 0) for _ in range(2)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        call(cu.cuMemFree, self._result)
        for event in self._events:
            call(cu.cuEventDestroy, event)
        for module in self._modules.values():
            call(cu.cuModuleUnload, module)

    @contextmanager
    def memory(self, size: int) -> Iterator[int]:
        address = int(call(cu.cuMemAlloc, size))
        try:
            call(cu.cuMemsetD8, address, 0, size)
            yield address
        finally:
            call(cu.cuMemFree, address)

    def sample(self, measure: Callable[..., float], *arguments: object) -> list[float]:
        """The values of `measure`, after one call that loads its kernels and wakes the clocks."""
        return [measure(*arguments) for _ in range(self._samples + 1)][1:]

    def launch(self, kernel: str, blocks: int, threads: int, *arguments: int) -> None:
        # The driver copies only as many bytes as a parameter has, so 64 bits serve every integer type.
        values = (arguments, (ctypes.c_ulonglong,) * len(arguments)) if arguments else 0
        call(cu.cuLaunchKernel, self._function(kernel), blocks, 1, 1, threads, 1, 1, 0, 0, values, 0)

    def results(self, kernel: str, threads: int, *arguments: int) -> list[int]:
        """The two numbers that one block writes through its first parameter."""
        self.launch(kernel, 1, threads, self._result, *arguments)
        numbers = (ctypes.c_longlong * 2)()
        call(cu.cuMemcpyDtoH, ctypes.addressof(numbers), self._result, ctypes.sizeof(numbers))
        return list(numbers)

    def cycles(self, kernel: str, threads: int, *arguments: int) -> int:
        return self.results(kernel, threads, *arguments)[0]

    def seconds(self, kernel: str, blocks: int, threads: int, *arguments: int, launches: int = 1) -> float:
        """The GPU's time for each launch. A spin goes first, so that the GPU never waits for Python."""
        self._function(kernel)
        start, end = self._events
        self.launch("instructions.spin", 1, 1, self._result, 200_000 + 30_000 * launches)
        call(cu.cuEventRecord, start, 0)
        for _ in range(launches):
            self.launch(kernel, blocks, threads, *arguments)
        call(cu.cuEventRecord, end, 0)
        call(cu.cuEventSynchronize, end)
        return float(call(cu.cuEventElapsedTime, start, end)) / 1000 / launches

    def _function(self, kernel: str) -> Any:
        file, name = kernel.split(".")
        if file not in self._modules:
            self._modules[file] = call(cu.cuModuleLoadData, cubin(file, self.gpu.compute_capability))
        return call(cu.cuModuleGetFunction, self._modules[file], name.encode())

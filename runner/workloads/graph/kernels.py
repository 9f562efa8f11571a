"""A kernel of kernels.cu with its arguments, in each form that the driver takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.device import Gpu, cu
from runner.timing import PerThread, driver
from runner.timing.program import Steps

SOURCE = Path(__file__).with_name("kernels.cu").read_text()
BLOCK_THREADS = 256
_MAX_BLOCKS = 4096  # fills any GPU; the kernels stride over the rest

Cell = NDArray[np.uint64]


def cell(value: int = 0) -> Cell:
    """An argument that can change later. The driver reads it whenever it is given the kernel."""
    return np.array([value], np.uint64)


def load(gpu: Gpu, name: str) -> Any:
    return gpu.kernel(SOURCE, name)


class Kernel:
    """A launch with a thread for each of `items`. It must outlive any struct that it hands out."""

    def __init__(self, function: Any, items: int, *arguments: int | Cell) -> None:
        self.function = function
        self.blocks = min(-(-items // BLOCK_THREADS), _MAX_BLOCKS)
        self._cells = [cell(value) if isinstance(value, int) else value for value in arguments]
        self.pointers = np.array([argument.ctypes.data for argument in self._cells], np.uint64)

    def kernel_node_params(self) -> Any:
        return self._fill(cu.CUDA_KERNEL_NODE_PARAMS())

    def node_params(self) -> Any:
        params = cu.CUgraphNodeParams()
        params.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL
        self._fill(params.kernel)
        return params

    def _fill(self, params: Any) -> Any:
        params.func = self.function
        params.gridDimX, params.gridDimY, params.gridDimZ = self.blocks, 1, 1
        params.blockDimX, params.blockDimY, params.blockDimZ = BLOCK_THREADS, 1, 1
        params.kernelParams = self.pointers.ctypes.data
        return params


def launch_kernel(steps: Steps, by_thread: Sequence[Kernel], stream: object) -> None:
    function, grid, block = by_thread[0].function, (by_thread[0].blocks, 1, 1), (BLOCK_THREADS, 1, 1)
    pointers = PerThread(kernel.pointers for kernel in by_thread)
    steps.call(driver("cuLaunchKernel")(function, *grid, *block, 0, stream, pointers, None))

"""A kernel of kernels.cu with its arguments, in each form that the driver takes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.device import Gpu, cu
from runner.timing import PerThread, Steps, driver

SOURCE = Path(__file__).with_name("kernels.cu").read_text()
BLOCK_THREADS = 256
_MAX_BLOCKS = 4096  # fills any GPU; the kernels stride over the rest
WORD_BYTES = 8

# From cuda.h, as cuda-python does not tell the size of a struct.
_KERNEL_NODE_PARAMS_BYTES = 72
_NODE_PARAMS_BYTES = 256

Cell = NDArray[np.uint64]


def cell(value: int = 0) -> Cell:
    """An argument that can change later. The driver reads it whenever it is given the kernel."""
    return np.array([value], np.uint64)


def addresses(first: int, count: int) -> Cell:
    """Those of `count` consecutive 64-bit words."""
    return first + WORD_BYTES * np.arange(count, dtype=np.uint64)


def load(gpu: Gpu, name: str) -> Any:
    return gpu.kernel(SOURCE, name)


class Kernel:
    """The launches of `nodes` nodes, each with a thread for each of `items`.

    An argument is one value for all nodes, or an array with a value for each. Arguments and structs lie side
    by side, as in a C++ program: scattered over Python's heap, their cache misses add a fifth to an update.
    """

    def __init__(self, function: Any, items: int, *arguments: int | Cell, nodes: int = 1) -> None:
        self.function = function
        self.blocks = min(-(-items // BLOCK_THREADS), _MAX_BLOCKS)
        self._cells = [cell(value) if isinstance(value, int) else value for value in arguments]
        self.pointers = np.empty((nodes, len(arguments)), np.uint64)
        for column, values in zip(self.pointers.T, self._cells, strict=True):
            column[:] = addresses(values.ctypes.data, len(values))
        self._struct_memory: list[NDArray[np.uint8]] = []

    @cached_property
    def kernel_node_params(self) -> list[Any]:
        """A CUDA_KERNEL_NODE_PARAMS for each node. They live as long as this object."""
        structs = self._allocate(cu.CUDA_KERNEL_NODE_PARAMS, _KERNEL_NODE_PARAMS_BYTES)
        self._fill(structs)
        return structs

    @cached_property
    def node_params(self) -> list[Any]:
        """The same as CUgraphNodeParams."""
        structs = self._allocate(cu.CUgraphNodeParams, _NODE_PARAMS_BYTES)
        for struct in structs:
            struct.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL
        self._fill([struct.kernel for struct in structs])
        return structs

    def _allocate(self, kind: Any, size: int) -> list[Any]:
        memory = np.zeros((len(self.pointers), size), np.uint8)
        self._struct_memory.append(memory)
        return [kind(_ptr=row.ctypes.data) for row in memory]

    def _fill(self, structs: Sequence[Any]) -> None:
        for struct, pointers in zip(structs, self.pointers, strict=True):
            struct.func = self.function
            struct.gridDimX, struct.gridDimY, struct.gridDimZ = self.blocks, 1, 1
            struct.blockDimX, struct.blockDimY, struct.blockDimZ = BLOCK_THREADS, 1, 1
            struct.kernelParams = pointers.ctypes.data


def params_by_node(by_thread: Iterable[Sequence[Any]]) -> list[PerThread]:
    return [PerThread(structs) for structs in zip(*by_thread, strict=True)]


def launch_kernel(steps: Steps, by_thread: Sequence[Kernel], stream: PerThread, node: int = 0) -> None:
    function, grid, block = by_thread[0].function, (by_thread[0].blocks, 1, 1), (BLOCK_THREADS, 1, 1)
    pointers = PerThread(kernel.pointers[node] for kernel in by_thread)
    steps.call(driver("cuLaunchKernel")(function, *grid, *block, 0, stream, pointers, None))

"""The memory_nodes scenario's subject: negated squares, as stream calls and as an explicit graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.device import call, cu
from runner.timing import CallProgram, PerThread, Slot, driver, libc
from runner.workloads.graph import kernels
from runner.workloads.graph.resources import Resources, download, pinned, upload
from runner.workloads.graph.verification import VerificationError, expect_equal


class Squares:
    """One thread's host arrays, kernels and checks."""

    def __init__(self, resources: Resources, count: int, result_outlives_graph: bool) -> None:
        self.gpu = resources.gpu
        self.result_outlives_graph = result_outlives_graph
        self.host_input, self.host_squares, self.host_result = (pinned(count, np.float32) for _ in range(3))
        self.size = self.host_input.nbytes
        # The three allocations' addresses, once they are known.
        self.input, self.squares, self.result = kernels.cell(), kernels.cell(), kernels.cell()
        self.square = kernels.Kernel(kernels.load(self.gpu, "square"), count, self.input, self.squares, count)
        self.negate = kernels.Kernel(
            kernels.load(self.gpu, "negate"), count, self.squares, self.result, count
        )
        if result_outlives_graph:
            self._expected, self._tally = (
                resources.allocate(self.size),
                resources.allocate(2 * kernels.WORD_BYTES),
            )
            self.compare = kernels.Kernel(
                kernels.load(self.gpu, "compare"), count, self.result, self._expected, count, self._tally
            )

    def prepare(self, random: np.random.Generator) -> None:
        """Poison the outputs. A new input also spoils whatever earlier launches left in device memory."""
        random.random(out=self.host_input, dtype=np.float32)
        self.host_input += 1
        self.host_squares.fill(np.nan)
        self.host_result.fill(np.nan)
        if self.result_outlives_graph:
            upload(self._expected, -np.square(self.host_input))
            upload(self._tally, np.zeros(2, np.uint64))

    def verify(self, case: str, launches: int) -> None:
        squares = np.square(self.host_input)
        expect_equal(case, "squares are wrong", self.host_squares, squares)
        if not self.result_outlives_graph:
            expect_equal(case, "results are wrong", self.host_result, -squares)
            return
        compared, wrong = download(self._tally, 2, np.uint64)
        if wrong or compared != launches:
            finding = f"the device checked {compared} of {launches} launches and found {wrong} wrong results"
            raise VerificationError(case, finding)


def submit_to_streams(
    program: CallProgram, resources: Resources, threads: Sequence[Squares], main: PerThread, pool: Any
) -> None:
    side, squared, copied = resources.streams(), resources.events(), resources.events()
    size = threads[0].size

    def each(name: str) -> PerThread:
        return PerThread(getattr(thread, name) for thread in threads)

    def allocate(name: str) -> Slot:
        slot = program.slot()
        allocation = driver("cuMemAllocFromPoolAsync")(slot.out, size, pool, main)
        program.acquire(slot, allocation, release=driver("cuMemFreeAsync")(slot, main))
        program.call(libc("memcpy", "never")(each(name), slot.out, kernels.WORD_BYTES))  # for the kernels
        return slot

    numbers, squares = allocate("input"), allocate("squares")
    program.call(driver("cuMemcpyHtoDAsync")(numbers, each("host_input"), size, main))
    kernels.launch_kernel(program, [thread.square for thread in threads], main)
    program.call(driver("cuEventRecord")(squared, main))

    program.call(driver("cuStreamWaitEvent")(side, squared, 0))
    program.call(driver("cuMemcpyDtoHAsync")(each("host_squares"), squares, size, side))
    program.call(driver("cuEventRecord")(copied, side))

    program.release(numbers)
    result = allocate("result")
    kernels.launch_kernel(program, [thread.negate for thread in threads], main)
    program.call(driver("cuMemcpyDtoHAsync")(each("host_result"), result, size, main))
    program.release(result)
    program.call(driver("cuStreamWaitEvent")(main, copied, 0))
    program.release(squares)


def build_graph(resources: Resources, work: Squares) -> Any:
    graph = _Builder(resources, work.size)
    new_input, new_squares = graph.allocate(work.input), graph.allocate(work.squares)
    copied_in = graph.copy_to_device(work.input, work.host_input, after=[new_input])
    squared = graph.kernel(work.square, after=[copied_in, new_squares])

    squares_copied = graph.copy_to_host(work.host_squares, work.squares, after=[squared])

    input_freed = graph.free(work.input, after=[squared])
    new_result = graph.allocate(work.result, after=[input_freed])
    negated = graph.kernel(work.negate, after=[new_result])
    graph.free(work.squares, after=[negated, squares_copied])
    if not work.result_outlives_graph:
        result_copied = graph.copy_to_host(work.host_result, work.result, after=[negated])
        graph.free(work.result, after=[result_copied])
    return graph.handle


def build_freeing_graph(resources: Resources, work: Squares) -> Any:
    graph = _Builder(resources, work.size)
    graph.free(work.result, after=[])
    return graph.handle


class _Builder:
    """Adds nodes to a new graph, whose allocations and copies all have one size."""

    def __init__(self, resources: Resources, size: int) -> None:
        self.handle = resources.own(call(cu.cuGraphCreate, 0), cu.cuGraphDestroy)
        self._gpu = resources.gpu
        self._size = size

    def allocate(self, address: kernels.Cell, after: Sequence[Any] = ()) -> Any:
        params = cu.CUDA_MEM_ALLOC_NODE_PARAMS()
        describe_pool(params.poolProps, self._gpu.ordinal)
        params.bytesize = self._size
        node = self._add(cu.cuGraphAddMemAllocNode, after, params)
        address[0] = int(params.dptr)
        return node

    def free(self, address: kernels.Cell, after: Sequence[Any]) -> Any:
        return self._add(cu.cuGraphAddMemFreeNode, after, address.item())

    def kernel(self, kernel: kernels.Kernel, after: Sequence[Any]) -> Any:
        return self._add(cu.cuGraphAddKernelNode, after, kernel.kernel_node_params[0])

    def copy_to_device(self, address: kernels.Cell, host: Any, after: Sequence[Any]) -> Any:
        copy = cu.CUDA_MEMCPY3D()
        copy.srcMemoryType, copy.srcHost = cu.CUmemorytype.CU_MEMORYTYPE_HOST, host.ctypes.data
        copy.dstMemoryType, copy.dstDevice = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, address.item()
        return self._add_copy(copy, after)

    def copy_to_host(self, host: Any, address: kernels.Cell, after: Sequence[Any]) -> Any:
        copy = cu.CUDA_MEMCPY3D()
        copy.srcMemoryType, copy.srcDevice = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, address.item()
        copy.dstMemoryType, copy.dstHost = cu.CUmemorytype.CU_MEMORYTYPE_HOST, host.ctypes.data
        return self._add_copy(copy, after)

    def _add_copy(self, copy: Any, after: Sequence[Any]) -> Any:
        copy.WidthInBytes, copy.Height, copy.Depth = self._size, 1, 1
        return self._add(cu.cuGraphAddMemcpyNode, after, copy, cu.CUcontext(self._gpu.context))

    def _add(self, add_node: Any, after: Sequence[Any], *arguments: object) -> Any:
        return call(add_node, self.handle, list(after), len(after), *arguments)


def describe_pool(properties: Any, ordinal: int) -> Any:
    """Fills a CUmemPoolProps for ordinary memory on that GPU."""
    properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = ordinal
    return properties

import ctypes

import pytest

from runner import InputError
from runner.device.compiler import compile_cubin, nvrtc_version
from runner.workloads.graph import kernels


@pytest.mark.parametrize("compute_capability", [75, 90])
def test_every_kernel_compiles(compute_capability):
    try:
        nvrtc_version()
    except InputError as missing:
        pytest.skip(str(missing))
    cubin = compile_cubin(kernels.SOURCE, compute_capability)
    for name in ("copy", "copy_indirect", "square", "negate", "compare", "count_run"):
        assert f".text.{name}\0".encode() in cubin


def test_both_structs_describe_the_launch_and_follow_a_cell():
    address = kernels.cell(1)
    kernel = kernels.Kernel(0x1234, 257, address, 7)
    generic = kernel.node_params()
    address[0] = 2
    for params in (kernel.kernel_node_params(), generic.kernel):
        assert (int(params.func), params.gridDimX, params.blockDimX) == (0x1234, 2, 256)
        pointers = (ctypes.POINTER(ctypes.c_uint64) * 2).from_address(params.kernelParams)
        assert [pointer[0] for pointer in pointers] == [2, 7]

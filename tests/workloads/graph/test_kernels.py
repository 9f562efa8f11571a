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


def test_both_structs_describe_each_node_and_follow_a_cell():
    shared = kernels.cell(1)
    kernel = kernels.Kernel(0x1234, 257, shared, 7, kernels.addresses(800, 3), nodes=3)
    both = kernel.kernel_node_params, [struct.kernel for struct in kernel.node_params]
    shared[0] = 2
    for structs in both:
        for own, struct in zip((800, 808, 816), structs, strict=True):
            assert (int(struct.func), struct.gridDimX, struct.blockDimX) == (0x1234, 2, 256)
            assert (struct.extra, int(struct.kern), int(struct.ctx)) == (0, 0, 0)
            pointers = (ctypes.POINTER(ctypes.c_uint64) * 3).from_address(struct.kernelParams)
            assert [pointer[0] for pointer in pointers] == [2, 7, own]

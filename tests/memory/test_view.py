import importlib

import numpy as np
import pytest

from runner import DeviceBuffer
from support.memory import MIB, is_idle, is_mapped, late_fill

CONSUMERS = [
    ("host", "numpy", "asarray"),
    ("host", "numpy", "from_dlpack"),
    *(
        pytest.param("0", library, function, marks=pytest.mark.gpu)
        for library, function in [
            ("cupy", "asarray"),
            ("cupy", "from_dlpack"),
            ("torch", "as_tensor"),
            ("torch", "from_dlpack"),
        ]
    ),
]
each_consumer = pytest.mark.parametrize(("device", "library", "function"), CONSUMERS)


def consume(library, function, view):
    module = pytest.importorskip(library) if library == "torch" else importlib.import_module(library)
    return getattr(module, function)(view, **({"device": "cuda"} if function == "as_tensor" else {}))


def counting(device, backend="vmm", length=8, **options):
    buffer = DeviceBuffer("i4", device, backend, **options)
    buffer.malloc(length)
    buffer.copy_from(np.arange(length, dtype="i4"))
    return buffer


@each_consumer
@pytest.mark.parametrize("backend", ["vmm", "malloc", "pool"])
def test_a_view_shares_the_memory_and_blocks_a_move(device, library, function, backend):
    with counting(device, backend, reserve=8) as buffer:
        array = consume(library, function, buffer.view())[2:]
        array[0] = -5
        assert buffer.to_host().tolist() == [0, 1, -5, 3, 4, 5, 6, 7]
        for length in (7, MIB):
            with pytest.raises(BufferError, match="view"):
                buffer.resize(length)
        del array
        buffer.resize(MIB)
        assert buffer.to_host()[2] == -5


@each_consumer
def test_a_view_outlives_growth_and_free(device, library, function):
    with counting(device) as buffer:
        array, address = consume(library, function, buffer.view()), buffer.ptr
        buffer.resize(4 * MIB)
        buffer.resize(8)
    del buffer
    assert array.tolist() == list(range(8)) and is_mapped(device, address)
    del array
    assert not is_mapped(device, address)


@each_consumer
def test_an_empty_view_holds_nothing(device, library, function):
    with DeviceBuffer("f4", device, "malloc") as buffer:
        array = consume(library, function, buffer.view())
        buffer.resize(5)
        assert tuple(array.shape) == (0,)


def test_an_unused_capsule_or_a_dead_cycle_lets_go():
    buffer = counting("host")
    capsule = buffer.view().__dlpack__()
    with pytest.raises(BufferError):
        buffer.resize(1)
    cycle = [capsule]
    cycle.append(cycle)
    del capsule, cycle
    buffer.resize(1)
    assert len(buffer) == 1


@pytest.mark.parametrize("dtype", ["3f4", np.dtype("u1,f8", align=True), "M8[s]"])
def test_numpy_sees_the_dtype(dtype):
    with DeviceBuffer(dtype, "host") as buffer:
        buffer.malloc(4)
        array, model = np.asarray(buffer.view()), np.empty(4, dtype)
        assert (array.dtype, array.shape, array.ctypes.data) == (model.dtype, model.shape, buffer.ptr)
        assert not hasattr(buffer.view(), "__cuda_array_interface__")


@pytest.mark.gpu
def test_numpy_refuses_gpu_memory():
    with counting("0") as buffer:
        with pytest.raises(TypeError, match="to_host"):
            np.asarray(buffer.view())
        with pytest.raises((BufferError, RuntimeError)):
            np.from_dlpack(buffer.view())


@pytest.mark.gpu
@pytest.mark.parametrize("function", ["asarray", "from_dlpack"])
def test_a_consumer_waits_for_the_buffers_stream_and_free_waits_for_the_consumer(function):
    import cupy

    own, other = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with counting("0", stream=own) as buffer, other:
        late_fill(buffer.ptr, 32, 0, own.ptr)
        assert consume("cupy", function, buffer.view()).tolist() == [0] * 8
        late_fill(buffer.ptr, 32, 1, other.ptr)
    assert is_idle(other.ptr)


@pytest.mark.gpu
def test_a_pytorch_stream_is_accepted():
    stream = pytest.importorskip("torch").cuda.Stream()
    with counting("0", stream=stream) as buffer:
        assert buffer.view().__cuda_array_interface__["stream"] == stream.cuda_stream

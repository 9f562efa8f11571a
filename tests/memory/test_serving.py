"""DeviceBuffer in a serving loop: graph captures, shrinking without a wait, chunks and small floats."""

import ctypes
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from runner import DeviceBuffer, InputError
from runner.device import call, cu
from runner.memory import view
from runner.memory.background import wait_for_releases
from runner.memory.dtypes import SMALL_FLOATS
from runner.memory.operations import Operations, open_operations
from runner.memory.pages import HostPages
from support.memory import DEVICES, MIB, capturing, is_idle, is_mapped, late_fill

each_backend = pytest.mark.parametrize("backend", ["vmm", "malloc", "pool"])


def holding(length, device="0", *arguments, dtype="u1", **options):
    buffer = DeviceBuffer(dtype, device, *arguments, **options)
    buffer.malloc(length)
    return buffer


@pytest.fixture
def streams():
    operations = open_operations("0")
    with operations.device.current(), operations.streams(2) as handles:
        yield handles


@pytest.mark.gpu
@each_backend
@pytest.mark.parametrize("viewed", [True, False])
@pytest.mark.parametrize("where", ["this thread", "another thread", "its own stream", "a blocking stream"])
def test_dropping_a_buffer_spares_a_capture_and_waits_for_its_users(streams, backend, viewed, where):
    captured = int(call(cu.cuStreamCreate, 0)) if where == "a blocking stream" else streams[0]
    own = captured if where == "its own stream" else 0
    buffer, user = holding(64 * MIB, "0", backend, stream=own), streams[1] if viewed else own
    held, address = [buffer.view() if viewed else buffer], buffer.ptr
    del buffer
    done = call(cu.cuEventCreate, 0)
    with ThreadPoolExecutor(1) as other:

        def start_work():
            late_fill(address, 4096, 1, user)
            call(cu.cuEventRecord, done, user)

        with capturing(captured, before=start_work):
            other.submit(held.clear).result() if where == "another thread" else held.clear()
            with open_operations("0").current():
                assert not int(cu.cuEventQuery(done)[0])
    assert backend == "pool" or not is_mapped("0", address)


@pytest.mark.gpu
def test_a_buffer_on_another_stream_is_usable_during_a_capture(streams):
    with capturing(streams[0]), holding(8, stream=streams[1]) as buffer:
        buffer.copy_from(np.arange(8, dtype="u1"))
        buffer.resize(9 * MIB)
        buffer.shrink(4)
        wait_for_releases()
        assert buffer.mapped_bytes == 2 * MIB
        assert buffer.to_host().tolist() == [0, 1, 2, 3]


@pytest.mark.gpu
def test_a_capture_on_its_own_stream_puts_a_shrink_off_and_refuses_a_copying_resize(streams):
    mapped, copied = (holding(9 * MIB, "0", backend, stream=streams[0]) for backend in ("vmm", "pool"))
    with capturing(streams[0]):
        mapped.shrink(1)
        with pytest.raises(RuntimeError, match="being captured"):
            copied.resize(1)
    assert (len(mapped), mapped.mapped_bytes) == (1, 10 * MIB)
    mapped.shrink(1)
    wait_for_releases()
    assert mapped.mapped_bytes == 2 * MIB


@pytest.mark.gpu
def test_a_tensor_dies_inside_a_pytorch_capture():
    torch = pytest.importorskip("torch")
    graph, counter = torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda") + 1
    tensor = torch.as_tensor(holding(64 * MIB).view(), device="cuda")
    address = tensor.data_ptr()
    with torch.cuda.graph(graph):
        counter += 1
        del tensor
        gc.collect()
        counter += 1
    graph.replay()
    assert counter.item() == 3 and not is_mapped("0", address)


@pytest.mark.gpu
def test_shrink_returns_while_the_stream_still_writes_past_the_new_end(streams):
    with holding(200 * MIB, stream=streams[0]) as buffer:
        last = buffer.ptr + 200 * MIB - 4096
        for _ in range(5):
            late_fill(last, 4096, 1, streams[0])
        buffer.shrink(MIB)
        assert not is_idle(streams[0]) and is_mapped("0", last) and len(buffer) == MIB
        wait_for_releases()
        assert is_idle(streams[0]) and not is_mapped("0", last) and buffer.mapped_bytes == 2 * MIB


@pytest.fixture
def stream_passes(monkeypatch):
    """Gives the host a stream that is busy until the event is set."""
    event = threading.Event()
    monkeypatch.setattr(Operations, "mark", lambda *_: lambda: event.wait(30))
    yield event
    event.set()


def test_a_shrink_unmaps_only_what_has_not_grown_back(stream_passes):
    with holding(8 * MIB, "host", chunk="1m") as buffer:
        buffer.shrink(MIB)
        buffer.resize(3 * MIB)
        buffer.copy_from(np.ones(3 * MIB, "u1"))
        assert buffer.mapped_bytes == 8 * MIB
        stream_passes.set()
        wait_for_releases()
        assert buffer.mapped_bytes == 3 * MIB and buffer.to_host().all()
        assert not is_mapped("host", buffer.ptr + 3 * MIB)


def test_a_buffer_can_be_freed_before_its_shrink_has_ended(stream_passes, caplog):
    buffer = holding(8 * MIB, "host")
    address = buffer.ptr
    buffer.shrink(0)
    buffer.free()
    assert not is_mapped("host", address)
    stream_passes.set()
    wait_for_releases()
    assert not caplog.records


def test_growth_that_finds_no_room_waits_for_the_shrinks_of_others(stream_passes, monkeypatch):
    leaving, arriving, real_map = holding(8 * MIB, "host"), holding(0, "host"), HostPages.map

    def map_if_room(pages, *arguments):
        if leaving.mapped_bytes:
            threading.Timer(0.05, stream_passes.set).start()
            raise MemoryError
        return real_map(pages, *arguments)

    monkeypatch.setattr(HostPages, "map", map_if_room)
    leaving.shrink(0)
    arriving.resize(8 * MIB)
    assert (leaving.mapped_bytes, arriving.mapped_bytes) == (0, 8 * MIB)


@pytest.mark.parametrize("device", DEVICES)
def test_it_holds_whole_chunks_of_the_chosen_size(device):
    with holding(1, device, dtype="f4", chunk="6m", reserve=0) as buffer:
        for size, mapped in ((4, 6), (6 * MIB + 4, 12), (100 * MIB, 102), (13 * MIB, 18), (0, 0)):
            buffer.resize(size // 4)
            assert buffer.mapped_bytes == mapped * MIB


def test_what_cannot_be_honoured_is_refused():
    for chunk in (0, 1000, "1t"):
        with pytest.raises(InputError, match=r"multiple of .* page size"):
            DeviceBuffer("u1", "host", chunk=chunk)
    with pytest.raises(InputError, match="maps no chunks"):
        DeviceBuffer("u1", "host", "malloc", chunk="2m")
    with pytest.raises(ValueError, match="only shrink by copying"):
        holding(2, "host", "malloc").shrink(1)
    with pytest.raises(TypeError, match=r"cannot hold quint8.*bfloat16"):
        DeviceBuffer("torch.quint8", "host")


@pytest.mark.parametrize(("name", "code"), SMALL_FLOATS.items())
def test_a_small_float_keeps_its_values_and_tells_dlpack_its_type(name, code):
    with holding(3, "host", dtype=f"torch.{name}") as buffer:
        assert buffer.dtype == DeviceBuffer(name, "host").dtype and buffer.dtype.name == name
        buffer.copy_from(np.array([0.5, 1, 4]).astype(buffer.dtype))
        assert buffer.to_host().tolist() == np.asarray(buffer.view()).tolist() == [0.5, 1, 4]
        capsule = buffer.view().__dlpack__()
        described = ctypes.string_at(view._capsule_pointer(capsule, b"dltensor") + 20, 4)
        assert list(described) == [code, 16 if name == "bfloat16" else 8, 1, 0]


def test_pytorchs_names_mean_what_they_do_there():
    names = {
        "torch.float": "f4",
        "torch.int": "i4",
        "torch.long": "i8",
        "torch.half": "f2",
        "torch.bool": "?",
    }
    assert all(DeviceBuffer(name, "host").dtype == dtype for name, dtype in names.items())


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("function", ["from_dlpack", "as_tensor"])
def test_pytorch_shares_a_buffer_of_its_own_dtype(name, function):
    torch = pytest.importorskip("torch")
    with holding(3, dtype=getattr(torch, name)) as buffer:
        buffer.copy_from(np.array([0.5, -1, 4]).astype(buffer.dtype))
        tensor = getattr(torch, function)(buffer.view())
        assert (tensor.dtype, tensor.data_ptr()) == (getattr(torch, name), buffer.ptr)
        assert tensor.cpu().float().tolist() == [0.5, -1, 4]


@pytest.mark.gpu
def test_cupy_shares_a_buffer_of_bfloat16():
    cupy = pytest.importorskip("cupy", "14")
    with holding(3, dtype="bfloat16") as buffer:
        array = cupy.from_dlpack(buffer.view())
        assert (array.dtype, array.data.ptr) == (buffer.dtype, buffer.ptr)

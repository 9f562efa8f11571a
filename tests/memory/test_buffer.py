import copy
import gc
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from runner import DeviceBuffer, InputError
from runner.device import cu
from runner.memory import storage
from runner.memory.background import wait_for_releases
from runner.memory.operations import open_operations, take_memory
from support.cli import environment
from support.memory import DEVICES, MIB, free_memory_restored, is_idle, is_mapped, late_fill

each_device = pytest.mark.parametrize("device", DEVICES)
each_backend = pytest.mark.parametrize("backend", ["vmm", "malloc", "pool"])

PADDED = np.dtype([("flag", "u1"), ("position", "<f8", (2,))], align=True)
DTYPES = [np.dtype(d) for d in ("u1", ">i4", "c16", "M8[s]", "U3", "S5", "3f4", [("a", "u1"), ("b", "<i8")])]


def noise(dtype, length, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(length * np.dtype(dtype).itemsize), dtype)


def filled(device, backend, length, **options):
    buffer, contents = DeviceBuffer("u1", device, backend, **options), noise("u1", length)
    buffer.malloc(length)
    buffer.copy_from(contents)
    return buffer, contents


def starts_with(buffer, contents):
    out = np.empty_like(contents)
    buffer.copy_to(out)
    return np.array_equal(out, contents)


def warm_up(device, backend):
    """The driver keeps some memory from the first use of each kind of call."""
    buffer, contents = filled(device, backend, 3 * MIB, reserve=0)
    buffer.resize(9 * MIB)
    assert starts_with(buffer, contents)


def machine(device, backend):
    page = open_operations(device).device.granularity()
    # A size in bytes, often beside the edge of a page.
    sizes = st.builds(
        lambda pages, extra: max(0, pages * page + extra), st.integers(0, 5), st.integers(-17, 17)
    )
    shares, seeds = st.floats(0, 1), st.integers(0, 99)

    class BufferAgainstNumpy(RuleBasedStateMachine):
        buffer = None

        @initialize(
            dtype=st.sampled_from(DTYPES),
            reserve=st.sampled_from([None, 0, f"{2 * page}"]),
            chunk=st.sampled_from([None, f"{3 * page}"] if backend == "vmm" else [None]),
        )
        def create(self, dtype, reserve, chunk):
            self.buffer = DeviceBuffer(dtype, device, backend, reserve=reserve, chunk=chunk)
            self.dtype, self.model, self.view = dtype, noise(dtype, 0).copy(), None

        def span(self, start, length):
            first = int(start * len(self.model))
            return first, int(length * (len(self.model) - first))

        @rule(size=sizes, seed=seeds)
        def resize(self, size, seed):
            length, old = -(-size // self.dtype.itemsize), len(self.model)
            try:
                self.buffer.resize(length)
            except BufferError:
                assert self.view is not None and len(self.view)
                return
            tail = noise(self.dtype, max(0, length - old), seed)
            self.buffer.copy_from(tail, offset=min(old, length))
            self.model = np.concatenate([self.model[:length], tail], dtype=tail.dtype)

        @precondition(lambda self: backend == "vmm")
        @rule(share=shares)
        def shrink(self, share):
            length = int(share * len(self.model))
            try:
                self.buffer.shrink(length)
            except BufferError:
                assert self.view is not None and len(self.view) > length
                return
            self.model = self.model[:length]

        @rule(start=shares, length=shares, seed=seeds, through_buffer=st.booleans())
        def write(self, start, length, seed, through_buffer):
            first, count = self.span(start, length)
            self.model[first : first + count] = values = noise(self.dtype, count, seed)
            with DeviceBuffer(self.dtype, device, backend) as other:
                other.malloc(count)
                other.copy_from(values)
                self.buffer.copy_from(other if through_buffer else values, offset=first)

        @rule(start=shares, length=shares)
        def read_into_a_host_buffer(self, start, length):
            first, count = self.span(start, length)
            with DeviceBuffer(self.dtype, "host") as out:
                out.malloc(count)
                self.buffer.copy_to(out, offset=first)
                assert out.to_host().tobytes() == self.model[first : first + count].tobytes()

        @rule()
        def fail(self):
            with pytest.raises(MemoryError):
                self.buffer.resize(1 << 50)
            with pytest.raises(IndexError):
                self.buffer.copy_from(noise(self.dtype, 1), offset=len(self.model))

        @rule()
        def toggle_view(self):
            self.view = self.buffer.view() if self.view is None else None

        @rule()
        def free_and_begin_again(self):
            self.buffer.free()
            self.buffer.malloc(0)
            self.model, self.view = self.model[:0], None

        @invariant()
        def agrees(self):
            assert (len(self.buffer), self.buffer.nbytes) == (len(self.model), self.model.nbytes)
            assert self.buffer.to_host().tobytes() == self.model.tobytes()
            if self.view is not None and len(self.view):
                assert self.view.ptr == self.buffer.ptr and len(self.view) <= len(self.buffer)

        def teardown(self):
            wait_for_releases()
            self.buffer = self.view = None

    return BufferAgainstNumpy


@each_device
@each_backend
def test_behaves_like_a_numpy_array_and_restores_free_memory(device, backend):
    warm_up(device, backend)
    with free_memory_restored(device):
        limits = settings(max_examples=40 if device == "host" else 15, stateful_step_count=25)
        run_state_machine_as_test(machine(device, backend), settings=limits)


@each_device
@each_backend
def test_growing_to_one_byte_past_a_page_restores_free_memory(device, backend):
    warm_up(device, backend)
    with free_memory_restored(device):
        buffer, contents = filled(device, backend, 2 * MIB)
        address = buffer.ptr
        buffer.resize(2 * MIB + 1)
        buffer.copy_from(np.array([77], "u1"), offset=2 * MIB)
        assert np.array_equal(buffer.to_host(), np.append(contents, 77))
        assert (buffer.ptr == address) == (backend == "vmm")
        buffer.free()


@each_device
@each_backend
def test_growing_twice_past_the_reservation_restores_free_memory(device, backend, monkeypatch):
    warm_up(device, backend)
    with free_memory_restored(device):
        buffer, contents = filled(device, backend, 3 * MIB, reserve="4m")
        for seed, length in enumerate((5 * MIB, 23 * MIB), 1):
            address = buffer.ptr
            with monkeypatch.context() as patch:
                if backend == "vmm":
                    patch.setattr(type(open_operations(device)), "copy", lambda *_: pytest.fail("it copied"))
                buffer.resize(length)
            assert buffer.ptr != address and starts_with(buffer, contents)
            buffer.copy_from(contents := noise("u1", length, seed))
        assert starts_with(buffer, contents)
        buffer.free()


@each_device
@each_backend
@pytest.mark.parametrize("reserve", [None, 0])
def test_growing_past_the_device_fails_and_restores_free_memory(device, backend, reserve):
    warm_up(device, backend)
    total = open_operations(device).total_bytes
    if device != "host":
        # The first bare cuMemAlloc that fails in a process may itself change the driver's free memory.
        with open_operations(device).current(), pytest.raises(MemoryError):
            take_memory(cu.cuMemAlloc, total)
    with free_memory_restored(device):
        buffer, contents = filled(device, backend, 3 * MIB, reserve=reserve)
        address = buffer.ptr
        # A GPU never has all of its memory free, so `total` runs out part of the way.
        for length in (total + 1, 1 << 70, *([] if device == "host" else [total])):
            with free_memory_restored(device), pytest.raises(MemoryError, match=f"{3 * MIB} bytes.*{length}"):
                buffer.resize(length)
            assert (buffer.ptr, len(buffer)) == (address, 3 * MIB) and starts_with(buffer, contents)
        buffer.resize(7 * MIB)
        assert starts_with(buffer, contents)
        buffer.free()


@pytest.mark.parametrize("backend", ["vmm", "malloc"])
def test_a_resize_that_the_system_refuses_changes_nothing(backend):
    script = f"""
import resource, numpy as np, pytest, runner
buffer = runner.DeviceBuffer("i8", "host", "{backend}", reserve=5000)
buffer.malloc(5000)
buffer.copy_from(np.arange(5000))
data_pages = int(open("/proc/self/statm").read().split()[5])
resource.setrlimit(resource.RLIMIT_DATA, (data_pages * resource.getpagesize() + (64 << 20), -1))
with pytest.raises(MemoryError, match="40000 bytes.*512 MiB.*failed"):
    buffer.resize(64 << 20)
buffer.resize(6000)
assert (buffer.to_host()[:5000] == np.arange(5000)).all()
"""
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)


@each_device
def test_vmm_gives_memory_back_when_it_shrinks(device):
    buffer, contents = filled(device, "vmm", MIB)
    address = buffer.ptr
    buffer.resize(1024 * MIB)
    assert is_mapped(device, address + 1023 * MIB)
    for length, first_gone in ((500 * MIB, 564 * MIB), (20 * MIB, 30 * MIB), (MIB, 2 * MIB)):
        buffer.resize(length)
        assert is_mapped(device, address + length - 1) and not is_mapped(device, address + first_gone)
    assert buffer.ptr == address and starts_with(buffer, contents)


@each_device
@pytest.mark.parametrize("how", ["free", "with", "collect"])
def test_each_way_to_free(device, how):
    buffer, _ = filled(device, "vmm", MIB)
    address = buffer.ptr + MIB - 1
    assert is_mapped(device, address)
    if how == "free":
        buffer.free()
    elif how == "with":
        with buffer:
            pass
    else:
        buffer.cycle, buffer = buffer, None
        gc.collect()
    assert not is_mapped(device, address)


def test_many_buffers_leave_the_process_its_addresses(monkeypatch):
    total = open_operations("host").total_bytes
    monkeypatch.setattr(storage, "_GENEROUS_ADDRESSES", 3 * total)
    gc.collect()
    buffers = [filled("host", "vmm", 10)[0] for _ in range(5)]
    addresses = [buffer.ptr for buffer in buffers]
    for buffer in buffers:
        buffer.resize(MIB)
    assert [b.ptr == address for b, address in zip(buffers, addresses, strict=True)] == [1, 1, 1, 0, 0]


@each_device
@each_backend
def test_misuse_raises_and_changes_nothing(device, backend):
    buffer, contents = filled(device, backend, 10)
    read_only = np.broadcast_to(np.uint8(0), 3)
    for error, misuse in [
        (TypeError, lambda: buffer.copy_from(np.zeros(3, "i1"))),
        (TypeError, lambda: buffer.copy_from([1, 2])),
        (TypeError, lambda: buffer.copy_to(DeviceBuffer("i1", "host"))),
        (TypeError, lambda: buffer.resize(2.0)),
        (TypeError, lambda: buffer.copy_from(np.zeros(1, "u1"), offset=1.0)),
        (IndexError, lambda: buffer.copy_to(np.zeros(1, "u1"), offset=1 << 64)),
        (ValueError, lambda: buffer.shrink(11)),
        (TypeError, lambda: copy.copy(buffer)),
        (IndexError, lambda: buffer.copy_from(np.zeros(11, "u1"))),
        (IndexError, lambda: buffer.copy_from(np.zeros(1, "u1"), offset=-1)),
        (IndexError, lambda: buffer.copy_to(np.zeros(3, "u1"), offset=8)),
        (ValueError, lambda: buffer.copy_to(read_only)),
        (ValueError, lambda: buffer.resize(-1)),
        (ValueError, lambda: buffer.malloc(5)),
    ]:
        with pytest.raises(error):
            misuse()
    assert np.array_equal(buffer.to_host(), contents)
    buffer.free()
    buffer.free()
    other = DeviceBuffer("u1", "host")
    for use in (buffer.to_host, buffer.view, lambda: buffer.ptr, lambda: buffer.resize(1)):
        with pytest.raises(ValueError, match="freed"):
            use()
    with pytest.raises(ValueError, match="freed"):
        other.copy_from(buffer)


def test_bad_arguments_are_named():
    for dtype in (object, [("a", object)], "S", np.dtypes.StringDType()):
        with pytest.raises(TypeError, match="dtype"):
            DeviceBuffer(dtype, "host")
    with pytest.raises(InputError, match="Did you mean vmm"):
        DeviceBuffer("u1", "host", "vm")
    with pytest.raises(InputError, match="device=disk"):
        DeviceBuffer("u1", "disk")
    with pytest.raises(TypeError, match="stream"):
        DeviceBuffer("u1", "host", stream="main")


@each_device
def test_strided_and_padded_arrays(device):
    grid = np.zeros((4, 6), PADDED)
    grid["position"] = np.arange(48).reshape(4, 6, 2)
    with DeviceBuffer(PADDED, device) as buffer:
        buffer.malloc(12)
        buffer.copy_from(grid.T[::2])
        assert np.array_equal(buffer.to_host(), grid.T[::2].ravel())
        out = np.zeros((6, 4), PADDED)
        buffer.copy_to(out[1::2])
    assert np.array_equal(out[1::2], grid.T[::2]) and not out[::2]["position"].any()


@pytest.mark.gpu
@each_backend
@pytest.mark.parametrize("length", [0, 1, 9 * MIB], ids=["free", "shrink", "move"])
def test_work_in_flight_ends_before_its_memory_goes(backend, length):
    operations = open_operations("0")
    with operations.current(), operations.streams(1) as (stream,):
        with filled("0", backend, 3 * MIB, reserve=0, stream=stream)[0] as buffer:
            late_fill(buffer.ptr, 3 * MIB, 9, stream)
            buffer.resize(length) if length else buffer.free()
            assert is_idle(stream)
            assert not length or starts_with(buffer, np.full(min(length, 3 * MIB), 9, "u1"))
        operations.synchronize()


def test_importing_it_is_light():
    script = (
        "import runner, sys; runner.DeviceBuffer('u1', 'host').malloc(1);"
        "assert not {'hydra', 'omegaconf', 'pandas', 'pyarrow', 'cupy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)

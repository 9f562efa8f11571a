import gc

import pytest

import runner
from support.memory import MIB, capturing, is_mapped

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    import cupy

    before = cupy.cuda.get_allocator()
    yield cupy
    cupy.cuda.set_allocator(before)


def test_cupy_computes_in_it_and_it_holds_little_more_than_the_peak(cupy):
    arena, stream = runner.Arena(), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.set_allocator(arena.malloc)
    for length in range(10 * MIB, 110 * MIB, 10 * MIB):
        with stream if length % (20 * MIB) else cupy.cuda.Stream.null:
            assert int(cupy.ones(length, "u1").sum()) == length
    assert cupy.empty(0).size == 0 and 100 * MIB <= arena.peak_reserved_bytes() <= 112 * MIB
    arena.trim()
    assert arena.reserved_bytes() == 0


def test_an_array_keeps_its_arena_alive_and_the_memory_goes_with_both(cupy):
    with cupy.cuda.using_allocator(runner.Arena().malloc):
        array = cupy.ones(MIB, "u1")
    gc.collect()
    address = array.data.ptr
    assert array.get().all()
    del array
    assert not is_mapped("0", address)


def test_past_its_capacity_it_collects_garbage_and_then_raises_cupys_error(cupy):
    cupy.cuda.set_allocator(runner.Arena(capacity="64m").malloc)
    cycle = [cupy.empty(40 * MIB, "u1")]
    cycle.append(cycle)
    del cycle
    kept = cupy.empty(50 * MIB, "u1")
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty_like(kept)


def test_what_is_freed_during_a_capture_stays_mapped(cupy):
    arena, stream = runner.Arena(), cupy.cuda.Stream(non_blocking=True)
    with capturing(stream.ptr):
        first, _ = (arena.allocate(64 * MIB, stream) for _ in range(2))
        arena.free(first, stream)
        arena.allocate(200 * MIB, stream)
    assert is_mapped("0", first)


def test_misuse_is_named():
    arena = runner.Arena(capacity="8m")
    arena.free(address := arena.allocate(100))
    for error, message, misuse in [
        (ValueError, "freed already", lambda: arena.free(address)),
        (ValueError, "at least one byte", lambda: arena.allocate(0)),
        (ValueError, "default stream", lambda: arena.allocate(1, stream=2)),
        (MemoryError, "cannot allocate 9 MiB", lambda: arena.allocate(9 * MIB)),
        (runner.InputError, "cannot be 0", lambda: runner.Arena(capacity=0)),
    ]:
        with pytest.raises(error, match=message):
            misuse()

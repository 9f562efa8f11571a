import ctypes
import os
import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.timing import ByIteration, CallError, CallProgram, Function, PerThread, libc, nothing


class Spy:
    """A C function that notes its arguments, and fails on the call numbered `fail_at`."""

    def __init__(self, arguments=1, fail_at=None):
        self.calls = []
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * arguments)(self._called)
        self._fail_at = fail_at
        self.function = Function("spy", ctypes.cast(self._callback, ctypes.c_void_p).value)

    def _called(self, *arguments):
        self.calls.append(arguments)
        return 7 if len(self.calls) - 1 == self._fail_at else 0


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=12))
def test_arguments_arrive_in_order(arguments):
    spy, program = Spy(len(arguments)), CallProgram()
    program.call(spy.function(*arguments))
    program.run()
    assert spy.calls == [tuple(arguments)]


def test_tables_cycle_from_the_first_warm_up_iteration():
    spy, program = Spy(), CallProgram()
    program.setup.call(spy.function(-1))
    program.call(spy.function(ByIteration([10, 20, 30])), timed=True)
    program.teardown.call(spy.function(-2))
    timings = program.run(iters=3, warmup=2)
    assert [value for (value,) in spy.calls] == [-1, 10, 20, 30, 10, 20, -2]
    assert timings["spy"].shape == (1, 3)


def test_threads_have_their_own_arguments_and_slots():
    spy, program = Spy(2), CallProgram()
    identity, start = program.slot(), program.slot(PerThread([100, 200, 300]))
    program.call(libc("gettid")(), result=identity)
    program.call(spy.function(PerThread([1, 2, ByIteration([3])]), start + 5))
    timings = program.run(threads=3)
    assert sorted(spy.calls) == [(1, 105), (2, 205), (3, 305)]
    assert len({timings.value(identity, thread) for thread in range(3)} - {threading.get_native_id()}) == 3


def test_no_thread_is_timed_before_all_have_warmed_up():
    spy, program = Spy(), CallProgram()
    program.call(libc("usleep")(PerThread([0, 0, 20_000])))
    program.call(spy.function(ByIteration([0, 1])))
    program.run(iters=1, warmup=1, threads=3)
    assert spy.calls == [(0,)] * 3 + [(1,)] * 3


def test_a_span_covers_its_steps_and_equal_names_add_up():
    program = CallProgram()
    with program.span("both"):
        program.call(libc("usleep")(1000), timed="sleep")
        program.call(libc("usleep")(1000), timed="sleep")
    timings = program.run(iters=2)
    assert (timings["sleep"] >= 2000).all()
    assert (timings["both"] >= timings["sleep"]).all()
    assert timings.wall_microseconds >= timings["both"].sum()


def test_a_skipped_step_has_no_sample():
    program = CallProgram()
    program.call(nothing()(), timed=True, when=ByIteration([True, False]))
    assert np.isnan(program.run(iters=4)["nothing"][0]).tolist() == [False, True, False, True]


def test_calls_write_through_pointers():
    program, copied = CallProgram(), np.zeros(3, np.uint64)
    slot = program.slot()
    program.call(libc("memcpy", "never")(slot.out, ByIteration.addresses(np.array([4, 5, 6])), 8))
    program.call(libc("memcpy", "never")(ByIteration.addresses(copied), slot.out, 8))
    program.run(iters=3)
    assert copied.tolist() == [4, 5, 6]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30), st.none() | st.integers(0, 29))
def test_whatever_is_held_at_a_failure_or_the_end_is_released_newest_first(touched, fail_at):
    held, acquiring, held_before = [], [], []
    for index in touched:
        held_before.append(list(held))
        acquiring.append(index not in held)
        held.append(index) if acquiring[-1] else held.remove(index)
    step, cleanup, program = Spy(fail_at=fail_at), Spy(), CallProgram()
    index = ByIteration(touched)
    slot = program.slots(5)[index]
    program.acquire(slot, step.function(index), release=cleanup.function(index), when=ByIteration(acquiring))
    program.release(slot, step.function(index), when=ByIteration(np.logical_not(acquiring)))
    if fail_at is not None and fail_at < len(touched):
        with pytest.raises(CallError, match="spy failed: status 7") as caught:
            program.run(len(touched))
        assert caught.value.iteration == fail_at
        held = held_before[fail_at]
    else:
        program.run(len(touched))
    assert [value for (value,) in cleanup.calls] == held[::-1]


def test_one_thread_failing_in_set_up_frees_the_others_from_the_barrier():
    program = CallProgram()
    program.setup.call(libc("close")(-1), when=PerThread([0, 1, 0]))
    with pytest.raises(CallError, match="close failed: Bad file descriptor") as caught:
        program.run(threads=3)
    assert caught.value.thread == 1


@pytest.mark.parametrize(
    "call",
    [libc("malloc", "null")(1 << 62), libc("mmap", "map_failed")(None, 0, 0, 0, -1, 0)],
    ids=["null", "map"],
)
def test_pointer_results_fail_by_their_rule(call):
    program = CallProgram()
    program.call(call)
    with pytest.raises(CallError, match=call.function.name):
        program.run()


def test_acquiring_a_held_slot_is_an_error_not_a_leak():
    program = CallProgram()
    slot = program.slot()
    program.acquire(slot, libc("malloc", "null")(8), release=libc("free", "never")(slot))
    with pytest.raises(CallError, match="still held"):
        program.run(iters=2)


def test_threads_run_on_the_cpus_they_are_pinned_to():
    cpus, program = sorted(os.sched_getaffinity(0), reverse=True)[:2], CallProgram()
    cpu = program.slot()
    program.call(libc("sched_getcpu")(), result=cpu)
    timings = program.run(threads=4, cpus=cpus)
    assert [timings.value(cpu, thread) for thread in range(4)] == (cpus * 4)[:4]


def test_a_signal_stops_the_loop_and_releases():
    cleanup, program = Spy(), CallProgram()
    program.setup.acquire(program.slot(), nothing()(), release=cleanup.function(1))
    program.setup.call(libc("kill")(os.getpid(), signal.SIGUSR1))
    program.call(libc("usleep", "never")(1000))
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            program.run(iters=10**9)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert cleanup.calls == [(1,)]


@pytest.mark.parametrize(
    ("argument", "error"),
    [(1.5, TypeError), ("text", TypeError), (1 << 64, OverflowError), (PerThread([1, 2]), ValueError)],
)
def test_arguments_that_cannot_be_passed_are_refused(argument, error):
    program = CallProgram()
    program.call(nothing()(argument))
    with pytest.raises(error):
        program.run()


@pytest.mark.parametrize("index", [3, -1, ByIteration([0, 3]), ByIteration([-1])])
def test_slot_indices_are_checked(index):
    with pytest.raises(IndexError):
        CallProgram().slots(3)[index]

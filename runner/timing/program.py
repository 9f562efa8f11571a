"""Describing a call program, and running it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from runner.timing.functions import Call, CallError, driver, native_loop
from runner.timing.lowering import NONE, Lowered, Step, StepKind, word
from runner.timing.operands import PerThread, Slot, Slots

if TYPE_CHECKING:
    from runner._loop import Failure
    from runner.device import Device


class NativeTimes(np.ndarray):
    """Marks durations, and arrays computed from them, as read by the native clock."""


class Timings(dict[str, NDArray[np.float64]]):
    """Microseconds by timer name, each `[thread, iteration]`. NaN where `when` skipped the step."""

    def __init__(
        self, durations: dict[str, NDArray[np.float64]], wall_microseconds: float, slots: NDArray[np.uint64]
    ) -> None:
        super().__init__(durations)
        self._slots = slots
        self.wall_microseconds = wall_microseconds

    def value(self, slot: Slot, thread: int = 0) -> int:
        """What the slot held when the program ended."""
        if not isinstance(slot.index, int):
            raise TypeError("only a slot with a fixed index has one final value")
        return int(self._slots[thread, slot.index])


class Steps:
    """Calls in order. `timed` is True (use the function's name) or a name; `when` is an argument, and the
    step runs where it is not 0. Steps that share a name add up within an iteration."""

    def __init__(self, releases: dict[object, Call]) -> None:
        self._steps: list[Step] = []
        self._releases = releases

    def call(
        self, call: Call, *, timed: bool | str = False, result: Slot | None = None, when: object = None
    ) -> None:
        if result is not None and call.function.fails_on == "nonzero":
            raise ValueError(f"{call.function.name} returns only a status; pass `slot.out` as an argument")
        self._steps.append(Step(StepKind.CALL, call, _timer(call, timed), when, result))

    def acquire(
        self, slot: Slot, call: Call, *, release: Call, timed: bool | str = False, when: object = None
    ) -> None:
        """A call that takes a resource. If `slot` is still held when the program ends or fails, `release`
        runs, newest first. A function that returns more than a status stores it in the slot."""
        self._releases[slot.index] = release
        self._steps.append(Step(StepKind.ACQUIRE, call, _timer(call, timed), when, slot, release))

    def release(
        self, slot: Slot, call: Call | None = None, *, timed: bool | str = False, when: object = None
    ) -> None:
        """Give back what `slot` holds, by `call` or else by the release that `acquire` named."""
        call = call or self._releases.get(slot.index)
        if call is None:
            raise ValueError("no earlier step acquires this slot; name the call that releases it")
        self._steps.append(Step(StepKind.RELEASE, call, _timer(call, timed), when, slot))

    @contextmanager
    def span(self, name: str, *, when: object = None) -> Iterator[None]:
        """Time the steps added inside the block with two clock reads in all."""
        self._steps.append(Step(StepKind.START_SPAN, timer=name, when=when))
        yield
        self._steps.append(Step(StepKind.STOP_SPAN, timer=name, when=when))


class CallProgram(Steps):
    """The steps of one iteration, with an untimed `setup` and `teardown` for each thread.

    Given a GPU, each thread starts with its primary context current. After a failure the teardown is
    skipped: whatever must be undone belongs in `acquire`.
    """

    def __init__(self, device: "Device | None" = None) -> None:
        super().__init__({})
        self.setup = Steps(self._releases)
        self.teardown = Steps(self._releases)
        self._slot_count = 0
        self._initial: dict[int, object] = {}
        if context := getattr(device, "context", None):
            self.setup.call(driver("cuCtxSetCurrent")(context))

    def slot(self, initial: object = 0) -> Slot:
        self._initial[self._slot_count] = initial
        return self.slots(1)[0]

    def slots(self, count: int) -> Slots:
        self._slot_count += count
        return Slots(self._slot_count - count, count)

    def run(self, iters: int = 1, warmup: int = 0, threads: int = 1, cpus: Sequence[int] = ()) -> Timings:
        """Run on `threads` new threads that start together. Thread i is pinned to `cpus[i % len(cpus)]`."""
        if iters < 1 or warmup < 0 or threads < 1:
            raise ValueError(f"cannot run with iters={iters}, warmup={warmup}, threads={threads}")
        setup, teardown = self.setup._steps, self.teardown._steps
        if any(step.timer for step in setup + teardown):
            raise ValueError("set-up and teardown steps cannot be timed")
        lowered = Lowered(setup + self._steps + teardown, threads)
        slots = self._initial_slots(threads)
        durations = np.full((len(lowered.timers), threads, iters), np.nan)
        body = len(setup), len(setup) + len(self._steps)
        outcome = native_loop().run(
            lowered.steps, *body, lowered.calls, lowered.operands, slots, durations, warmup, list(cpus)
        )
        if outcome.failure:
            raise _error(outcome.failure, lowered)
        durations.flags.writeable = False
        by_timer: dict[str, NDArray[np.float64]] = {
            name: durations[row].view(NativeTimes) for name, row in lowered.timers.items()
        }
        return Timings(by_timer, outcome.wall_microseconds, slots)

    def _initial_slots(self, threads: int) -> NDArray[np.uint64]:
        slots = np.zeros((threads, self._slot_count), np.uint64)
        for index, initial in self._initial.items():
            values = initial.values if isinstance(initial, PerThread) else (initial,) * threads
            if len(values) != threads:
                raise ValueError(f"PerThread has {len(values)} values for {threads} threads")
            slots[:, index] = np.array([word(value) for value in values], np.uint64)
        return slots


def _timer(call: Call, timed: bool | str) -> str | None:
    return call.function.name if timed is True else timed or None


def _error(failure: "Failure", lowered: Lowered) -> Exception:
    if failure.call == NONE:
        return OSError(failure.error_number, f"cannot pin a thread to CPU {failure.status}")
    function = lowered.described_calls[failure.call].function
    message = (
        f"{function.name} failed: {function.explain(failure.status, failure.error_number)}",
        f"{function.name} would acquire a slot that is still held",
        f"{function.name} would release a slot that is not held",
    )[failure.cause]
    return CallError(message, function.name, failure.status, failure.thread, failure.iteration)

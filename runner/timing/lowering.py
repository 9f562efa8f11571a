"""Turns steps into the rows of 64-bit words that native/loop.hpp declares."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, get_args

import numpy as np

from runner.timing.functions import Call, FailureRule
from runner.timing.operands import ByIteration, PerThread, Slot

NONE = (1 << 64) - 1
_VALUE, _SLOT_VALUE, _SLOT_ADDRESS = range(3)
_RULES = {rule: number for number, rule in enumerate(get_args(FailureRule))}


class StepKind(IntEnum):
    CALL = 0
    ACQUIRE = 1
    RELEASE = 2
    START_SPAN = 3
    STOP_SPAN = 4


@dataclass(frozen=True)
class Step:
    kind: StepKind
    call: Call | None = None
    timer: str | None = None
    when: object = None
    slot: Slot | None = None
    release: Call | None = None


class Lowered:
    """The arrays of a program. They point into its arguments, which this object keeps alive."""

    def __init__(self, steps: Sequence[Step], threads: int) -> None:
        self.timers = {name: row for row, name in enumerate(dict.fromkeys(s.timer for s in steps if s.timer))}
        self.described_calls: list[Call] = []
        self._call_rows: list[tuple[int, ...]] = []
        self._arguments: list[object] = []
        self.steps = np.array([self._step(step) for step in steps], np.uint64).reshape(-1, 6)
        self.calls = np.array(self._call_rows, np.uint64).reshape(-1, 4)
        first = np.array([_operand(value, 0, threads) for value in self._arguments], np.uint64)
        self.operands = np.tile(first.reshape(-1, 4), (threads, 1, 1))
        for position, value in enumerate(self._arguments):
            if isinstance(value.index if isinstance(value, Slot) else value, PerThread):
                for thread in range(1, threads):
                    self.operands[thread, position] = np.array(_operand(value, thread, threads), np.uint64)

    def _step(self, step: Step) -> tuple[int, ...]:
        return (
            step.kind,
            self._call(step.call),
            self.timers[step.timer] if step.timer else NONE,
            NONE if step.when is None else self._append([step.when]),
            NONE if step.slot is None else self._append([step.slot.index]),
            self._call(step.release),
        )

    def _call(self, call: Call | None) -> int:
        if call is None:
            return NONE
        function, first = call.function, self._append(call.arguments)
        self._call_rows.append((function.address, _RULES[function.fails_on], first, len(call.arguments)))
        self.described_calls.append(call)
        return len(self._call_rows) - 1

    def _append(self, arguments: Sequence[object]) -> int:
        self._arguments.extend(arguments)
        return len(self._arguments) - len(arguments)


def _operand(value: object, thread: int, threads: int) -> tuple[int, int, int, int]:
    if isinstance(value, PerThread):
        if len(value.values) != threads:
            raise ValueError(f"PerThread has {len(value.values)} values for {threads} threads")
        return _operand(value.values[thread], thread, threads)
    if isinstance(value, Slot):
        _, source, length, _ = _operand(value.index, thread, threads)
        return _SLOT_ADDRESS if value.by_address else _SLOT_VALUE, source, length, value.offset & NONE
    if isinstance(value, ByIteration):
        return _VALUE, value.table.ctypes.data, len(value.table), 0
    return _VALUE, word(value), 0, 0


def word(value: Any) -> int:
    """Integers and handles by value; arrays, bytes and structs by address; None as null."""
    if value is None:
        return 0
    if isinstance(value, np.ndarray):
        return int(value.ctypes.data)
    if isinstance(value, bytes):
        return ctypes.cast(ctypes.c_char_p(value), ctypes.c_void_p).value or 0
    if isinstance(value, ctypes.Structure | ctypes.Array):
        return ctypes.addressof(value)
    if hasattr(value, "__int__") and not isinstance(value, float | np.floating):
        if not -(1 << 63) <= int(value) <= NONE:
            raise OverflowError(f"{value} does not fit in 64 bits")
        return int(value) & NONE
    if hasattr(value, "getPtr"):
        return int(value.getPtr())
    raise TypeError(f"a call program cannot pass {value!r}: its arguments are integers and pointers")

"""Call programs: Python describes a sequence of C calls, and a native loop runs and times it."""

from runner.timing.functions import Call, CallError, Function, driver, libc, nothing
from runner.timing.operands import ByIteration, PerThread, Slot, Slots
from runner.timing.program import CallProgram, Steps, Timings

__all__ = [
    "ByIteration",
    "Call",
    "CallError",
    "CallProgram",
    "Function",
    "PerThread",
    "Slot",
    "Slots",
    "Steps",
    "Timings",
    "driver",
    "libc",
    "nothing",
]

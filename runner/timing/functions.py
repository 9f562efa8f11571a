"""C functions that a call program can call, each with its rule for failure."""

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

from runner.errors import InputError

MAX_ARGUMENTS = 12
FailureRule = Literal["nonzero", "null", "minus_one", "map_failed", "never"]


class CallError(RuntimeError):
    """A call of a program failed. Everything that the program held has been released."""

    def __init__(self, message: str, function: str, status: int, thread: int, iteration: int) -> None:
        super().__init__(message)
        self.function = function
        self.status = status
        self.thread = thread
        self.iteration = iteration


@dataclass(frozen=True)
class Function:
    """A C function of integers and pointers. Calling it only describes a call."""

    name: str
    address: int
    fails_on: FailureRule = "nonzero"
    explain_status: Callable[[int], str] | None = None

    def __call__(self, *arguments: object) -> "Call":
        if len(arguments) > MAX_ARGUMENTS:
            raise TypeError(f"{self.name} got {len(arguments)} arguments; the limit is {MAX_ARGUMENTS}")
        return Call(self, arguments)

    def explain(self, status: int, error_number: int) -> str:
        if self.explain_status:
            return self.explain_status(status)
        if self.fails_on == "nonzero" and status != -1:
            return f"status {status}"
        return os.strerror(error_number)


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: tuple[object, ...]


def driver(name: str, version: int | None = None) -> Function:
    """A CUDA driver function, by its name without a `_v2` suffix. Raises MissingCall if the driver lacks it.

    It has its signature of CUDA `version` (12040 is 12.4): by default that of 12.0, or its first if newer.
    """
    from runner.device.driver import function_address, status_name

    return Function(name, function_address(name, version), "nonzero", status_name)


def libc(name: str, fails_on: FailureRule = "minus_one") -> Function:
    """A function of the C library. `minus_one` is for those that return an int, `map_failed` for mmap."""
    address = ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value
    return Function(name, address or 0, fails_on)


def nothing() -> Function:
    """A function that returns at once. Timing it gives the clock's own cost."""
    return Function("nothing", native_loop().NOTHING)


def native_loop() -> ModuleType:
    try:
        import runner._loop as loop
    except ImportError as error:
        raise InputError(
            f"The native timing loop is not built ({error}). Run `pip install .` in the checkout."
        ) from error
    return loop

"""Calling the CUDA driver from Python, with its statuses turned into exceptions."""

from collections.abc import Callable
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

__all__ = ["CudaError", "MissingCall", "call", "cu", "driver_api_version", "function_address", "status_name"]

_OLDEST_API_VERSION = 12000


class CudaError(RuntimeError):
    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} failed: {status_name(status)}")
        self.function = function
        self.status = status


class MissingCall(RuntimeError):
    """The installed driver does not have a function. Skip what needs it, with this as the reason."""


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a cuda-python function and return what follows its status: None, one value or a tuple."""
    status, *values = function(*arguments)
    if int(status):
        raise CudaError(function.__name__, int(status))
    return values[0] if len(values) == 1 else tuple(values) or None


def status_name(status: int) -> str:
    try:
        return str(cu.CUresult(status).name)
    except ValueError:
        return f"CUDA error {status}"


def driver_api_version() -> int:
    """The newest CUDA version that the driver supports: 13000 is 13.0."""
    return int(call(cu.cuDriverGetVersion))


@cache
def function_address(name: str, version: int | None = None) -> int:
    """Through cuGetProcAddress, because dlsym on a bare name gives the oldest ABI."""
    newest = driver_api_version()
    for candidate in [version] if version else range(_OLDEST_API_VERSION, newest + 1, 10):
        status, address, _ = cu.cuGetProcAddress(name.encode(), candidate, 0)
        if not int(status) and address:
            return int(address)
    raise MissingCall(f"this driver (CUDA {newest // 1000}.{newest % 1000 // 10}) has no {name}")

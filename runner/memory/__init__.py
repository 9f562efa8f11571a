"""Device memory: DeviceBuffer, allocators and allocation logs. `runner` names what is public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runner.memory.buffer import DeviceBuffer

__all__ = ["DeviceBuffer"]


def __getattr__(name: str) -> Any:
    # Late, so that reading a log does not load the CUDA bindings.
    if name != "DeviceBuffer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from runner.memory.buffer import DeviceBuffer

    return DeviceBuffer

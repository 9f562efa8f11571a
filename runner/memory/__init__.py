"""Device memory: DeviceBuffer, allocators and allocation logs. `runner` names what is public."""

import runner


def __getattr__(name: str) -> type:
    if name != "DeviceBuffer":  # which was released here too
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return runner.DeviceBuffer

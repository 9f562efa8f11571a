"""A declarative experiment runner for GPUs. The names in `__all__` are the public Python interface."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# In a checkout's root the source tree shadows the installed package, which holds the compiled extensions.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from runner.cli.api import compare, run
    from runner.errors import InputError
    from runner.memory import DeviceBuffer
    from runner.memory.allocators import Allocator, NativeAllocator, Unavailable, register_allocator
    from runner.memory.program_arena import Arena
    from runner.plugins.job import Job
    from runner.plugins.registry import ConfigGroup, Settings, register
    from runner.results.store import load
    from runner.units import InputPath, Size, WritablePath

# Imported on first use, so that a DeviceBuffer does not pay for Hydra or pandas.
_HOMES = {
    "Allocator": "runner.memory.allocators",
    "Arena": "runner.memory.program_arena",
    "ConfigGroup": "runner.plugins.registry",
    "DeviceBuffer": "runner.memory",
    "InputError": "runner.errors",
    "InputPath": "runner.units",
    "Job": "runner.plugins.job",
    "NativeAllocator": "runner.memory.allocators",
    "Settings": "runner.plugins.registry",
    "Size": "runner.units",
    "Unavailable": "runner.memory.allocators",
    "WritablePath": "runner.units",
    "compare": "runner.cli.api",
    "load": "runner.results.store",
    "register": "runner.plugins.registry",
    "register_allocator": "runner.memory.allocators",
    "run": "runner.cli.api",
}

__all__ = [
    "Allocator",
    "Arena",
    "ConfigGroup",
    "DeviceBuffer",
    "InputError",
    "InputPath",
    "Job",
    "NativeAllocator",
    "Settings",
    "Size",
    "Unavailable",
    "WritablePath",
    "compare",
    "load",
    "register",
    "register_allocator",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

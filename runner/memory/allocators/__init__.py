"""Allocators behind one interface, opened by name. Each file in this folder registers its own."""

import pkgutil
from importlib import import_module

from runner.memory.allocators.base import Allocator, NativeAllocator, Unavailable
from runner.memory.allocators.registry import allocator_kinds, open_allocator, register_allocator

__all__ = [
    "Allocator",
    "NativeAllocator",
    "Unavailable",
    "allocator_kinds",
    "open_allocator",
    "register_allocator",
]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

"""The device that a job runs on: a GPU, or the host as its counterpart."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runner.device.host import Host
from runner.device.inventory import GpuInfo, driver_installed, parse_device, visible_gpus

if TYPE_CHECKING:
    from runner.device.compiler import compile_cubin, nvrtc_version
    from runner.device.driver import CudaError, MissingCall, call, cu
    from runner.device.gpu import Device, Gpu

__all__ = ["CudaError", "Device", "Gpu", "GpuInfo", "Host", "MissingCall", "call", "cu", "open_device"]
__all__ += ["compile_cubin", "nvrtc_version", "visible_gpus"]

_HOMES = {"Device": "gpu", "Gpu": "gpu", "compile_cubin": "compiler", "nvrtc_version": "compiler"}


def __getattr__(name: str) -> Any:
    """cuda-python is imported on first use, so that a simulation does not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'runner.device' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'driver')}"), name)


def open_device(device: int | str = "auto") -> "Device":
    """Open a CUDA ordinal, `host`, or `auto`: GPU 0, or the host only where no NVIDIA driver is installed."""
    from runner.device.gpu import Gpu

    choice = parse_device(device)
    if choice == "host" or (choice == "auto" and not driver_installed()):
        return Host()
    return Gpu(choice if isinstance(choice, int) else 0)

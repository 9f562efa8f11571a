"""The device that a job runs on: a GPU, or the host as its counterpart."""

from runner.device.compiler import compile_cubin, nvrtc_version
from runner.device.driver import CudaError, MissingCall, call, cu
from runner.device.gpu import Gpu
from runner.device.host import Host
from runner.device.inventory import GpuInfo, driver_installed, parse_device, visible_gpus

Device = Gpu | Host


def open_device(device: int | str = "auto") -> Device:
    """Open a CUDA ordinal, `host`, or `auto`: GPU 0, or the host only where no NVIDIA driver is installed."""
    choice = parse_device(device)
    if choice == "host" or (choice == "auto" and not driver_installed()):
        return Host()
    return Gpu(choice if isinstance(choice, int) else 0)


__all__ = ["CudaError", "Device", "Gpu", "GpuInfo", "Host", "MissingCall", "call", "cu", "open_device"]
__all__ += ["compile_cubin", "nvrtc_version", "visible_gpus"]

"""Which CUDA a driver and a card can use. `doctor`, the tracer and the compiler all judge by this."""

import ctypes

OLDEST_DRIVERS = {12: 525, 13: 580}  # by CUDA release
OLDEST_CUDA_13_GPU = 75
INSTALL_AN_EXTRA = "Install this project's cu13 extra (cu12 for drivers before 580, and cards before Turing)."
USE_CUDA_12 = "Install this project's cu12 extra in place of cu13, in a new environment."


def cuda_release(driver_version: str | None = None) -> int | None:
    """The newest that the driver runs, such as 13. None if nothing tells.

    The CUDA library knows best: in a forward-compatibility container it is newer than the kernel's driver.
    """
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))  # It does not start CUDA.
    except OSError:
        if not (branch := (driver_version or "").partition(".")[0]).isdigit():
            return None
        return max((release for release, first in OLDEST_DRIVERS.items() if int(branch) >= first), default=11)
    return version.value // 1000 or None


def against_cuda_13(compute_capability: int, release: int | None = None) -> str | None:
    """What CUDA 13 needs and does not get here."""
    if compute_capability < OLDEST_CUDA_13_GPU:
        return (
            f"compute capability {OLDEST_CUDA_13_GPU / 10} (Turing) or newer, "
            f"and this GPU has {compute_capability / 10}"
        )
    if release and release < 13:
        return (
            f"driver {OLDEST_DRIVERS[13]} or newer, or NVIDIA's forward-compatibility package, "
            f"and this driver runs only CUDA {release}"
        )
    return None

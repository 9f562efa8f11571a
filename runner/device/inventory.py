"""Which GPUs this process could use, found without starting CUDA in it."""

import ctypes
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from runner.errors import InputError

_PROBE_SECONDS = 120


@dataclass(frozen=True)
class GpuInfo:
    ordinal: int
    name: str
    uuid: str
    memory_bytes: int
    compute_capability: int  # 90 is 9.0
    sm_count: int
    has_vmm: bool
    has_memory_pools: bool
    clock_mhz: int = 0
    l2_bytes: int = 0
    dram_gb_per_second: int = 0
    threads_per_sm: int = 0
    blocks_per_sm: int = 0
    registers_per_sm: int = 0
    shared_bytes_per_sm: int = 0


def parse_device(value: object) -> int | str:
    """An ordinal, `host`, `any` or `auto`."""
    text = str(value).strip().lower()
    if text in ("host", "any", "auto"):
        return text
    if match := re.fullmatch(r"(?:cuda:)?([0-9]{1,6})", text):
        return int(match[1])
    raise InputError(f"device={value} is not a device. Use a CUDA ordinal such as 0, or host, any or auto.")


def driver_installed() -> bool:
    """True if any part of the NVIDIA driver is here, working or not."""
    if Path("/proc/driver/nvidia").exists() or Path("/dev/nvidiactl").exists():
        return True
    return _driver_library_exists()


@cache
def _driver_library_exists() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return not str(error).startswith("libcuda.so.1: cannot open shared object file: No such file")
    return True


def no_gpu_error(cause: str | None = None) -> InputError:
    if not driver_installed():
        return InputError("There is no GPU here: no NVIDIA driver is installed.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    check = (
        "Check nvidia-smi" if visible is None else f"Check CUDA_VISIBLE_DEVICES={visible!r} and nvidia-smi"
    )
    return InputError(
        f"An NVIDIA driver is installed, but no GPU is usable ({cause or 'it lists none'}). "
        f"{check}, or ask for device=host."
    )


def missing_ordinal_error(ordinal: int, count: int) -> InputError:
    return InputError(f"device={ordinal} does not exist. The visible GPUs are 0 to {count - 1}.")


@cache
def visible_gpus() -> tuple[GpuInfo, ...]:
    """At least one GPU, in CUDA's order. Raises InputError with the cause if there is none."""
    if not driver_installed():
        raise no_gpu_error()
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("probe.py"))]
    try:
        probe = subprocess.run(command, capture_output=True, text=True, timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        raise no_gpu_error(f"the driver did not answer in {_PROBE_SECONDS} s") from None
    if probe.returncode:
        raise no_gpu_error(f"starting the driver ended with status {probe.returncode}")
    answer = json.loads(probe.stdout.splitlines()[-1])
    if not answer.get("gpus"):
        raise no_gpu_error(answer.get("error"))
    return tuple(GpuInfo(**gpu) for gpu in answer["gpus"])


def candidates(device: int | str) -> tuple[GpuInfo, ...]:
    """The GPUs that `device` may stand for."""
    gpus = visible_gpus()
    if device == "any":
        return gpus
    ordinal = device if isinstance(device, int) else 0
    if ordinal >= len(gpus):
        raise missing_ordinal_error(ordinal, len(gpus))
    return (gpus[ordinal],)

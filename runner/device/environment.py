"""What the machine was like while a job ran, and what about it makes the figures doubtful."""

import os
import platform
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import runner
from runner.device.inventory import GpuInfo

_LIBRARIES = (
    "cuda-bindings",
    "cupy-cuda13x",
    "cupy-cuda12x",
    "nvidia-cuda-nvrtc",
    "numpy",
    "pyarrow",
    "torch",
)

# NVML's clock event bits that slow a working GPU. Idling is not among them.
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}


def capture(gpu: GpuInfo | None) -> dict[str, Any]:
    """Call it before this process opens the GPU: every process that NVML then lists is someone else's."""
    cpus = sorted(os.sched_getaffinity(0))
    nodes = {node.name for cpu in cpus for node in _cpu_folder(cpu).glob("node[0-9]*")}
    governors = {text_of(_cpu_folder(cpu) / "cpufreq/scaling_governor") for cpu in cpus}
    environment = {
        **software(),
        "hostname": socket.gethostname(),
        "affinity": cpus,
        "numa_nodes": sorted(int(node.removeprefix("node")) for node in nodes),
        "cpu_governors": sorted(filter(None, governors)),
        "load_average": os.getloadavg()[0],
        "variables": {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("CUDA_", "CUPY_", "PYTORCH_"))
        },
    }
    if gpu:
        environment |= {"gpu_name": gpu.name, "gpu_uuid": gpu.uuid, **gpu_state(gpu)}
    return environment


@cache
def software() -> dict[str, Any]:
    models = [line for line in text_of(Path("/proc/cpuinfo")).splitlines() if line.startswith("model name")]
    return {
        "runner_version": runner.__version__,
        "python": platform.python_version(),
        "libraries": versions_of(*_LIBRARIES),
        "kernel": platform.release(),
        "cpu": models[0].split(":", 1)[1].strip() if models else platform.machine(),
        "cpu_count": os.cpu_count(),
        "clock_source": text_of(Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")),
    }


def versions_of(*libraries: str) -> dict[str, str]:
    versions = {}
    for library in libraries:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def gpu_state(gpu: GpuInfo) -> dict[str, Any]:
    """The driver's version, clocks, throttling and processes. What NVML cannot tell is None."""
    import pynvml as nvml

    def ask(question: Callable[..., Any], *arguments: object) -> Any:
        try:
            return question(*arguments)
        except nvml.NVMLError:
            return None

    ask(nvml.nvmlInit)
    state = {
        "driver_version": ask(nvml.nvmlSystemGetDriverVersion)
        or text_of(Path("/sys/module/nvidia/version"))
        or None,
        "cuda_driver_api": ask(nvml.nvmlSystemGetCudaDriverVersion),
    }
    handle = ask(nvml.nvmlDeviceGetHandleByUUID, gpu.uuid)
    if handle is None:
        return state
    reasons = ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle)
    processes = ask(nvml.nvmlDeviceGetComputeRunningProcesses, handle)
    pci = ask(nvml.nvmlDeviceGetPciInfo, handle)
    numa_node = text_of(Path("/sys/bus/pci/devices", pci.busId.lower()[-12:], "numa_node")) if pci else ""
    return state | {
        "sm_clock_mhz": ask(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_SM),
        "max_sm_clock_mhz": ask(nvml.nvmlDeviceGetMaxClockInfo, handle, nvml.NVML_CLOCK_SM),
        "memory_clock_mhz": ask(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_MEM),
        "temperature_c": ask(nvml.nvmlDeviceGetTemperature, handle, nvml.NVML_TEMPERATURE_GPU),
        "throttle_reasons": None
        if reasons is None
        else [why for bit, why in _THROTTLES.items() if reasons & bit],
        "gpu_processes": None if processes is None else [process.pid for process in processes],
        "gpu_numa_node": int(numa_node) if numa_node.isdigit() else None,
    }


@contextmanager
def nvml_gpus() -> Iterator[list[Any]]:
    """NVML's handles of the GPUs that this process may use; a scheduler may have barred it from others."""
    import pynvml as nvml

    handles = []
    with ExitStack() as stack:
        with suppress(nvml.NVMLError):
            nvml.nvmlInit()
            stack.callback(nvml.nvmlShutdown)
            for index in range(nvml.nvmlDeviceGetCount()):
                with suppress(nvml.NVMLError):
                    handles.append(nvml.nvmlDeviceGetHandleByIndex(index))
        yield handles


def idle_first(gpus: Sequence[GpuInfo]) -> list[GpuInfo]:
    """The GPUs, with those that other processes use at the end."""
    import pynvml as nvml

    ordered = sorted(gpus, key=lambda gpu: bool(gpu_state(gpu).get("gpu_processes")))
    with suppress(nvml.NVMLError):
        for _ in gpus:  # NVML counts its openings, and must be closed before a fork
            nvml.nvmlShutdown()
    return ordered


def doubts(environment: dict[str, Any], threads: int) -> list[str]:
    """Warnings, each with its remedy. `environment["after"]` is the GPU's state when the job had ended."""
    after, cpus = environment.get("after", {}), environment["affinity"]
    found = []
    if others := environment.get("gpu_processes") or len(set(after.get("gpu_processes") or ())) > 1:
        which = f" (pid {', '.join(map(str, others))})" if isinstance(others, list) else ""
        found.append(f"Other processes used the GPU{which}. Stop them, or choose another device.")
    if reasons := {*(environment.get("throttle_reasons") or ()), *(after.get("throttle_reasons") or ())}:
        found.append(
            f"The GPU was throttled ({', '.join(sorted(reasons))}). Check its cooling and power limit."
        )
    if "gpu_name" in environment and environment.get("gpu_processes") is None:
        found.append(
            "NVML cannot see this GPU, so other processes and throttling go unnoticed. Check nvidia-smi."
        )
    if threads > len(cpus):
        found.append(
            f"{threads} threads share {len(cpus)} CPUs, so times include waiting for one. Use fewer."
        )
    if environment["load_average"] > (environment["cpu_count"] or 1) + threads:
        found.append("The host is busy: its load is above its CPU count. Measure when it is idle.")
    if set(environment["cpu_governors"]) & {"ondemand", "conservative", "powersave", "schedutil"}:
        found.append("The CPU clock varies with load. Set the performance governor for steadier times.")
    if environment["clock_source"] in ("hpet", "acpi_pm", "jiffies"):
        found.append(f"The clock source {environment['clock_source']} is slow or coarse. Switch it to tsc.")
    node = environment.get("gpu_numa_node")
    if node is not None and environment["numa_nodes"] and node not in environment["numa_nodes"]:
        found.append(f"The CPUs in use are not on the GPU's NUMA node {node}. Choose its CPUs with pin=.")
    if environment["variables"].get("CUDA_LAUNCH_BLOCKING") == "1":
        found.append("CUDA_LAUNCH_BLOCKING=1 makes every launch wait. Unset it.")
    return found


def _cpu_folder(cpu: int) -> Path:
    return Path(f"/sys/devices/system/cpu/cpu{cpu}")


def text_of(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""

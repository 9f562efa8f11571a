"""Say what this machine can run, what is missing, and what would make measurements noisy."""

import argparse
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

from runner.device import environment, inventory, support
from runner.device.inventory import GpuInfo
from runner.errors import InputError
from runner.units import format_size

DRIVER_PARAMETERS = Path("/proc/driver/nvidia/params")
PROCESS_STATUS = Path("/proc/self/status")

_CAP_SYS_ADMIN = 21
_OLDEST_DRIVER = support.OLDEST_DRIVERS[12]
_NEED_A_GPU = ("VMM", "memory pools", "tracer support", "counter permission")
_STYLES = {"ok": "green", "missing": "yellow", "unknown": "yellow", "broken": "bold red"}


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "missing", "unknown", "broken"]
    detail: str  # what was found, and the remedy


def main(arguments: list[str]) -> int:
    epilog = "The status is 1 if something that is installed does not work, and otherwise 0."
    argparse.ArgumentParser(prog="python -m runner doctor", description=__doc__, epilog=epilog).parse_args(
        arguments
    )

    from runner.results.terminal import Terminal

    gpus, found = examine()
    terminal = Terminal()
    for name, finding in found.items():
        terminal.labelled(finding.state, _STYLES[finding.state], name, finding.detail)
    terminal.say("\nThis machine can run", "bold")
    for task, lacking in abilities(found):
        answer, style = ("no", "yellow") if lacking else ("yes", "green")
        terminal.labelled(answer, style, task + (f" (needs {', '.join(lacking)})" if lacking else ""))
    noise = list(dict.fromkeys(doubt for gpu in gpus or [None] for doubt in _noise(gpu)))
    terminal.items("What would make measurements noisy", noise or ["Nothing was found."], limit=50)
    return int(any(finding.state == "broken" for finding in found.values()))


def examine() -> tuple[tuple[GpuInfo, ...], dict[str, Finding]]:
    gpus, driver = _driver()
    found = {"native code": _guarded(_native_code), "driver": driver}
    for gpu in gpus:
        capability = f"{gpu.compute_capability // 10}.{gpu.compute_capability % 10}"
        facts = f"{format_size(gpu.memory_bytes)}, {gpu.sm_count} SMs, compute capability {capability}"
        found[f"GPU {gpu.ordinal}"] = Finding("ok", f"{gpu.name}, {facts}")
    checks: dict[str, Callable[[], Finding]] = {
        "VMM": lambda: _feature(gpus, [gpu for gpu in gpus if gpu.has_vmm]),
        "memory pools": lambda: _feature(gpus, [gpu for gpu in gpus if gpu.has_memory_pools]),
        "NVRTC": lambda: _nvrtc(gpus),
        "CuPy": _cupy,
        "PyTorch": _torch,
        "tracer tools": _tracer_tools,
        "tracer support": lambda: _tracer_support(gpus),
        "Nsight Compute": _nsight_compute,
        "counter permission": _counter_permission,
        "Slurm": _slurm,
    }
    if not gpus:
        checks |= dict.fromkeys(
            _NEED_A_GPU, lambda: Finding("missing", "It needs a working driver and a GPU.")
        )
    return gpus, found | {name: _guarded(check) for name, check in checks.items()}


def abilities(found: dict[str, Finding]) -> Iterator[tuple[str, list[str]]]:
    """Each thing that a user may want to do, with what it still needs."""
    tracing = ["driver", "tracer tools", "tracer support"]
    needs = {
        "workload=simulation, and vmm and allocator with device=host": ["native code"],
        "workload=vmm on a GPU": ["native code", "driver", "VMM"],
        "workload=allocator on a GPU": ["native code", "driver"],
        "workload=graph and workload=calibration": ["native code", "driver", "NVRTC"],
        "trace, and workload.app": tracing,
        "workload.validate": [*tracing, "Nsight Compute", "counter permission"],
        "sweeps on a cluster": ["Slurm"],
    }
    for task, names in needs.items():
        yield task, [name for name in names if found[name].state in ("missing", "broken")]


def _guarded(check: Callable[[], Finding]) -> Finding:
    """One damaged library must not hide the other findings."""
    try:
        return check()
    except InputError as error:
        return Finding("missing", str(error))
    except Exception as error:
        return Finding("broken", f"{type(error).__name__}: {error}. Install the project again.")


def _native_code() -> Finding:
    for name in ("runner._loop", "runner._engine"):
        import_module(name)
    return Finding("ok", "the timed loop and the simulator's engine")


def _driver() -> tuple[tuple[GpuInfo, ...], Finding]:
    if not inventory.driver_installed():
        remedy = f"Install version {_OLDEST_DRIVER} or newer. In a container, pass the GPU in: --gpus all."
        return (), Finding("missing", f"No NVIDIA driver is installed. {remedy}")
    try:
        gpus = inventory.visible_gpus()
    except InputError as error:
        return (), Finding("broken", str(error))
    version = environment.gpu_state(gpus[0])["driver_version"]
    release = support.cuda_release(version)
    if release and release < min(support.OLDEST_DRIVERS):
        return gpus, Finding("broken", f"{version} is too old. Install version {_OLDEST_DRIVER} or newer.")
    runs = f", which runs CUDA {release}" if release else ""
    return gpus, Finding("ok", (version or "a version that NVML cannot tell") + runs)


def _cuda_release(gpus: tuple[GpuInfo, ...]) -> int | None:
    return support.cuda_release(environment.gpu_state(gpus[0])["driver_version"])


def _feature(gpus: tuple[GpuInfo, ...], able: list[GpuInfo]) -> Finding:
    if not able:
        return Finding(
            "missing", "No visible GPU supports it. Use another card, or a vGPU profile that does."
        )
    ordinals = ", ".join(str(gpu.ordinal) for gpu in able)
    return Finding(
        "ok", f"on GPU {ordinals}" + (" only: choose with device=" if len(able) < len(gpus) else "")
    )


def _nvrtc(gpus: tuple[GpuInfo, ...]) -> Finding:
    from runner.device.compiler import check_nvrtc, nvrtc_version

    major, minor = nvrtc_version()
    try:
        if gpus:
            check_nvrtc(min(gpu.compute_capability for gpu in gpus), _cuda_release(gpus))
    except InputError as error:
        return Finding("broken", str(error))
    return Finding("ok", f"{major}.{minor}")


def _installed(*names: str) -> list[str]:
    return [f"{name} {version}" for name, version in environment.versions_of(*names).items()]


def _cupy() -> Finding:
    found = _installed("cupy-cuda13x", "cupy-cuda12x", "cupy")
    if len(found) > 1:
        return Finding("broken", f"{' and '.join(found)} overwrite each other. Remove both, and install one.")
    return Finding("ok", found[0]) if found else Finding("missing", support.INSTALL_AN_EXTRA)


def _torch() -> Finding:
    found = _installed("torch")
    remedy = "Only the comparison with PyTorch's allocator needs it: pip install torch."
    return Finding("ok", found[0]) if found else Finding("missing", remedy)


def _tracer_tools() -> Finding:
    from runner.tracer import missing_tools

    lacking = missing_tools(timeline=True)
    return Finding("missing", " ".join(lacking)) if lacking else Finding("ok", "all present")


def _tracer_support(gpus: tuple[GpuInfo, ...]) -> Finding:
    from runner.tracer.tools import check_support

    check_support(max(gpu.compute_capability for gpu in gpus), _cuda_release(gpus))
    return Finding("ok", "The driver and a GPU run CUDA 13.")


def _nsight_compute() -> Finding:
    from runner.tracer.ncu.counters import find_ncu

    return Finding("ok", str(find_ncu()))


def _counter_permission() -> Finding:
    remedy = (
        "Run as root (in a container, with SYS_ADMIN), "
        "or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0."
    )
    restricted = _field(DRIVER_PARAMETERS, "RmProfilingAdminOnly")
    if restricted == "0":
        return Finding("ok", "Every user may read the GPU's counters.")
    if int(_field(PROCESS_STATUS, "CapEff") or "0", 16) >> _CAP_SYS_ADMIN & 1:
        return Finding("ok", "This process has CAP_SYS_ADMIN.")
    if restricted is None:
        return Finding(
            "unknown", f"{DRIVER_PARAMETERS} does not say. If ncu gives ERR_NVGPUCTRPERM: {remedy}"
        )
    return Finding("missing", f"Only administrators may read the GPU's counters. {remedy}")


def _field(path: Path, name: str) -> str | None:
    match = re.search(rf"^{name}:\s*(\S+)", environment.text_of(path), re.MULTILINE)
    return match[1] if match else None


def _slurm() -> Finding:
    if path := shutil.which("sbatch"):
        return Finding("ok", path)
    return Finding(
        "missing", "There is no sbatch on the PATH. Only cluster sweeps need it: use a login node."
    )


def _noise(gpu: GpuInfo | None) -> Iterator[str]:
    state = environment.capture(gpu)
    prefix = f"GPU {gpu.ordinal}: " if gpu else ""
    for doubt in environment.doubts(state, threads=1):
        yield prefix + doubt if "GPU" in doubt else doubt
    cpus = len(state["affinity"])
    if cpus / 2 < state["load_average"] <= (os.cpu_count() or 1) + 1:
        yield f"The load is {state['load_average']:.1f} on {cpus} CPUs. Measure when the host is idle."
    if len(state["numa_nodes"]) > 1:
        yield "Threads can move between NUMA nodes. Keep them on the GPU's node with pin=."

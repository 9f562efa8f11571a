"""Finds NVIDIA's tools, in wheels first and then in an installed toolkit, and the GPUs at hand."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.device import support
from runner.errors import InputError

OLDEST_GPU = support.OLDEST_CUDA_13_GPU
_REMEDY = (
    "Run pip install '.[trace]' in the checkout (not beside cu12), or set CUDA_HOME to a CUDA 13 toolkit."
)
_OLDEST_HOOK = "SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_SHARED"
_TENSOR_HOOK = "SANITIZER_INSTRUCTION_TMA_LOAD"


@dataclass(frozen=True)
class Sanitizer:
    headers: Path
    library: Path
    hooks_tensor_copies: bool


def missing_tools(timeline: bool = False) -> list[str]:
    """A sentence, with the remedy, for each thing that tracing, and a `timeline`, needs and cannot find."""
    problems = []
    finders: tuple[Callable[[], object], ...] = (
        find_compiler,
        find_nvcc,
        find_headers,
        find_nvdisasm,
        find_sanitizer,
        *([find_cupti] if timeline else []),
    )
    for find in finders:
        try:
            find()
        except InputError as error:
            problems.append(str(error))
    return problems


def find_compiler() -> Path:
    for name in (os.environ.get("CXX"), "g++", "c++", "clang++"):
        if name and (found := shutil.which(name)):
            return Path(found)
    raise InputError("The tracer needs a C++17 compiler to build itself. Install g++, or name one in CXX.")


def find_nvcc() -> Path:
    return _find_program("nvcc")


def find_nvdisasm() -> Path:
    return _find_program("nvdisasm")


def find_headers() -> list[Path]:
    return [
        _find_include("CUDA", "cuda.h", "crt/host_defines.h"),
        _find_include("NVTX", "nvtx3/nvToolsExt.h"),
    ]


def find_cupti() -> tuple[Path, Path]:
    """Its headers and its library."""
    for root in (home / part for home in _roots() for part in ("", "extras/CUPTI")):
        for library in (root / "lib/libcupti.so.13", root / "lib64/libcupti.so.13"):
            if library.is_file() and (root / "include/cupti.h").is_file():
                return root / "include", library
    raise InputError(f"Measuring a program needs CUPTI, NVIDIA's profiling interface. {_REMEDY}")


def find_sanitizer() -> Sanitizer:
    # The folders of toolkits and newer wheels, then those of the 13.0 wheel.
    layouts = [("compute-sanitizer/include", "compute-sanitizer"), ("include", "lib")]
    for root in _roots():
        for headers, libraries in layouts:
            header, library = (
                root / headers / "sanitizer_patching.h",
                root / libraries / "libsanitizer-public.so",
            )
            if header.is_file() and library.is_file():
                hooks = header.read_text(errors="replace")
                if _OLDEST_HOOK in hooks:
                    return Sanitizer(header.parent, library, _TENSOR_HOOK in hooks)
    raise InputError(f"The tracer needs NVIDIA's Compute Sanitizer API, version 13.0 or newer. {_REMEDY}")


def gpu_capabilities() -> list[int]:
    """Of the GPUs that this process may use, such as 90; none without a driver."""
    import pynvml

    from runner.device.environment import nvml_gpus

    capabilities = set()
    with nvml_gpus() as handles:
        for handle in handles:
            with suppress(pynvml.NVMLError):
                major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
                capabilities.add(10 * major + minor)
    return sorted(capabilities)


def supported_gpus() -> list[int]:
    capabilities = gpu_capabilities()
    if not capabilities:
        raise InputError(
            "Recording a trace needs an NVIDIA GPU and its driver, and this machine has none. "
            "Record elsewhere and copy the folder; simulating needs no GPU."
        )
    check_support(capabilities[-1], support.cuda_release())
    return [capability for capability in capabilities if capability >= OLDEST_GPU]


def check_support(compute_capability: int, cuda_release: int | None) -> None:
    if lacking := support.against_cuda_13(compute_capability, cuda_release):
        raise InputError(f"The tracer needs {lacking}. Record on another machine; simulating needs no GPU.")


def _find_include(library: str, *names: str) -> Path:
    for root in _roots():
        if all((root / "include" / name).is_file() for name in names):
            return root / "include"
    raise InputError(f"The tracer needs the {library} headers ({names[0]}). {_REMEDY}")


def _find_program(name: str) -> Path:
    for candidate in [*(f"{root}/bin/{name}" for root in _roots()), name]:
        if found := shutil.which(candidate):
            return Path(found)
    raise InputError(f"The tracer needs {name}. {_REMEDY}")


def _roots() -> Iterator[Path]:
    yield from (Path(folder, "nvidia", "cu13").absolute() for folder in sys.path)
    yield from (
        Path(os.environ[name]).absolute() for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)
    )
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parent.parent
    yield Path("/usr/local/cuda")

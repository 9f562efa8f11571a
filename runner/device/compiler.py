"""Compiling kernels with NVRTC. It needs no GPU."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from runner.device.support import INSTALL_AN_EXTRA, USE_CUDA_12, against_cuda_13
from runner.digests import short_digest
from runner.errors import InputError
from runner.files import replacing
from runner.paths import cache_folder


class CompileError(RuntimeError):
    pass


def nvrtc_version() -> tuple[int, int]:
    """Raises InputError, with the remedy, where NVRTC is not installed."""
    from cuda.bindings import nvrtc

    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError as error:
        raise InputError(f"Compiling kernels needs NVRTC. {INSTALL_AN_EXTRA}") from error
    return major, minor


def check_nvrtc(compute_capability: int, cuda_release: int | None = None) -> None:
    major, minor = nvrtc_version()
    if major >= 13 and (lacking := against_cuda_13(compute_capability, cuda_release)):
        raise InputError(f"NVRTC {major}.{minor} needs {lacking}. {USE_CUDA_12}")


def compile_cubin(source: str, compute_capability: int | str, options: Sequence[str] = ()) -> bytes:
    """A cached cubin. Not PTX, which a driver refuses when it comes from a newer NVRTC."""
    check_nvrtc(int(str(compute_capability).rstrip("af")))
    flags = [f"--gpu-architecture=sm_{compute_capability}", "--std=c++17", *options]
    name = f"{short_digest(source, flags, nvrtc_version())}.cubin"
    with suppress(OSError):
        return (cache_folder("cubins") / name).read_bytes()
    cubin = _compile(source, flags)
    with suppress(OSError), replacing(cache_folder("cubins") / name) as scratch:  # a read-only home is fine
        scratch.write_bytes(cubin)
    return cubin


def _compile(source: str, flags: list[str]) -> bytes:
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])

    def output(get_size: Any, get: Any) -> bytes:
        buffer = bytes(get_size(program)[1])
        get(program, buffer)
        return buffer

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        if int(status):
            log = output(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0").decode()
            raise CompileError(f"NVRTC failed with {' '.join(flags)}:\n{log}")
        return output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)

"""Deciding whether a job runs on the host or on a GPU, and checking that it can."""

from dataclasses import replace
from typing import Any

from runner.device.inventory import GpuInfo, candidates, driver_installed, parse_device
from runner.errors import InputError
from runner.plugins.job import Settings
from runner.plugins.registry import Workload


def resolve_device(value: object, cluster_has_gpu: bool | None) -> tuple[int | str, str | None]:
    """An ordinal, `any` or `host`, with a notice if `auto` fell back. `cluster_has_gpu` is None locally."""
    device = parse_device(value)
    if device != "auto":
        return device, None
    if driver_installed() if cluster_has_gpu is None else cluster_has_gpu:
        return 0, None
    cause = "No NVIDIA driver is installed" if cluster_has_gpu is None else "The cluster tasks ask for no GPU"
    return "host", f"{cause}, so this runs on the host (device=host). These are not GPU figures."


def needs_gpu(workload: Workload, options: Any, device: int | str | None) -> bool:
    return workload.needs_gpu_for(options) if device is None else device != "host"


def eligible_gpus(workload: Workload, options: Any, device: int | str | None) -> tuple[GpuInfo, ...]:
    """The GPUs of this machine of which the job must hold one. Empty if it needs none."""
    if not needs_gpu(workload, options, device):
        return ()
    try:
        return candidates(device or 0)
    except InputError as error:
        if device is None:
            raise InputError(f"{workload.name} needs a GPU for this job. {error}") from None
        if driver_installed():
            raise
        instead = "" if workload.needs_gpu_for(options) else ", or measure the host with device=host"
        raise InputError(f"device={device}: {error} Install one{instead}.") from None


def run_check(workload: Workload, options: Any, settings: Settings, gpu: GpuInfo | None) -> None:
    if not workload.check:
        return
    try:
        workload.check(options, replace(settings, gpu=gpu))
    except InputError:
        raise
    except Exception as error:
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise InputError(f"{workload.name} refused this job: {kind}{error}") from error

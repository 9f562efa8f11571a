import pynvml
import pytest

from runner.device import compiler, inventory
from runner.errors import InputError
from runner.tracer import tools


@pytest.mark.parametrize(
    ("name", "prefix"), [("NVIDIA H100 80GB HBM3", "GPU-"), ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "MIG-")]
)
def test_a_uuid_is_written_as_nvml_writes_it(fake_driver, monkeypatch, name, prefix):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fake_driver["LD_LIBRARY_PATH"]))
    monkeypatch.setenv("FAKE_NAME", name)
    monkeypatch.setattr(inventory, "driver_installed", lambda: True)
    (gpu,) = inventory.visible_gpus.__wrapped__()
    assert gpu.uuid == f"{prefix}01010101-0101-0101-0101-010101010101"


def test_a_gpu_without_permission_does_not_hide_the_others(monkeypatch):
    def handle(index):
        if index == 0:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return index

    openings = []
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: openings.append(1))
    monkeypatch.setattr(pynvml, "nvmlShutdown", openings.pop)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 3)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", handle)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCudaComputeCapability", {1: (9, 0), 2: (8, 6)}.get)
    assert (tools.gpu_capabilities(), openings) == ([86, 90], [])


def test_compiling_for_volta_with_cuda_13_names_the_remedy(monkeypatch):
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: (13, 0))
    with pytest.raises(InputError, match=r"this GPU has 7\.0\. Install this project's cu12 extra"):
        compiler.compile_cubin("", 70)

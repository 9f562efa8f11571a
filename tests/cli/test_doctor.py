import ctypes
from dataclasses import replace
from types import SimpleNamespace

import pytest

from runner.cli import doctor
from runner.device import environment, inventory, support
from runner.device.inventory import GpuInfo
from runner.errors import InputError
from runner.tracer import tools
from support.cli import run_runner

GPU = GpuInfo(0, "Test GPU", "GPU-0", 80 << 30, 90, 132, has_vmm=True, has_memory_pools=True)


@pytest.fixture
def machine(monkeypatch, tmp_path, capsys):
    """Runs the doctor on a described machine. Gives its status, its findings and its text."""

    def run(gpus=(GPU,), version="580.1", admin_only=1, capabilities="0", **state):
        def visible():
            if not gpus:
                raise InputError("no GPU is usable. Check nvidia-smi")
            return gpus

        (tmp_path / "params").write_text(f"Mobile: 4\nRmProfilingAdminOnly: {admin_only}\n")
        (tmp_path / "status").write_text(f"CapEff:\t{capabilities}\n")
        monkeypatch.setattr(doctor, "DRIVER_PARAMETERS", tmp_path / "params")
        monkeypatch.setattr(doctor, "PROCESS_STATUS", tmp_path / "status")
        monkeypatch.setattr(inventory, "driver_installed", lambda: version is not None)
        monkeypatch.setattr(inventory, "visible_gpus", visible)
        monkeypatch.setattr(
            environment, "gpu_state", lambda _: {"driver_version": version, "gpu_processes": [], **state}
        )
        return doctor.main([]), doctor.examine()[1], " ".join(capsys.readouterr().out.split())

    return run


def test_without_a_driver_it_says_what_still_works(machine):
    status, found, text = machine(version=None)
    assert status == 0 and found["driver"].state == "missing"
    assert "yes workload=simulation" in text and "no workload=vmm on a GPU (needs driver, VMM)" in text


@pytest.mark.parametrize(
    ("case", "remedy"), [({"gpus": ()}, "nvidia-smi"), ({"version": "470.2"}, "525 or newer")]
)
def test_a_broken_driver_is_status_1(machine, case, remedy):
    status, found, _ = machine(**case)
    assert status == 1 and remedy in found["driver"].detail


def test_features_are_judged_for_each_gpu(machine):
    plain = replace(GPU, has_vmm=False, has_memory_pools=False)
    _, found, _ = machine((plain, replace(plain, ordinal=1, has_vmm=True)))
    assert found["VMM"].detail.startswith("on GPU 1 only") and found["memory pools"].state == "missing"


@pytest.mark.parametrize(
    ("admin_only", "capabilities", "state"), [(0, "0", "ok"), (1, "200000", "ok"), (1, "a80425fb", "missing")]
)
def test_counter_permission(machine, admin_only, capabilities, state):
    _, found, text = machine(admin_only=admin_only, capabilities=capabilities)
    assert found["counter permission"].state == state
    assert ("NVreg_RestrictProfilingToAdminUsers=0" in text) == (state == "missing")


def test_nvrtc_must_suit_the_driver(machine, monkeypatch):
    monkeypatch.setattr("runner.device.compiler.nvrtc_version", lambda: (13, 0))
    assert machine()[1]["NVRTC"].state == "ok"
    assert "cu12" in machine(version="550.1")[1]["NVRTC"].detail


@pytest.mark.parametrize(
    ("version", "library", "capability", "obstacle"),
    [
        ("580.1", 13000, 90, None),
        ("535.2", 12020, 90, "driver 580"),
        ("535.2", 13000, 90, None),  # a forward-compatibility container
        ("470.2", 12020, 80, "driver 580"),
        ("580.1", 13000, 70, "this GPU has 7.0"),
    ],
)
def test_the_doctor_and_the_tracer_judge_alike(machine, monkeypatch, version, library, capability, obstacle):
    def get_version(pointer):
        pointer._obj.value = library

    libcuda = SimpleNamespace(cuDriverGetVersion=get_version)
    monkeypatch.setattr(support, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": lambda _: libcuda}))
    monkeypatch.setattr("runner.device.compiler.nvrtc_version", lambda: (13, 0))
    monkeypatch.setattr("runner.tracer.missing_tools", lambda timeline: [])
    monkeypatch.setattr(tools, "gpu_capabilities", lambda: [capability])
    _, found, text = machine((replace(GPU, compute_capability=capability),), version)
    assert found["driver"].state == "ok"
    if obstacle:
        with pytest.raises(InputError, match=obstacle) as refusal:
            tools.supported_gpus()
        assert found["tracer support"].detail == str(refusal.value) and "no trace, and" in text
        assert obstacle in found["NVRTC"].detail and "cu12" in found["NVRTC"].detail
    else:
        assert tools.supported_gpus() == [capability] and "yes trace, and" in text
        assert found["NVRTC"].state == "ok"


def test_sources_of_noise_are_listed(machine):
    text = machine(gpu_processes=[4242], throttle_reasons=["power cap"])[2]
    assert "GPU 0: Other processes used the GPU (pid 4242)" in text and "power cap" in text


def test_one_broken_library_does_not_hide_the_rest(machine, monkeypatch):
    monkeypatch.setattr("runner.device.compiler.nvrtc_version", lambda: 1 / 0)
    status, found, _ = machine()
    assert status == 1 and found["NVRTC"].state == "broken" and found["VMM"].state == "ok"


@pytest.mark.gpu
def test_a_real_gpu_is_found(tmp_path):
    text = " ".join(run_runner("doctor", cwd=tmp_path).split())
    assert "ok GPU 0" in text and "yes workload=vmm on a GPU" in text
    assert "which runs CUDA 1" in text

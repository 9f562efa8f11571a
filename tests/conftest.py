import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent


@cache
def has_gpu():
    probe = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU and its driver")
    # Opt-in, so that running the tests on a login node never submits to a real cluster.
    if item.get_closest_marker("slurm") and not (
        os.environ.get("RUNNER_TEST_SLURM") and shutil.which("sbatch")
    ):
        pytest.skip("needs the Slurm that .ci/slurm starts")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Tests leave the user's cache alone, and do not queue behind the user's own runs."""
    os.environ.setdefault("RUNNER_CACHE", str(tmp_path_factory.mktemp("cache")))
    os.environ.setdefault("RUNNER_LOCKS", str(tmp_path_factory.mktemp("locks")))


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the third-party sample data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def fake_driver(tmp_path_factory):
    """Variables under which a subprocess finds support/fake_driver.cpp as its CUDA driver."""
    folder = tmp_path_factory.mktemp("fake_driver")
    flags = ["-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    source = ROOT / "tests/support/fake_driver.cpp"
    subprocess.run(["c++", *flags, source, "-o", folder / "libcuda.so.1", "-ldl"], check=True)
    return {"LD_LIBRARY_PATH": folder}

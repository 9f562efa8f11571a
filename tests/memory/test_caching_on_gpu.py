"""The model against PyTorch's real allocator. RUNNER_TEST_KEEP names a folder for the recordings."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from runner.memory.caching.settings import VARIABLES
from support.real_allocator import (
    PROGRAMS,
    SETTINGS,
    check_against_own_requests,
    check_prediction,
    folder_name,
    runs_of,
)

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")]

DRIVER = Path(__file__).parent / "programs" / "drive_torch_allocator.py"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """By settings. The processes run side by side, since most of their time is PyTorch's import."""
    keep = os.environ.get("RUNNER_TEST_KEEP")
    root = Path(keep, "caching").absolute() if keep else tmp_path_factory.mktemp("caching")

    def drive(settings):
        folder = root / folder_name(settings)
        folder.mkdir(parents=True, exist_ok=True)
        environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        environment |= {"OMP_NUM_THREADS": "1"} | ({} if settings == "default" else {VARIABLES[0]: settings})
        with (folder / "output.txt").open("w") as output:
            command = [sys.executable, DRIVER, folder]
            subprocess.run(command, env=environment, stdout=output, stderr=output, timeout=120, check=False)
        return folder

    with ThreadPoolExecutor(len(SETTINGS)) as pool:
        return dict(zip(SETTINGS, pool.map(drive, SETTINGS), strict=True))


def recordings(folder, program):
    output = (folder / "output.txt").read_text()
    if re.search(r"Unrecognized.*large_segment_size_mb", output):
        pytest.skip("this PyTorch has no large_segment_size_mb")
    stems = runs_of(folder, program)
    assert all(Path(f"{stem}.json").exists() for stem in stems), output[-3000:]
    return stems


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_the_same_requests_reserve_the_same_bytes(folders, settings, program):
    for stem in recordings(folders[settings], program):
        check_against_own_requests(stem, settings)


@pytest.mark.parametrize("program", ["training", "decoding"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_a_default_recording_predicts_other_settings_and_capacities(folders, settings, program):
    for stem in recordings(folders[settings], program):
        check_prediction(folders["default"] / f"{program}.unlimited", stem, settings)

"""The checks of ../test_caching_on_gpu.py, on what it recorded on an H100 80GB HBM3 with PyTorch 2.11.0.

h100.tar.xz holds the folder that RUNNER_TEST_KEEP gets, without times and with shorter file names.
"""

import tarfile
from pathlib import Path

import pytest

from support.real_allocator import (
    PROGRAMS,
    SETTINGS,
    check_against_own_requests,
    check_prediction,
    folder_name,
    runs_of,
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    with tarfile.open(Path(__file__).with_name("h100.tar.xz")) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("h100"), filter="data")
    return folder


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_same_requests_reserve_the_same_bytes(root, settings):
    for program in PROGRAMS:
        for stem in runs_of(root / folder_name(settings), program):
            check_against_own_requests(stem, settings)


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_default_recording_predicts_other_settings_and_capacities(root, settings):
    for program in ("training", "decoding"):
        for stem in runs_of(root / folder_name(settings), program):
            check_prediction(root / "default" / f"{program}.unlimited", stem, settings)

"""The injected library's host side, with threads in the place of the GPU."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from runner.tracer import build, tools
from runner.tracer.rebuild.rebuilder import Rebuilder
from runner.tracer.recording.journal import read_journal
from runner.traces import KernelFile
from support.recordings import steps_of
from support.toy_gpu import Load, Loop, ToyGpu


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    path, source = tmp_path_factory.mktemp("ring") / "driver", Path(__file__).with_name("ring_driver.cpp")
    options = ["-std=c++17", "-O1", "-pthread", "-I", build.SOURCES]
    subprocess.run([tools.find_compiler(), *options, source, "-o", path], check=True)
    return path


def run(driver, folder, warps=1, rounds=1, kernels=("toy",), **settings):
    variables = {f"RUNNER_TRACE_{name}": value for name, value in settings.items()}
    subprocess.run(
        [driver, folder, str(warps), str(rounds), *kernels], env=variables, check=True, timeout=120
    )
    return sorted(int(path.stem.removeprefix("launch-")) for path in folder.glob("*.events"))


def rebuilt(folder, warps):
    (folder / "toy").mkdir()
    source = ToyGpu([Loop(lambda *_: 1, [Load()])], 32 * warps).source(folder / "toy")
    source = replace(source, events=folder / "launch-0.events", addresses={"toy": 0})
    Rebuilder(build.rebuilder_library(print)).rebuild(source, folder / "kernel-0.msgpack", None, False)
    return KernelFile(folder / "kernel-0.msgpack")


def test_no_event_is_lost_in_three_laps_of_the_ring(driver, tmp_path):
    run(driver, tmp_path, warps=4, rounds=100_000)
    assert rebuilt(tmp_path, 4).totals.warp_instructions == 4 * (2 * 100_000 + 3)


def test_addresses_arrive_in_order_with_shared_and_with_inline_shapes(driver, tmp_path):
    run(driver, tmp_path, warps=2, rounds=1200)
    assert [step.event.addresses for step in steps_of(rebuilt(tmp_path, 2)) if step.event] == [
        tuple((warp << 40 | done << 20) - lane * (done % 1000) for lane in range(32))
        for warp in (1, 2)
        for done in range(1200)
    ]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"KERNELS": "gemm"}, [1, 3]),
        ({"KERNELS": "add(float\n_v?"}, [0, 2, 3]),
        ({"LAUNCHES": "0 0 2 9"}, [0, 2, 3]),
        ({"KERNELS": "add", "LAUNCHES": "1 9", "COUNT": "1"}, [2]),
    ],
)
def test_selection(driver, tmp_path, settings, expected):
    assert run(driver, tmp_path, kernels=("_Z3addPf", "sgemm", "_Z3addPf", "gemm_v2"), **settings) == expected


def test_processes_share_launch_numbers_and_the_count(driver, tmp_path):
    run(driver, tmp_path, kernels=("a", "b"), COUNT="3")
    assert run(driver, tmp_path, kernels=("c", "d"), COUNT="3") == [0, 1, 2]


def test_the_size_limit_drops_the_launch_that_crosses_it(driver, tmp_path):
    assert run(driver, tmp_path, rounds=100, kernels="abcd", MAX_BYTES="65000") == [0, 1]
    assert "size limit of 65000 bytes" in read_journal(tmp_path).stopped

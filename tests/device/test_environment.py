import os

import pytest

from runner.device.environment import capture, doubts

QUIET = {"load_average": 0, "cpu_governors": [], "clock_source": "tsc", "variables": {}, "affinity": [0, 1]}
IDLE_GPU = {"gpu_name": "x", "gpu_processes": [], "numa_nodes": [0], "after": {"gpu_processes": [1]}}


def test_capture_describes_this_process():
    environment = capture(None)
    assert environment["affinity"] == sorted(os.sched_getaffinity(0))
    assert "numpy" in environment["libraries"]
    assert "gpu_name" not in environment


def test_a_quiet_machine_raises_no_doubt():
    assert doubts(capture(None) | QUIET | IDLE_GPU, threads=2) == []


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"gpu_processes": [42]}, "pid 42"),
        ({"after": {"gpu_processes": [1, 2]}}, "Other processes"),
        ({"after": {"throttle_reasons": ["power cap"]}}, "power cap"),
        ({"gpu_processes": None}, "NVML"),
        ({"affinity": [0]}, "2 threads share 1 CPUs"),
        ({"load_average": 1e4}, "host is busy"),
        ({"cpu_governors": ["powersave"]}, "governor"),
        ({"clock_source": "hpet"}, "hpet"),
        ({"gpu_numa_node": 1}, "NUMA node 1"),
        ({"variables": {"CUDA_LAUNCH_BLOCKING": "1"}}, "CUDA_LAUNCH_BLOCKING"),
    ],
)
def test_each_disturbance_is_named(change, warning):
    (found,) = doubts(capture(None) | QUIET | IDLE_GPU | change, threads=2)
    assert warning in found

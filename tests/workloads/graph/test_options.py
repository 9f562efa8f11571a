import subprocess
import sys
from dataclasses import replace

import pytest

from runner import InputError, Settings
from runner.config.options import build
from runner.device import GpuInfo
from runner.workloads.graph.options import Options, Strategy, check, chosen, ignored_keys
from runner.workloads.graph.strategies import STRATEGIES
from support.cli import environment

SMALL_GPU = GpuInfo(0, "Small GPU", "uuid", 1 << 30, 90, 8, has_vmm=True, has_memory_pools=True)
SETTINGS = Settings("cuda", SMALL_GPU, sizes=(1 << 20,), threads=1)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("nodes", 0),
        ("nodes", 100_001),
        ("fraction", 0),
        ("fraction", 50),
        ("elements", -1),
        ("branches", 1),
        ("strategy", "fastest"),
        ("scenario", "memory"),
    ],
)
def test_a_bad_option_is_named(key, value):
    with pytest.raises(InputError, match=f"workload.{key}={value}"):
        build(Options, {key: value}, "workload")


def test_all_stands_for_every_strategy():
    assert chosen("all", Strategy) == tuple(STRATEGIES)
    assert chosen("indirection", Strategy) == ("indirection",)


@pytest.mark.parametrize(
    ("options", "used"),
    [
        (Options(), "sizes nodes strategy fraction dot"),
        (Options("memory_nodes"), "elements variant keep_pool_memory dot"),
        (Options("memory_nodes", variant="explicit"), "elements variant dot"),
        (Options("memory_nodes", variant="streams"), "elements variant keep_pool_memory"),
        (Options("launch"), "nodes shape branches dot"),
        (Options("launch", shape="chain"), "nodes shape dot"),
    ],
)
def test_each_scenario_ignores_the_keys_of_the_others(options, used):
    ignored = {key.removeprefix("workload.") for key in ignored_keys(options)}
    assert {"sizes", *vars(options)} - ignored == {"scenario", *used.split()}


def test_only_memory_nodes_need_memory_pools():
    settings = replace(SETTINGS, gpu=replace(SMALL_GPU, has_memory_pools=False))
    check(Options("update"), settings)
    check(Options("launch"), settings)
    with pytest.raises(InputError, match="needs memory pools, and Small GPU has none"):
        check(Options("memory_nodes"), settings)


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        (Options(), {"sizes": (1, 100 << 20), "threads": 3}, "sizes=100 MiB with threads=3 needs 1.172 GiB"),
        (Options("memory_nodes", elements=10**8), {}, "workload.elements=100000000 .* Small GPU has 1 GiB"),
        (Options("launch", nodes=100_000), {"threads": 11}, "more than 1000000 nodes in all"),
        (Options(), {"sizes": (1 << 50,), "gpu": replace(SMALL_GPU, memory_bytes=1 << 60)}, "the host has"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_it_starts(options, changes, message):
    with pytest.raises(InputError, match=message):
        check(options, replace(SETTINGS, **changes))


def test_importing_the_workload_loads_nothing_heavy():
    script = "import sys, runner.workloads.graph; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True).split()
    assert "runner.workloads.graph" in loaded
    assert not {"numpy", "cuda.bindings", "cupy"} & set(loaded)

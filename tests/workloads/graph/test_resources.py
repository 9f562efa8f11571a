"""No scenario leaves memory behind. Other processes on the GPU disturb these tests."""

import gc
from contextlib import suppress

import pytest

from runner.device import call, cu
from runner.workloads.graph.resources import pinned
from runner.workloads.graph.verification import VerificationError
from support.graph_job import gpu, run_graph

pytestmark = pytest.mark.gpu


def left_behind(run):
    run()  # the driver keeps modules and its own work areas after their first use
    before = gpu().free_bytes()
    run()
    reserved = cu.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT
    assert int(call(cu.cuDeviceGetGraphMemAttribute, gpu().handle, reserved)) == 0
    return before - gpu().free_bytes()


@pytest.mark.parametrize(
    "options",
    [
        *({"scenario": "update", "nodes": nodes, "size": 2 << 20} for nodes in (1, 1000, 10_000)),
        *({"scenario": "launch", "nodes": nodes} for nodes in (1, 1000, 10_000)),
        {"scenario": "memory_nodes", "elements": 1 << 20, "threads": 2},
    ],
    ids=str,
)
def test_a_job_restores_free_memory(options):
    assert left_behind(lambda: run_graph(iters=1, warmup=0, **options)) <= 0


def test_a_failed_job_restores_free_memory(break_kernel):
    break_kernel("-squares[i]", "squares[i]")

    def fail():
        with suppress(VerificationError):
            run_graph(scenario="memory_nodes", variant="free_graph", elements=1 << 20)
            pytest.fail("the wrong kernel passed")

    assert left_behind(fail) <= 0


def test_pinned_memory_lives_as_long_as_any_view():
    gpu()
    view = pinned(1000, "float32")[:10]
    address = view.ctypes.data
    gc.collect()
    assert not int(cu.cuMemHostGetFlags(address)[0])
    del view
    assert int(cu.cuMemHostGetFlags(address)[0])

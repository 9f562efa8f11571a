import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.workloads.graph.launch import break_even
from runner.workloads.graph.topology import topology
from runner.workloads.graph.verification import VerificationError
from support.graph_job import run_graph

TIMES = {
    *("build", "capture", "instantiate", "upload", "launch_after_upload", "device_time"),
    *(f"{which}_{cost}" for which in ("stream", "first", "repeat") for cost in ("launch", "end_to_end")),
}


@given(st.integers(1, 5000), st.integers(1, 50), st.integers(1, 50))
def test_break_even_is_the_first_launch_from_which_the_graph_stays_ahead(extra, repeat, stream):
    first = repeat + extra
    launches = break_even(first, repeat, stream)
    paid = [count for count in range(1, 5002) if first + (count - 1) * repeat <= count * stream]
    assert launches == (paid[0] if paid else None)


@pytest.mark.gpu
@pytest.mark.parametrize(("nodes", "threads"), [(1, 1), (7, 3), (1000, 1), (10_000, 1)])
def test_every_shape_is_timed_and_verified(nodes, threads):
    outcome = run_graph(scenario="launch", nodes=nodes, threads=threads)
    assert list(outcome.samples) == ["chain", "parallel", "fork_join"]
    for shape, samples in outcome.samples.items():
        for metric in ("break_even", "break_even_cpu"):
            explained = any(note.startswith(f"{shape} has no {metric}:") for note in outcome.status.notes)
            assert (samples.pop(metric, None) is None) == explained
        assert samples.keys() == TIMES
        assert all(times.shape == (threads, 2) and (times > 0).all() for times in samples.values())


@pytest.mark.gpu
def test_a_kernel_that_does_not_count_fails_verification(break_kernel):
    break_kernel("atomicAdd(runs, 1)", "atomicAdd(runs, 0)")
    with pytest.raises(VerificationError, match="9 of 9 nodes ran the wrong number of times"):
        run_graph(scenario="launch", nodes=9)


@pytest.mark.gpu
def test_the_captured_graphs_have_their_shapes(tmp_path):
    run_graph(tmp_path, scenario="launch", nodes=9, branches=3, dot=True)
    for shape in ("chain", "parallel", "fork_join"):
        dot, nodes = (tmp_path / f"{shape}.dot").read_text(), topology(shape, 9, 3)
        edges = {(int(a), int(b)) for a, b in re.findall(r'node_(\d+)" -> "graph_\d+_node_(\d+)', dot)}
        wanted = {(other, index) for index, node in enumerate(nodes) for other in node.after}
        assert dot.count("count_run") == 9
        assert edges >= wanted
        assert all(nodes[a].stream == nodes[b].stream for a, b in edges - wanted)

from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from runner.workloads.graph.topology import stream_calls, topology


def dependencies(*arguments):
    return [list(node.after) for node in topology(*arguments)]


def test_the_three_shapes():
    assert dependencies("chain", 3, 4) == [[], [0], [1]]
    assert dependencies("parallel", 5, 2) == [[], [], [0], [1], [2]]
    assert dependencies("fork_join", 7, 2) == [[], [0], [0], [1, 2], [3], [3], [4, 5]]


@given(st.sampled_from(["chain", "parallel", "fork_join"]), st.integers(1, 40), st.integers(2, 6))
def test_streams_impose_exactly_the_order_of_the_graph(shape, count, branches):
    nodes = topology(shape, count, branches)
    ancestors = []
    for node in nodes:
        ancestors.append({"start", *node.after}.union(*(ancestors[other] for other in node.after)))

    behind_stream, behind_event, behind_node = defaultdict(set, {0: {"start"}}), {}, []
    for action, stream, subject in stream_calls(nodes):
        if action == "launch":
            behind_node.append(set(behind_stream[stream]))
            behind_stream[stream].add(subject)
        elif action == "record":
            behind_event[subject] = set(behind_stream[stream])
        else:
            behind_stream[stream] |= behind_event[subject]

    assert behind_node == ancestors
    assert behind_stream[0] == {"start", *range(count)}


def test_a_chain_needs_no_events():
    assert [call.action for call in stream_calls(topology("chain", 3))] == ["launch"] * 3

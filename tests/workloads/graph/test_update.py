import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.device import MissingCall
from runner.timing import driver
from runner.workloads.graph import strategies
from runner.workloads.graph.chain import source_contents, spread
from runner.workloads.graph.strategies import STRATEGIES
from runner.workloads.graph.verification import VerificationError
from support.graph_job import run_graph

TIMES = {"update", "update_per_node", "first_update", "next_launch", "update_and_launch", "end_to_end"}


@given(st.integers(1, 3000), st.floats(0, 1, exclude_min=True))
def test_a_fraction_of_the_nodes_is_spread_evenly_and_holds_the_last(nodes, fraction):
    updated = spread(nodes, fraction)
    gaps = np.diff([-1, *updated])
    assert abs(len(updated) - max(1, nodes * fraction)) <= 0.5
    assert updated[-1] == nodes - 1
    assert 1 <= gaps.min() >= gaps.max() - 1


def test_sources_differ_in_every_byte():
    first, second, third = (source_contents(5000, source) for source in range(3))
    assert ((first != second) & (second != third) & (first != third)).all()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("nodes", "fraction", "size", "threads", "updated"),
    [
        (1, 1, 1, 1, 1),
        (1000, 1, 1 << 20, 1, 1000),
        (10_000, 1, 4096, 1, 10_000),
        (50, 0.1, 4099, 3, 5),
        (2, 1, (17 << 20) + 5, 1, 2),
    ],
)
def test_every_strategy_is_timed_and_verified(nodes, fraction, size, threads, updated):
    outcome = run_graph(nodes=nodes, fraction=fraction, size=size, threads=threads)
    assert list(outcome.samples) == list(STRATEGIES)
    for samples in outcome.samples.values():
        assert samples.pop("updated_nodes") == updated
        assert samples.keys() == TIMES | {"device_time"}
        assert all(times.shape == (threads, 2) and (times > 0).all() for times in samples.values())
        assert samples["update_per_node"] * updated == pytest.approx(samples["update"])
        assert (samples["end_to_end"] > samples["update_and_launch"]).all()


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "indirection"])
@pytest.mark.parametrize(("skipped", "iters"), [(0, 1), (57, 2), (99, 3)])
def test_one_skipped_node_fails_verification(monkeypatch, strategy, skipped, iters):
    update = STRATEGIES[strategy]

    def skip_one(steps, graph, chain):
        chain.updated.remove(skipped)
        update(steps, graph, chain)

    monkeypatch.setitem(STRATEGIES, strategy, skip_one)
    with pytest.raises(VerificationError, match=f"1 of 100 nodes read the wrong source.* number {skipped},"):
        run_graph(nodes=100, strategy=strategy, iters=iters)


@pytest.mark.gpu
def test_one_stale_table_entry_fails_verification(monkeypatch):
    def skip_first_entry(steps, graph, chain):
        (thread,) = chain.threads
        rest = thread.wanted[1:]
        steps.call(driver("cuMemcpyHtoDAsync")(thread.device_table + 8, rest, rest.nbytes, chain.stream))

    monkeypatch.setitem(STRATEGIES, "indirection", skip_first_entry)
    with pytest.raises(VerificationError, match=r"1 of 100 nodes read the wrong source.* number 0,"):
        run_graph(nodes=100, strategy="indirection")


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["cuGraphExecUpdate", "indirection"])
def test_a_copy_that_spoils_the_last_byte_fails_verification(break_kernel, strategy):
    break_kernel("destination[tail] = source[tail]", "destination[tail] = ~source[tail]")
    with pytest.raises(VerificationError, match="1 of 4097 copied bytes are wrong"):
        run_graph(nodes=3, size=4097, strategy=strategy)


@pytest.mark.gpu
def test_a_strategy_that_the_driver_lacks_is_skipped_with_the_reason(monkeypatch):
    def old_driver(name):
        if name == "cuGraphExecNodeSetParams":
            raise MissingCall(f"this driver (CUDA 12.0) has no {name}")
        return driver(name)

    monkeypatch.setattr(strategies, "driver", old_driver)
    outcome = run_graph(nodes=3)
    assert list(outcome.samples) == list(STRATEGIES)[1:]
    (reason,) = outcome.status.skipped
    assert "(CUDA 12.0) has no cuGraphExecNodeSetParams" in reason


@pytest.mark.gpu
def test_the_chain_is_saved_as_dot(tmp_path):
    run_graph(tmp_path, nodes=5, strategy="indirection", threads=2, dot=True)
    dot = (tmp_path / "indirection-4096.dot").read_text()
    assert (dot.count("copy_indirect"), dot.count(" -> ")) == (5, 4)

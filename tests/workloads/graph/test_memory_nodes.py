import pytest

from runner.workloads.graph.verification import VerificationError
from support.graph_job import run_graph

pytestmark = pytest.mark.gpu

VARIANTS = ["streams", "captured", "explicit", "free_sync", "free_async", "free_graph"]


@pytest.mark.parametrize(("elements", "threads"), [(1, 1), (1000, 1), (10_000, 3), (8_000_001, 1)])
def test_every_variant_is_timed_and_verified(elements, threads):
    outcome = run_graph(scenario="memory_nodes", elements=elements, threads=threads)
    assert list(outcome.samples) == VARIANTS
    for variant, samples in outcome.samples.items():
        assert ("free" in samples) == variant.startswith("free_")
        assert samples["launch"].shape == (threads, 2)
        assert (samples["end_to_end"] > samples["launch"]).all()
        assert samples["first_end_to_end"].shape == samples["address_reused"].shape == (threads, 1)
        assert 2 * 4 * elements <= samples["peak_used_bytes"] <= samples["peak_reserved_bytes"]


def test_the_result_reuses_the_input_and_peaks_start_afresh():
    large, small = (
        run_graph(scenario="memory_nodes", variant="explicit", elements=elements).samples["explicit"]
        for elements in (1 << 24, 1)
    )
    assert large["address_reused"] == 1
    assert small["peak_reserved_bytes"] < large["peak_reserved_bytes"] < 3 * (4 << 24)


def test_streams_also_work_with_a_pool_that_keeps_nothing():
    outcome = run_graph(scenario="memory_nodes", variant="streams", elements=1000, keep_pool_memory=False)
    assert outcome.samples["streams"]["peak_used_bytes"] >= 8000


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("right", "wrong", "finding"),
    [
        ("input[i] * input[i]", "input[i] + input[i]", "squares are wrong"),
        ("result[i] = -squares[i]", "if (i != 777) result[i] = -squares[i]", "results"),
    ],
)
def test_a_wrong_kernel_fails_verification(break_kernel, variant, right, wrong, finding):
    run_graph(scenario="memory_nodes", variant=variant, elements=1000)  # leaves right answers in memory
    break_kernel(right, wrong)
    with pytest.raises(VerificationError, match=f"{variant} failed: .*{finding}"):
        run_graph(scenario="memory_nodes", variant=variant, elements=1000)


def test_a_device_check_that_does_not_run_fails_verification(break_kernel):
    break_kernel("if (first_index() == 0) atomicAdd(&tally[0], 1);", "return;")
    with pytest.raises(VerificationError, match="checked 0 of 1 launches"):
        run_graph(scenario="memory_nodes", variant="free_async", elements=1000)


def test_the_graphs_are_saved_as_dot(tmp_path):
    run_graph(tmp_path, scenario="memory_nodes", elements=1000, dot=True)
    dots = {path.stem: path.read_text() for path in tmp_path.iterdir()}
    assert {dot.count("MEM_ALLOC") for dot in dots.values()} == {3}
    frees = {variant: dot.count("MEM_FREE") for variant, dot in dots.items()}
    assert frees == {"captured": 3, "explicit": 3, "free_sync": 2, "free_async": 2, "free_graph": 2}

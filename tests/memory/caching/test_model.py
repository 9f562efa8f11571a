import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.memory.caching.history import ADDRESS, KIND, SIZE, Kind
from runner.memory.caching.model import Model
from runner.memory.caching.reading import history_of
from runner.memory.caching.search import find_need
from runner.memory.caching.settings import DEFAULT, parse_settings
from runner.memory.logs import read_log
from runner.paths import EXPERIMENTS
from support.toy_torch import MIB, OutOfMemory, ToyTorch, run_random_program

GIB = 1 << 30
SETTINGS = [
    "default",
    "expandable_segments:True",
    "max_split_size_mb:24",
    "max_split_size_mb:21,max_non_split_rounding_mb:50",
    "roundup_power2_divisions:[4:2,16:8,>:4]",
    "garbage_collection_threshold:0.6",
    "large_segment_size_mb:14,roundup_power2_divisions:4",
    "expandable_segments:True,max_split_size_mb:40,large_segment_size_mb:32",
]
any_settings, seeds = st.sampled_from(SETTINGS), st.integers(0, 1 << 30)


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("toy") / "snapshot.pickle"
    return lambda torch, **options: Model(history_of(read_log(torch.dump(path, **options))))


def summary(outcome):
    return outcome.fits, outcome.peak_reserved, outcome.retries


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("gpt2-train.pickle", 11_941_183_488),
        ("gpt2-late-start.pickle", 11_941_183_488),
        ("llama-decode.pickle", 1_728_053_248),
        ("variable-lengths.pickle.gz", 64_464_355_328),
        ("variable-lengths-oom.pickle.gz", 21_273_509_888),
    ],
)
def test_a_real_recording_is_reproduced_to_the_address(shared_data, name, peak):
    model = Model(history := history_of(read_log(shared_data / "allocations" / name)))
    outcome = model.as_recorded
    assert outcome.peak_reserved == history.recorded_peak == peak
    assert outcome.fits == ("oom" not in name)
    events = history.events[: len(outcome.samples)]
    placed = (events[:, KIND] == Kind.ALLOCATE) & (history.numbers[: len(events)] > 0)
    assert np.array_equal(outcome.samples[placed, 1], events[placed, ADDRESS])


def test_what_the_real_program_did_under_other_settings_and_caps():
    model = Model(history_of(read_log(EXPERIMENTS / "allocations" / "variable-lengths.pickle.gz")))
    expandable = parse_settings("expandable_segments:True")
    assert summary(model.play(expandable)) == (True, 22_412_263_424, 0)
    assert summary(model.play(DEFAULT, 39 * GIB)) == (True, 39_139_147_776, 1)
    assert summary(model.play(expandable, 20 * GIB)) == (True, 19_954_401_280, 1)
    failure = model.play(DEFAULT, 20 * GIB)
    assert summary(failure) == (False, 21_273_509_888, 6)
    assert model.history.events[failure.failed_row, SIZE] == 3_399_680_000
    need = find_need(model, DEFAULT)
    assert need.exhaustive and need.lowest_fit < 20 * GIB < need.minimum


def toy_runs(text, count, graphs=False, **options):
    """Fixed ones, since a snapshot can be ambiguous: a retry that releases nothing leaves no entry."""
    for seed in range(count):
        torch = ToyTorch(text, (250 + 30 * seed) * MIB if seed % 3 else None, **options)
        yield torch, run_random_program(torch, seed, graphs=graphs)


@pytest.mark.parametrize("oldest_first", [False, True])
@pytest.mark.parametrize("text", SETTINGS)
def test_it_agrees_with_a_naive_model(model_of, text, oldest_first):
    for torch, fits in toy_runs(text, 10, oldest_first=oldest_first):
        model = model_of(torch)
        assert model.history.recorded_peak == torch.peak
        assert summary(model.as_recorded)[:2] == (fits, torch.peak)
        assert summary(model.play(parse_settings(text), torch.capacity)) == (fits, torch.peak, torch.retries)


@pytest.mark.parametrize("text", ["default", "roundup_power2_divisions:4", "max_split_size_mb:24"])
def test_private_pools_are_found_though_graphs_come_and_go(model_of, text):
    for torch, _ in toy_runs(text, 15, graphs=True):
        assert model_of(torch).as_recorded.peak_reserved == torch.peak


@pytest.mark.parametrize("stacks", [False, True])
@pytest.mark.parametrize("text", SETTINGS)
def test_a_wrapped_recording_starts_from_the_segments_held_then(model_of, text, stacks):
    for torch, _ in toy_runs(text, 6, stacks=stacks):
        model = model_of(torch, last=len(torch.trace) // 2)
        assert model.history.start
        assert model.as_recorded.peak_reserved == model.history.recorded_peak


@settings(max_examples=60)
@given(any_settings, seeds, st.integers(100 * MIB, 800 * MIB))
def test_the_capacities_said_to_behave_alike_do(model_of, text, seed, capacity):
    run_random_program(torch := ToyTorch(), seed)
    model, chosen = model_of(torch), parse_settings(text)
    outcome = model.play(chosen, capacity, sampled=True)
    assert capacity in outcome.same_capacities
    for other in (outcome.same_capacities[0], outcome.same_capacities[-1]):
        assert np.array_equal(model.play(chosen, other, sampled=True).samples, outcome.samples)


@settings(max_examples=25)
@given(any_settings.filter(lambda text: "garbage" not in text), seeds)
def test_the_search_finds_what_trying_every_capacity_does(model_of, text, seed):
    run_random_program(torch := ToyTorch(), seed)
    model, chosen = model_of(torch), parse_settings(text)
    fits = {size: model.play(chosen, size).fits for size in range(0, 1200 * MIB, 2 * MIB)}
    need = find_need(model, chosen)
    assert need.exhaustive
    assert need.minimum == max(size for size in fits if not fits[size]) + 2 * MIB
    assert need.lowest_fit == min(size for size in fits if fits[size])


def test_a_search_that_is_cut_short_says_so_and_still_ends_at_an_edge(model_of, monkeypatch):
    monkeypatch.setattr("runner.memory.caching.search._MOST_REPLAYS", 2)
    run_random_program(torch := ToyTorch(), seed=1, steps=600)
    need = find_need(model := model_of(torch), DEFAULT)
    assert not need.exhaustive
    assert model.play(DEFAULT, need.minimum).fits and not model.play(DEFAULT, need.minimum - 1).fits


def test_it_waits_for_a_delayed_free_before_it_gives_up(model_of):
    torch = ToyTorch()
    torch.free(torch.allocate(100 * MIB), delayed=True)
    torch.allocate(100 * MIB)
    model = model_of(torch)
    assert model.history.log.peak_live_bytes == 200 * MIB
    assert summary(model.play(DEFAULT, 100 * MIB)) == (True, 100 * MIB, 1)


@pytest.mark.parametrize("stacks", [True, False])
def test_a_retry_is_the_models_to_decide_but_empty_cache_is_not(model_of, stacks):
    torch = ToyTorch(capacity=150 * MIB, stacks=stacks)
    torch.free(torch.allocate(100 * MIB))
    torch.empty_cache()
    torch.free(torch.allocate(60 * MIB))
    torch.allocate(120 * MIB)
    model = model_of(torch)
    assert summary(model.as_recorded) == (True, 120 * MIB, 1)
    assert summary(model.play(DEFAULT)) == (True, 180 * MIB, 0)


@pytest.mark.parametrize("destroyed", [False, True])
def test_a_graphs_pool_is_neither_shared_nor_released_while_it_lives(model_of, destroyed):
    torch = ToyTorch()
    torch.free(torch.allocate(100 * MIB, stream=9, pool=(1, 0)))
    torch.free(torch.allocate(20 * MIB))
    torch.empty_cache()
    torch.free(torch.allocate(50 * MIB, stream=9))
    if destroyed:  # then the snapshot does not name the pool anywhere
        torch.dead_pools.add((1, 0))
        torch.empty_cache()
    model = model_of(torch)
    assert find_need(model, DEFAULT).minimum == 150 * MIB
    assert model.play(DEFAULT, 140 * MIB).cached_in_private_pools == 100 * MIB
    assert model.play(DEFAULT).reserved == torch.reserved


def test_nothing_is_released_during_a_capture(model_of):
    torch = ToyTorch()
    torch.free(torch.allocate(100 * MIB))
    torch.allocate(100 * MIB, stream=9, pool=(1, 0))
    assert summary(model_of(torch).play(DEFAULT, 150 * MIB)) == (False, 100 * MIB, 0)


def test_only_a_failure_that_ended_the_program_must_fit(model_of):
    torch = ToyTorch(capacity=100 * MIB)
    for size in (1000 * MIB, 80 * MIB):
        torch.allocate(30 * MIB)
        with pytest.raises(OutOfMemory):
            torch.allocate(size)
    model = model_of(torch)
    assert find_need(model, DEFAULT).minimum == 140 * MIB
    assert model.history.recorded_capacity == 60 * MIB


@pytest.mark.parametrize("skip", ["segment_alloc", "free_requested", "free_completed"])
def test_skipped_actions_do_not_change_the_peak(model_of, skip):
    torch = ToyTorch()
    for size in (30, 50, 40, 70):
        torch.allocate(size)
        torch.free(torch.allocate(size * MIB))
    model = model_of(torch, skip=[skip])
    assert summary(model.play(DEFAULT)) == (True, torch.peak, 0)
    assert find_need(model, DEFAULT).minimum == 72 * MIB


@pytest.mark.parametrize("skip", ["segment_alloc", "segment_free"])
def test_half_a_history_of_segments_is_a_doubt(model_of, skip):
    torch = ToyTorch()
    torch.free(torch.allocate(30 * MIB))
    torch.empty_cache()
    history = model_of(torch, skip=[skip]).history
    assert history.recorded_peak is None and "skip_actions" in history.doubts[0]

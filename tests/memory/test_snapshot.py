import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner import InputError
from runner.memory.caching.model import Model
from runner.memory.caching.reading import history_of
from runner.memory.caching.search import find_need
from runner.memory.caching.sites import holders_at_peak
from runner.memory.logs import read_log
from support.toy_torch import MIB, OutOfMemory, ToyTorch, run_random_program


@pytest.fixture
def path(tmp_path):
    return tmp_path / "snapshot.pickle"


def one_after_another(*sizes):
    torch = ToyTorch(capacity=100 * MIB)
    for size in sizes:
        torch.free(torch.allocate(size))
    return torch


def dump_gpus(path, *gpus):
    parts = [gpu.snapshot() for gpu in gpus]
    segments = [segment | {"device": at} for at, part in enumerate(parts) for segment in part["segments"]]
    traces = [part["device_traces"][0] for part in parts]
    path.write_bytes(pickle.dumps({"segments": segments, "device_traces": traces}))
    return path


@pytest.mark.parametrize("skip", [[], ["free_completed"], ["free_requested"], ["segment_alloc", "snapshot"]])
def test_the_totals_survive_skipped_actions(path, skip):
    log = read_log(one_after_another(*[MIB] * 4).dump(path, skip=skip))
    assert (log.allocations, log.frees, log.peak_live_bytes) == (4, 4, MIB)


def test_a_free_that_is_still_waiting_is_not_taken_for_a_skipped_one(path):
    torch = ToyTorch()
    torch.free(torch.allocate(MIB), delayed=True)
    torch.allocate(MIB)
    log = read_log(torch.dump(path))
    assert (log.frees, log.peak_live_bytes) == (0, 2 * MIB)


@pytest.mark.parametrize(
    ("sizes", "options", "advice"),
    [
        ([MIB, MIB], {"last": 1}, "one entry"),
        ([MIB, MIB], {"skip": ["free_requested", "free_completed"]}, "leave out the frees"),
        ([MIB, 9 * MIB], {"skip": ["free_requested", "free_completed"]}, "leave out the frees"),
        ([MIB, MIB], {"skip": ["alloc"]}, "leave out alloc"),
    ],
)
def test_a_history_that_cannot_give_totals_gets_advice(path, sizes, options, advice):
    with pytest.raises(InputError, match=f"{advice}.*_record_memory_history\\(\\)"):
        read_log(one_after_another(*sizes).dump(path, **options))


def test_another_gpu_that_ran_out_of_memory_is_offered(path):
    with pytest.raises(OutOfMemory):
        (failed := one_after_another(MIB)).allocate(200 * MIB)
    dump_gpus(path, one_after_another(*[MIB] * 5), failed)
    (warning,) = read_log(path).warnings
    assert "GPU 1 ran out of memory" in warning and "workload.gpu=1" in warning
    chosen = read_log(path, gpu=1)
    assert [failure.size for failure in chosen.failures] == [200 * MIB] and not chosen.warnings
    with pytest.raises(InputError, match=r"no history of GPU 2.* 0, 1"):
        read_log(path, gpu=2)


def test_another_gpu_that_held_more_is_offered_even_if_it_gave_it_back(path):
    (fuller := one_after_another(50 * MIB)).empty_cache()
    (warning,) = read_log(dump_gpus(path, one_after_another(*[MIB] * 5), fuller)).warnings
    assert "50 MiB against 2 MiB" in warning and "workload.gpu=1" in warning


def test_only_a_snapshot_has_gpus(path):
    path.write_text("Action,Pointer,Size\nallocate,0x10,8\n")
    with pytest.raises(InputError, match=r"workload\.gpu=0"):
        read_log(path, gpu=0)


values = st.sampled_from(
    [None, -1, 0, 1, 3 * MIB, 1 << 50, (1 << 64) - 1, "oom", "segment_free", [], [1], (1, 2)]
)
edits = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 9), values), min_size=1, max_size=4)


@settings(max_examples=200)
@given(st.sampled_from(["default", "expandable_segments:True"]), st.integers(0, 5), edits)
def test_a_damaged_snapshot_is_modelled_or_explained(tmp_path_factory, text, seed, edits):
    run_random_program(torch := ToyTorch(text, 300 * MIB), seed, steps=60, graphs=True)
    snapshot = torch.snapshot(last=60)
    records = [*snapshot["device_traces"][0], *snapshot["segments"], snapshot["allocator_settings"]]
    records += [block for segment in snapshot["segments"] for block in segment["blocks"]]
    for record, key, value in edits:
        edited = records[record % len(records)]
        edited[list(edited)[key % len(edited)]] = value
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(pickle.dumps(snapshot))
    try:
        log = read_log(path)
    except InputError:
        return
    try:
        model = Model(history := history_of(log))
    except ValueError as error:
        assert (
            "no request" in str(error) or "live at once" in str(error) or "allocator_settings" in str(error)
        )
        return
    assert model.play(history.settings, find_need(model, history.settings).minimum).fits
    assert sum(holder.size for holder in holders_at_peak(history)) >= log.peak_live_bytes

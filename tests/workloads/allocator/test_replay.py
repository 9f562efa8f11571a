"""The real replay under a capacity, with settings, and of recordings that ran out of memory."""

import re
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import runner
from runner.memory.allocators.arena import Arena
from runner.memory.logs.replaying import Replay
from runner.memory.pages import HostPages
from runner.plugins.registry import PARTS
from runner.workloads.allocator.limit import Limit
from runner.workloads.allocator.options import Options, check
from runner.workloads.allocator.random import random_log
from runner.workloads.allocator.verdict import Result, _recommendation, give_answer
from support.memory import MIB, run_allocator, write_log
from support.toy_torch import OutOfMemory, ToyTorch

GIB = 1 << 30
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")


@pytest.fixture(params=["host", pytest.param("0", marks=pytest.mark.gpu)])
def field(request):
    """A device, and its allocators. On either, some take a limit and some are watched."""
    if request.param != "host":
        yield "0", [name for name in Options().allocators(False) if find_spec("torch") or "torch" not in name]
        return

    @runner.register_allocator("paged", device="host")
    class Paged(Arena):
        def __init__(self, operations, capacity):
            super().__init__(operations, HostPages(), capacity)

    yield "host", ["libc", "paged"]
    del PARTS["allocator", "paged"]


def said(outcome):
    return " ".join(part["text"] for part in outcome.status.answer if part["kind"] == "sentence")


def test_every_allocator_is_held_to_the_capacity(field, tmp_path):
    device, names = field
    events = [("allocate", 16, 200 * MIB, 0), ("free", 16, 200 * MIB, 0)]
    log = write_log(tmp_path / "log.csv", events + [("allocate", n, 300 * MIB, 0) for n in (16, 32)])
    tight, roomy = (run_allocator(device, trace=log, allocator=names, capacity=c) for c in ("400m", "1g"))
    for name in names:
        assert tight.value("out_of_memory_event", allocator=name, capacity_bytes=400 * MIB) == 4
        assert not tight.find("total_time", allocator=name)
        assert 600 * MIB <= roomy.value("peak_reserved_bytes", allocator=name) <= GIB
    assert "does not fit in 400 MiB" in said(tight) and "Use" not in said(tight)
    assert f"It fits in 1 GiB with {', '.join(sorted(names))}" in said(roomy)


def test_a_recording_that_ends_in_a_failure_fails_again(field, tmp_path):
    device, names = field
    torch = ToyTorch("default", 300 * MIB)
    torch.free(torch.allocate(287 * MIB))
    torch.allocate(200 * MIB)
    with pytest.raises(OutOfMemory):
        torch.allocate(190 * MIB)
    trace = torch.dump(tmp_path / "snapshot.pickle")
    again, free = (
        run_allocator(device, trace=trace, allocator=names, capacity=c) for c in (None, "unlimited")
    )
    for name in names:
        assert again.value("out_of_memory_event", allocator=name, capacity_bytes=288 * MIB) == 4
        assert free.value("peak_reserved_bytes", allocator=name) >= 390 * MIB
    assert all("rest of the program is unknown" in said(outcome) for outcome in (again, free))


def test_a_failure_that_the_program_survived_is_not_replayed(tmp_path):
    events = [("allocate failure", 0, 1 << 49, 0), ("allocate", 16, 100, 0)]
    outcome = run_allocator("host", trace=write_log(tmp_path / "log.csv", events))
    assert outcome.value("out_of_memory") == 0 and "carried on" in outcome.status.warnings[0]


def test_a_request_that_fails_waits_for_delayed_frees(field, tmp_path):
    device, names = field
    torch = ToyTorch("default", None)
    for _ in range(3):
        torch.free(torch.allocate(200 * MIB), delayed=True)
    trace = torch.dump(tmp_path / "snapshot.pickle")
    outcome = run_allocator(device, trace=trace, allocator=names, capacity="300m")
    for name in names:
        assert outcome.value("peak_live_bytes", allocator=name) == 600 * MIB
        assert 200 * MIB <= outcome.value("peak_reserved_bytes", allocator=name) <= 300 * MIB
    assert any("waited for the frees" in note for note in outcome.status.notes)
    assert ("add workload.scenario=fit" in said(outcome)) == (device == "host")


@given(st.integers(0, 9), st.integers(0, 39), st.sets(st.integers(0, 19)))
def test_waiting_leaves_a_valid_program_with_the_same_requests(seed, event, dropped):
    log = random_log([seed], [4096], 8, 20)
    dropped &= set(log.blocks[:event].tolist())
    event += int(np.append(log.allocates[event:], True).argmax())
    assume(event < len(log))
    live_then = {block for block in dropped if block in log.blocks[event:]}
    waited = Replay(log, log, np.array([[0, block] for block in dropped], int).reshape(-1, 2)).waiting_before(
        event
    )
    assert (waited is None) == (not live_then)
    if waited:
        edited = waited.log
        assert waited.recorded_event(event + len(live_then)) == event
        assert np.array_equal(edited.blocks[edited.allocates], log.blocks[log.allocates])
        assert sorted(edited.blocks[~edited.allocates]) == list(range(20))
        assert (
            set(edited.blocks[event:][: len(live_then)].tolist()) == live_then and edited.live_bytes[-1] == 0
        )


def test_a_capacity_past_the_gpu_is_refused():
    settings = runner.Settings("cuda", SimpleNamespace(name="L4", memory_bytes=22 * GIB))
    with pytest.raises(runner.InputError, match=r"the h100's .* the L4 has only 22 GiB"):
        check(Options("replay", capacity="h100"), settings)


@pytest.mark.parametrize(
    ("figures", "advice"),
    [
        (
            {"malloc": (198, 1025), "pool": (24, 1260), "arena": (25, 1053)},
            "Use arena, .* malloc holds less.* pool is",
        ),
        ({"malloc": (470, 1000), "pool": (21, 1008)}, "Use pool, .* malloc holds less"),
        ({"torch": (30, 2950), "arena": (90, 1020)}, "Use arena, .* torch is faster"),
        ({"pool": (20, 1000), "cupy": (24, 1200)}, "Use pool: it is the fastest, and holds the least"),
    ],
)
def test_the_recommendation_weighs_time_and_memory(figures, advice):
    results = [Result(SimpleNamespace(label=name), *pair) for name, pair in figures.items()]
    assert re.match(advice, _recommendation(results))


def test_the_fastest_is_not_claimed_over_an_allocator_with_no_count():
    figures = {"pool": (20, 1000), "cupy": (24, 1200), "plain": (5, None)}
    results = [Result(SimpleNamespace(label=name, timer="native"), *pair) for name, pair in figures.items()]
    job = Mock()
    give_answer(job, results, Limit(None), cut_short=False)
    ranking, rest = (call.args[0] for call in job.answer.call_args_list)
    assert ranking.startswith("Among cupy, pool: Use pool") and re.fullmatch("Not ranked.*: plain.", rest)


@pytest.mark.gpu
@needs_torch
def test_pytorch_follows_each_of_the_settings_and_forgets_them_afterwards(tmp_path):
    peaks = {"large_segment_size_mb:64": 64 + 70, "roundup_power2_divisions:2": 20 + 96, "default": 20 + 70}
    log = write_log(tmp_path / "log.csv", [("allocate", 16, 2 * MIB, 0), ("allocate", 32, 70 * MIB, 0)])
    outcome = run_allocator("0", trace=log, allocator="torch", settings=list(peaks))
    assert {name: outcome.value("peak_reserved_bytes", settings=name) // MIB for name in peaks} == peaks


@pytest.mark.gpu
@needs_torch
def test_the_replay_under_a_cap_ends_as_the_real_program_did():
    expandable = "expandable_segments:True"
    outcome = run_allocator(
        "0", trace="variable-lengths", allocator="torch", capacity="20g", settings=["default", expandable]
    )
    assert [outcome.value("out_of_memory", settings=name) for name in ("default", expandable)] == [1, 0]

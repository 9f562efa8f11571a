from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.memory.allocators.arena import Arena
from runner.memory.operations import Operations, open_operations
from runner.memory.pages import HostPages
from runner.workloads.allocator import contenders
from runner.workloads.allocator.options import Options
from runner.workloads.allocator.random import random_log
from support.memory import MIB, free_memory_restored, run_allocator, write_log

NATIVE = {"libc", "malloc", "pool"}


class HostArena(Arena):
    """Lets the host run what is timed through Python, and tells what it was asked."""

    calls = None

    def allocate(self, size, stream):
        self.calls.append(("allocate", stream))
        return super().allocate(size, stream)

    def free(self, address, stream):
        self.calls.append(("free", stream))
        super().free(address, stream)

    def close(self):
        self._merge_recent()
        assert not self._blocks, "a block was never freed"
        super().close()


@pytest.fixture
def host_arena(monkeypatch):
    real = contenders.open_allocator

    def open_allocator(name, operations, *threshold):
        if name == "arena" and operations.device.label == "host":
            return HostArena(operations, HostPages())
        return real(name, operations, *threshold)

    monkeypatch.setattr(contenders, "open_allocator", open_allocator)
    monkeypatch.setattr(HostArena, "calls", [])


@pytest.fixture(params=["host", pytest.param("0", marks=pytest.mark.gpu)])
def field(request, host_arena):
    """A device, and its allocators."""
    if request.param == "host":
        return "host", ["libc", "arena"]
    names = Options().allocators(on_host=False)
    return "0", [name for name in names if find_spec("torch") or not name.startswith("torch")]


def test_lifecycle(field):
    device, names = field
    outcome = run_allocator(device, allocator=names, sizes=[1, 2 * MIB + 1], iters=3)
    assert any("mix two timers" in note for note in outcome.status.notes) and not outcome.status.errors
    for name in names:
        case = {"allocator": name, "size_bytes": 2 * MIB + 1}
        for metric in ("allocate", "resize", "free"):
            assert len(outcome.samples(metric, timer="native" if name in NATIVE else "python", **case)) == 3
        for kind in ["pageable"] if device == "host" else ["pageable", "pinned"]:
            for metric in (f"copy_to_device_{kind}", f"copy_from_device_{kind}"):
                seconds = outcome.samples(metric, timer="native", **case) / 1e6
                assert outcome.samples(f"{metric}_bandwidth", **case) == pytest.approx(
                    (2 * MIB + 1) / seconds
                )
        assert outcome.find("free", **case)[0]["release_threshold"] == (0 if name == "pool" else None)


@pytest.mark.parametrize(
    "options", [{"allocator": "libc"}, {"allocator": "arena"}, {"scenario": "grow", "backend": "malloc"}]
)
def test_lost_contents_are_noticed(options, host_arena, monkeypatch):
    copy, copy_calls = Operations.copy, Operations.copy_calls
    monkeypatch.setattr(Operations, "copy", lambda o, to, at, size, s: copy(o, to, at, (size + 1) // 2, s))
    monkeypatch.setattr(Operations, "copy_calls", lambda o, to, at, size, s: copy_calls(o, to, at, 9, s))
    with pytest.raises(RuntimeError, match="changed the contents"):
        run_allocator("host", sizes=[4 * MIB], step=1 << 18, **options)


def test_a_size_past_the_device_is_left_out(field):
    outcome = run_allocator(field[0], allocator=field[1][0], sizes=[1 << 45, 100])
    assert "32 TiB was not run" in outcome.status.skipped[0] and outcome.find("free", size_bytes=100)


@pytest.mark.parametrize(
    ("growth", "final", "steps"),
    [
        ("double", 8, [2, 4, 8]),
        ("double", 9, [2, 4, 8, 9]),
        ("double", 2, [2]),
        ("double", 1, [1]),
        ("step", 7, [2, 4, 6, 7]),
        ("step", 4, [2, 4]),
    ],
)
def test_growth_steps(growth, final, steps):
    assert Options(growth=growth, step=2).growth_steps(final) == steps


def test_grow_shows_the_second_copy_and_restores_free_memory(field):
    device = field[0]
    run_allocator(device, scenario="grow", sizes=[4 * MIB], iters=1)
    with free_memory_restored(device):
        outcome = run_allocator(device, scenario="grow", step=32 * MIB, sizes=[128 * MIB, 1 << 45], iters=2)
    for backend in Options().backends(on_host=device == "host"):
        case = {"backend": backend, "size_bytes": 128 * MIB}
        steps = outcome.find("resize", **case)
        assert [row["grown_to_bytes"] for row in steps] == [32 * MIB, 64 * MIB, 128 * MIB]
        assert outcome.samples("total_time", **case) == pytest.approx(sum(row["values"][0] for row in steps))
        peak = outcome.value("peak_reserved_bytes", **case)
        assert peak == 128 * MIB if backend == "vmm" else 191 * MIB < peak < 260 * MIB
        assert outcome.value("out_of_memory", backend=backend, size_bytes=1 << 45) == 1


@given(st.integers(0, 9), st.lists(st.integers(1, 1 << 50), min_size=1), *[st.integers(1, 30)] * 3)
def test_a_random_log_is_a_valid_program(seed, sizes, most_live, allocations, warmup):
    log = random_log([seed], sizes, most_live, allocations, warmup)
    live = set()
    for allocates, block, size in zip(log.allocates, log.blocks, log.sizes.tolist(), strict=True):
        assert (block in live) != allocates and any(s < 2 * size <= 2 * s for s in sizes)
        live ^= {block}
        assert len(live) <= most_live
    assert not live and log.allocations == log.frees == allocations


def test_the_seed_alone_decides_the_mix():
    first, again, other = (random_log([seed, 0], [4096], 8, 50).sizes.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("threads", [1, 3])
def test_random(field, threads):
    device, names = field
    outcome = run_allocator(
        device, scenario="random", allocator=names, sizes=[999, 3 * MIB], threads=threads, iters=40, warmup=5
    )
    for name in names:
        assert outcome.value("allocations", allocator=name) == 40 * threads
        for metric in ("allocate", "free"):
            counts = (~np.isnan(outcome.find(metric, allocator=name)[0]["values"])).sum(axis=1)
            assert counts.tolist() == [40] * threads
        assert bool(outcome.find("peak_live_bytes", allocator=name)) == (threads == 1)


def test_replay_of_the_default_log(field):
    device, names = field
    outcome = run_allocator(device, scenario="replay", allocator=names)
    for name in names:
        totals = [outcome.value(m, allocator=name) for m in ("allocations", "frees", "peak_live_bytes")]
        assert totals == [17_579, 17_536, 1_331_976_729]
        assert [len(outcome.samples(metric, allocator=name)) for metric in ("allocate", "free")] == totals[:2]
        if name != "malloc":  # its figure is the whole device's, which other processes move
            assert 1 <= outcome.value("reserved_to_live", allocator=name) < (1.1 if name == "arena" else 1.5)
    if "torch" in names:  # what PyTorch itself reserved when the log was recorded
        assert outcome.value("peak_reserved_bytes", allocator="torch") == pytest.approx(
            1_728_053_248, rel=0.05
        )


EVENTS = [
    ("allocate", 0x100, 5 * MIB, 0xA),
    ("free", 0x900, 7 * MIB, 0xB),
    ("allocate", 0x200, 300, 0xB),
    ("free", 0x100, 5 * MIB, 0xB),
]


def test_blocks_older_than_the_log_count_only_in_the_peak(field, tmp_path):
    device, names = field
    outcome = run_allocator(device, allocator=names, trace=write_log(tmp_path / "log.csv", EVENTS))
    for name in names:
        assert (
            len(outcome.samples("allocate", allocator=name))
            == outcome.value("allocations", allocator=name)
            == 2
        )
        assert outcome.value("peak_live_bytes", allocator=name) == 12 * MIB
    assert any("began late" in note for note in outcome.status.notes)


def test_each_event_is_played_on_its_own_stream(host_arena, tmp_path):
    run_allocator("host", allocator="arena", trace=write_log(tmp_path / "log.csv", EVENTS))
    one_pass = [("allocate", 1), ("allocate", 0), ("free", 1), ("allocate", 1), ("free", 1), ("free", 1)]
    assert HostArena.calls[-12:] == one_pass * 2


def test_running_out_is_a_result_and_restores_free_memory(field, tmp_path):
    device, names = field
    too_much = 1 << 49 if device == "host" else open_operations(device).total_bytes - 16 * MIB
    path = write_log(tmp_path / "log.csv", [*EVENTS, ("allocate", 0x300, too_much, 0xA), *EVENTS[:1]])
    # A first failure makes the driver give up what it had kept for earlier tests.
    run_allocator(device, allocator=names, trace=path)
    with free_memory_restored(device):
        outcome = run_allocator(device, allocator=names, trace=path)
    assert not outcome.status.errors
    for name, warning in zip(names, outcome.status.warnings, strict=True):
        assert warning.startswith(
            f"{name} ran out of memory at event 5 of 6, which allocates {too_much} bytes"
        )
        assert outcome.value("out_of_memory", allocator=name) == 1
        assert outcome.value("out_of_memory_event", allocator=name) == 5
        assert not outcome.find("total_time", allocator=name)


def test_running_out_on_several_threads(host_arena):
    names = ["libc", "arena"]
    outcome = run_allocator(
        "host", scenario="random", allocator=names, sizes=[9, 1 << 50], threads=3, iters=20
    )
    assert [outcome.value("out_of_memory", allocator=name) for name in names] == [1, 1]
    assert all("on thread" in warning for warning in outcome.status.warnings)

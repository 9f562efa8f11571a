"""Work on later launches never hands a launch the blocks of another, and holds only so much."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.simulator import ahead
from runner.traces import TraceBuilder
from support.memory_kernels import stream

LAUNCHES = 5


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    builder = TraceBuilder(tmp_path_factory.mktemp("ahead"))
    for steps in range(1, LAUNCHES + 1):
        builder.launch(stream("LDG", 64 * steps), 8, 64)
    return builder.finish()


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, LAUNCHES - 1) | st.none()), max_size=8))
def test_a_launch_gets_its_own_chunks_or_none(trace, moves):
    work = ahead.WorkAhead(trace, trace.launches, lambda kernel: None)
    for turn, (steps, instead) in enumerate(moves):
        for _ in range(steps):
            work.step()
        kernel = trace.kernel(trace.launches[turn % LAUNCHES if instead is None else instead])
        assert work.begin(kernel) in (None, list(kernel.chunks()))


@given(st.lists(st.integers(0, 12), min_size=LAUNCHES, max_size=LAUNCHES))
def test_the_kernels_come_in_their_order_however_far_the_work_is(trace, steps):
    work = ahead.WorkAhead(trace, trace.launches, lambda kernel: None)
    for launch, kernel, count in zip(trace.launches, work.kernels(), steps, strict=True):
        assert kernel.path == trace.kernel(launch).path
        work.begin(kernel)
        for _ in range(count):
            work.step()


def test_it_stops_at_its_limit_and_goes_on_when_launches_begin(trace, monkeypatch):
    kernels = list(map(trace.kernel, trace.launches))
    monkeypatch.setattr(ahead, "_MOST_UNPACKED_BYTES", sum(len(data) for _, data in kernels[-1].chunks()))
    prepared = []
    work = ahead.WorkAhead(trace, trace.launches, prepared.append)
    for turn, kernel in enumerate(kernels):
        while work.step():
            pass
        assert turn or 0 < len(prepared) < LAUNCHES
        assert work.begin(kernel) == list(kernel.chunks())

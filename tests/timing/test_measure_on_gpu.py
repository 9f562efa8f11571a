import time

import pytest

from runner.device import call, cu
from runner.errors import InputError
from support.measuring import Outcome
from support.spin import copy, gpu, spin

pytestmark = pytest.mark.gpu


def measured(work, **keywords):
    outcome = Outcome(gpu())
    outcome.job.measure(work, **keywords)
    return outcome


def lasts(microseconds, slack=6):
    return pytest.approx(microseconds + slack / 2, abs=slack / 2 + microseconds * 0.02)


@pytest.fixture
def side():
    gpu()
    stream = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
    yield int(stream)
    call(cu.cuStreamDestroy, stream)


@pytest.mark.parametrize("l2", ["cold", "warm"])
def test_the_hosts_cost_stays_out_of_the_devices_time(l2):
    kernel = spin(100)
    outcome = measured(lambda: (time.sleep(0.001), kernel(0)), l2=l2)
    assert outcome["device_time"] == lasts(100) and outcome["host_time"] > 1000
    assert outcome.meanings["device_time"] == ("us", "lower", "events") and not outcome.warnings
    assert outcome["sm_clock"] == pytest.approx(gpu().attribute("CLOCK_RATE") * 1e3, rel=0.02)


def test_a_warm_l2_is_faster_and_memory_stays_under_its_peak():
    kernel = copy(gpu().attribute("L2_CACHE_SIZE") // 8)
    assert measured(kernel, l2="warm")["device_time"] < 0.8 * measured(kernel)["device_time"]
    assert 0.6 < measured(copy(1 << 29), bytes=1 << 30)["bandwidth_of_peak"] < 1


@pytest.mark.parametrize("l2", ["cold", "warm"])
def test_work_that_synchronises_is_named(l2):
    kernel = spin(500)
    outcome = measured(lambda: (kernel(0), gpu().synchronize()), l2=l2)
    assert "waits for the GPU" in outcome.warnings and "another stream" not in outcome.warnings
    assert outcome["device_time"] == lasts(500, slack=60) and outcome.meanings["device_time"][2] == "python"


def test_more_launches_than_the_driver_holds_do_not_hang():
    kernel = spin(10)
    outcome = measured(lambda: [kernel(0) for _ in range(3000)])
    assert 30_000 < outcome["device_time"] < 45_000 and "more launches" in outcome.warnings


@pytest.mark.parametrize(("own", "other"), [(0, 2), (0, 200), (100, 200)])
def test_work_on_another_stream_is_timed_and_named(side, own, other):
    first, second = spin(own), spin(other)
    outcome = measured(lambda: (own and first(0), second(side)))
    assert outcome["device_time"] == lasts(other, slack=16) and "another stream" in outcome.warnings


def test_a_stated_stream_is_timed_alone(side):
    outcome = measured(spin(200), stream=side)
    assert outcome["device_time"] == lasts(200) and not outcome.warnings


def test_work_for_the_cpu_gets_no_rate():
    outcome = measured(lambda: sum(range(100)), flops=100)
    assert "takes no time on this GPU" in outcome.warnings and "flops" not in outcome.samples


def test_an_exception_opens_the_gate():
    kernel, calls = spin(1), iter(range(4))
    with pytest.raises((StopIteration, RuntimeError)):
        measured(lambda: (kernel(0), next(calls)))
    assert measured(spin(50))["device_time"] == lasts(50)


def test_a_graph_pays_for_many_small_launches():
    kernel = spin(0.1)
    outcome = measured(lambda stream: [kernel(stream) for _ in range(100)], launch="graph")
    saved = outcome["eager_loop_time"] - outcome["graph_loop_time"]
    assert outcome["graph_gain"] > 1.3 and outcome["device_time"] > 30
    assert outcome["break_even"] == pytest.approx(outcome["capture_time"] / saved, rel=0.2, abs=1)


def test_what_a_graph_would_lose_is_refused(side):
    kernel = spin(20)
    for work in (
        lambda: kernel(0),
        lambda: kernel(side),
        lambda stream: (kernel(stream), gpu().synchronize()),
    ):
        with pytest.raises(InputError, match="cannot be captured"):
            measured(work, launch="graph")


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_librarys_work_is_captured_whole(library):
    module = pytest.importorskip(library)
    x = module.ones(1 << 26, **({"device": "cuda"} if library == "torch" else {}))
    eager, graph = (measured(lambda: (x + 1) * 2, launch=launch) for launch in ("eager", "graph"))
    assert graph["device_time"] == pytest.approx(eager["device_time"], rel=0.05)
    assert not (eager.warnings or graph.warnings)
    assert "waits for the GPU" in measured(lambda: x.sum().item()).warnings

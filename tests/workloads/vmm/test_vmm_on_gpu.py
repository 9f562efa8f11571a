from pathlib import Path

import pytest

import runner
from runner.device import Gpu
from runner.plugins.job import Job
from runner.plugins.registry import Settings
from runner.results.recorder import JobColumns, Recorder
from runner.results.status import Status
from runner.workloads.vmm import Options, vmm
from runner.workloads.vmm.life_cycle import GPU_CALLS
from support.cli import run_runner

pytestmark = pytest.mark.gpu
MIB = 1 << 20


def run_here(gpu, options, sizes, threads=1, granularity="recommended"):
    settings = Settings("cuda", None, tuple(sizes), threads, granularity, iters=5, warmup=1)
    status, recorder = Status("0" * 16, "vmm", "", 0), Recorder(JobColumns({}, {}, {}, None))
    vmm(options, Job(settings, status, recorder, Path(), gpu, (), lambda *_: None))
    return status.errors, len(recorder)


@pytest.fixture(scope="module")
def gpu():
    device = Gpu(0)
    device.make_current()
    run_here(device, Options(busy=True), [2 * MIB])  # the driver keeps what its first copy and kernel need
    return device


def test_all_eight_calls_on_one_and_eight_threads_at_both_granularities(tmp_path):
    sweep = ["sizes=[1m,64m]", "threads=1,8", "granularity=minimum,recommended", "iters=20", "-m"]
    run_runner("workload=vmm", *sweep, "output=run", cwd=tmp_path)
    rows = runner.load(tmp_path / "run")
    calls = rows[rows.metric.isin(GPU_CALLS)]
    assert len(calls) == 8 * 2 * 2 * 2
    assert (calls["count"] == 20 * calls.threads).all()
    assert (calls["min"] > 0).all()
    assert set(calls.device) == {"cuda:0"}
    assert set(calls.timer) == {"native"}
    assert calls.gpu_name.notna().all() and calls.driver_version.notna().all()
    assert set(zip(calls.requested_bytes, calls.size_bytes, strict=True)) == {
        (MIB, 2 * MIB),
        (64 * MIB, 64 * MIB),
    }


@pytest.mark.parametrize(
    ("options", "threads"),
    [
        (Options(), 1),
        (Options(), 8),
        (Options(chunk=runner.Size("6m")), 2),
        (Options(live_mappings=50), 2),
        (Options(context_per_thread=True), 2),
        (Options(busy=True), 1),
    ],
    ids=str,
)
def test_free_memory_is_back_where_it_started(gpu, options, threads):
    before = gpu.free_bytes()
    errors, series = run_here(gpu, options, [16 * MIB], threads)
    assert (errors, series) == ([], 12 if options.chunk else 10)
    assert gpu.free_bytes() == before


@pytest.mark.parametrize(
    ("options", "threads"), [(Options(), 1), (Options(chunk=runner.Size("4g")), 8)], ids=str
)
def test_a_size_too_large_fails_midway_keeps_the_others_and_leaks_nothing(gpu, options, threads):
    before = gpu.free_bytes()
    errors, series = run_here(gpu, options, [2 * MIB, 512 << 30, 4 * MIB], threads)
    assert len(errors) == 1
    assert "512 GiB" in errors[0] and "cuMemCreate failed: CUDA_ERROR_OUT_OF_MEMORY" in errors[0]
    assert series == 2 * (12 if options.chunk else 10)
    assert gpu.free_bytes() == before

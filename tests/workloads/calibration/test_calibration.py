import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import pytest

import runner
from runner.device.compiler import nvrtc_version
from runner.errors import InputError
from runner.simulator import Simulator, load_arch
from runner.workloads.calibration import arch_file
from runner.workloads.calibration.bench import Reading, cubin
from runner.workloads.calibration.memory import capacity
from support.cli import run_runner
from support.simulate import build

# What the driver reported and the micro-benchmarks measured on an H100 80GB HBM3.
H100 = json.loads(Path(__file__).with_name("h100.json").read_text())
READINGS = [Reading(**reading) for reading in H100["readings"]]
GPU = SimpleNamespace(name=H100["name"], compute_capability=90, attribute=H100["attributes"].__getitem__)


def measured(metric):
    return next(reading.samples[0] for reading in READINGS if reading.metric == metric)


def calibrated(folder, base="h100", readings=READINGS, gpu=GPU):
    (folder / "arch.yaml").write_text(arch_file.compose(gpu, base, readings))
    return load_arch(folder / "arch.yaml")


@pytest.mark.parametrize("base", ["h100", "a100"])
def test_the_simulator_gives_back_the_measured_latencies(tmp_path, base):
    arch = calibrated(tmp_path, base)

    def cycles(lines, laps):
        def chase(warp):
            for step in range(lines * laps):
                warp.op("LDG.E", "R2", "R2", address=(1 << 30) + step % lines * 4224, mask=1)

        trace = build(tmp_path / f"{lines}-{laps}", chase)
        return Simulator(arch).run(trace.kernel(trace.launches[0])).metrics["cycles"]

    assert (cycles(16, 11) - cycles(16, 1)) / 160 == pytest.approx(measured("l1_latency"), rel=0.05)
    first_lap, two_laps = cycles(4096, 1), cycles(4096, 2)
    assert (first_lap - arch.launch.latency) / 4096 == pytest.approx(measured("dram_latency"), rel=0.05)
    assert (two_laps - first_lap) / 4096 == pytest.approx(measured("l2_latency"), rel=0.05)


def test_the_h100_preset_is_what_the_calibration_gives(tmp_path):
    preset, fresh = load_arch("h100").parameters(), calibrated(tmp_path).parameters()
    for key in preset.keys() - {"name", "validated"}:
        assert preset[key] == fresh[key] or abs(preset[key] / fresh[key] - 1) < 0.1, key


def test_a_new_arch_is_not_called_validated_and_says_what_was_measured(tmp_path):
    without_counters = [reading for reading in READINGS if reading.metric != "empty_kernel"]
    arch = calibrated(tmp_path, readings=without_counters)
    lines = (tmp_path / "arch.yaml").read_text().splitlines()
    assert not arch.validated
    assert f"  latency: {load_arch('h100').launch.latency}" in lines
    assert "  latency: 32  # measured" in lines
    assert "  count: 132  # driver" in lines


def test_turing_has_two_carve_outs():
    values = arch_file.from_driver("Tesla T4", 75, lambda _: 64 << 10)
    assert values["shared.carve_outs"] == "32 64"


RECORDED_STEPS = """
import pickle
from contextlib import nullcontext
import pickle
from pathlib import Path
from types import SimpleNamespace

from runner.device import Gpu
from runner.workloads.calibration import bench, instructions, launch, memory

attributes, readings = pickle.loads(Path("recorded.pickle").read_bytes())
Gpu.attribute = lambda self, name: attributes[name]
Gpu.compute_capability = 90
bench.Bench = lambda gpu, iters: nullcontext(SimpleNamespace(sm_count=132))
instructions.clock = instructions.pipelines = instructions.warpgroup = lambda _: []
memory.one_sm = memory.latencies = memory.bandwidths = launch.dispatch = lambda _: []
launch.fixed_cost = lambda _: readings
"""


def test_the_workload_stores_its_readings_and_names_an_arch_that_simulates(tmp_path, fake_driver):
    (tmp_path / "recorded.pickle").write_bytes(pickle.dumps((H100["attributes"], READINGS)))
    (tmp_path / "steps.py").write_text(RECORDED_STEPS)
    printed = run_runner(
        "workload=calibration", "output=run", cwd=tmp_path, RUNNER_PLUGINS="steps.py", **fake_driver
    )
    rows = runner.load(tmp_path / "run")
    assert len(rows) == len({(reading.metric, repr(reading.case)) for reading in READINGS})
    assert rows.timer.isna().all() and "dram_latency" in printed
    (arch,) = tmp_path.glob("run/jobs/*/arch.yaml")
    assert f"arch={arch}" in printed
    run_runner("workload=simulation", f"arch={arch}", "output=simulated", cwd=tmp_path)
    assert runner.load(tmp_path / "simulated").query("metric == 'cycles'").p50.min() > 0


def test_the_gpus_name_stays_text(tmp_path):
    name = 'GPU: "7" # [a]'
    assert calibrated(tmp_path, gpu=SimpleNamespace(**vars(GPU) | {"name": name})).name == name


def test_capacity_ends_at_the_first_rise():
    curve = {8: [30.0], 16: [31.0], 24: [30.0, 30.0, 300.0], 32: [60.0], 40: [30.0]}
    assert capacity(curve, miss_latency=270) == 24


@pytest.mark.parametrize(
    ("file", "compute_capability"),
    [("instructions", 75), ("instructions", 120), ("memory", 75), ("memory", 120), ("warpgroup", 90)],
)
def test_the_kernels_compile(file, compute_capability):
    try:
        nvrtc_version()
    except InputError as error:
        pytest.skip(str(error))
    assert cubin(file, compute_capability).startswith(b"\x7fELF")


@pytest.mark.gpu
def test_an_unknown_base_is_refused(tmp_path):
    assert "Did you mean h100" in run_runner(
        "workload=calibration", "workload.base=h1000", cwd=tmp_path, status=2
    )


@pytest.mark.gpu
def test_a_real_gpu_gives_an_arch_that_simulates(tmp_path):
    run_runner("workload=calibration", "output=run", cwd=tmp_path)
    median = runner.load(tmp_path / "run").groupby("metric").p50.first()
    assert median.shared_latency <= median.l1_latency < median.l2_latency < median.dram_latency
    assert median.dram_read_bandwidth < median.l2_read_bandwidth
    assert median.fp32_interval <= median.fp64_interval
    assert runner.load(tmp_path / "run").timer.isna().all()
    (arch,) = tmp_path.glob("run/jobs/*/arch.yaml")
    assert 0.5 < load_arch(arch).dram.efficiency <= 1
    run_runner("workload=simulation", f"arch={arch}", "output=simulated", cwd=tmp_path)
    assert runner.load(tmp_path / "simulated").query("metric == 'cycles'").p50.min() > 0

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from runner.tracer.ncu import counters
from runner.traces import Kernel

STORED = Path(__file__).parent / "data" / "counters-v1.json"
JACOBI = Kernel("jacobi", (48, 192, 1), (32, 8, 1), mangled_name="_Z6jacobiPKfPfi")

# Prints what ncu does for one kernel. The program's name chooses what goes wrong.
FAKE_NCU = """
import csv, pathlib, sys
arguments, program = sys.argv[1:], sys.argv[-1]
calls = pathlib.Path(__file__).with_name("calls")
with calls.open("a") as file:
    print(*arguments, file=file)
run = len(calls.read_text().splitlines())
metrics = arguments[arguments.index("--metrics") + 1].split(",")
def value(name):
    if name.startswith("gpc"):
        return f"{[5000, 90000, 4000][run - 1]:,}"
    return "n/a" if name.startswith("dram") else "250" if "lookup_hit" in name else "1,000"
with open(arguments[arguments.index("--log-file") + 1], "w") as log:
    print("==PROF== Connected to process 1", file=log)
    if program == "forbidden":
        print("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", file=log)
    if program in ("forbidden", "crashes"):
        sys.exit("out of cheese")
    if program != "idle":
        table = csv.writer(log, quoting=csv.QUOTE_ALL)
        columns = ["ID", "Kernel Name", "Block Size", "Grid Size", "device__attribute_display_name"]
        table.writerow([*columns, *metrics])
        table.writerow([""] * 5 + ["unit"] * len(metrics))
        grid = f"({run if program == 'fickle' else 7}, 2, 1)"
        table.writerow([0, "_Z1kv", "(64, 1, 1)", grid, "Test GPU", *map(value, metrics)])
"""


@pytest.fixture
def ncu_calls(tmp_path, monkeypatch):
    (tmp_path / "ncu").write_text(f"#!{sys.executable} -S\n{FAKE_NCU}")
    (tmp_path / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda: (tmp_path / "calls").read_text().splitlines()


def test_cycles_are_the_median_of_the_runs(ncu_calls):
    measured = counters.measure(["app"], runs=3)
    kernel = measured.kernels[0]
    assert (measured.gpu, measured.runs, kernel.grid, kernel.block) == ("Test GPU", 3, (7, 2, 1), (64, 1, 1))
    assert kernel.metrics() == {
        "cycles": 5000,
        "warp_instructions": 1000,
        "thread_instructions": 1000,
        "global_load_requests": 1000,
        "global_store_requests": 1000,
        "l1_read_sectors": 2000,
        "l2_read_sectors": 1000,
        "l1_hit_rate": 0.25,
        "l2_hit_rate": 0.25,
    }


@pytest.mark.parametrize(
    ("capability", "name"), [(90, "dram__bytes_{}.sum"), (120, "dram__bytes_op_{}.sum"), (121, None)]
)
def test_dram_counters_go_by_the_name_that_the_gpu_has_for_them(ncu_calls, monkeypatch, capability, name):
    monkeypatch.setattr("runner.tracer.tools.gpu_capabilities", lambda: [capability])
    kernel = counters.measure(["app"], runs=1).kernels[0]
    asked = re.findall(r"dram[\w.]+", ncu_calls()[0])
    assert asked == ([name.format("read"), name.format("write")] if name else [])
    metrics = replace(kernel, raw=dict(zip(asked, (64, 32), strict=False))).metrics()
    assert [metrics.get(f"dram_{way}_bytes") for way in ("read", "write")] == (
        [64, 32] if name else [None] * 2
    )


@pytest.mark.parametrize(
    ("flush", "expected"),
    [
        (False, "--cache-control none --replay-mode application"),
        (True, "--cache-control all --replay-mode kernel"),
    ],
)
def test_every_run_keeps_the_cache_state_and_leaves_the_clocks_alone(ncu_calls, flush, expected):
    counters.measure(["app"], runs=2, flush_caches=flush)
    assert [expected in call and "--clock-control none" in call for call in ncu_calls()] == [True, True]


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("forbidden", "NVreg_RestrictProfilingToAdminUsers"),
        ("crashes", "(?s)status 1.*out of cheese"),
        ("idle", "launched no kernel"),
        ("fickle", "different kernels on two runs"),
    ],
)
def test_failures_name_their_cause(ncu_calls, program, message):
    with pytest.raises(InputError, match=message):
        counters.measure([program], runs=2)


def test_the_two_cache_states_are_stored_apart(ncu_calls, tmp_path):
    flushed = counters.measure(["app"], runs=1, flush_caches=True)
    flushed.save(tmp_path)
    assert counters.load(tmp_path, flush_caches=True) == flushed
    assert counters.load(tmp_path, flush_caches=False) is None


def test_version_1_is_still_read(tmp_path):
    shutil.copy(STORED, tmp_path / "counters.json")
    metrics = counters.load(tmp_path).of(0, JACOBI).metrics()
    assert metrics["cycles"] == 18956
    assert metrics["l1_hit_rate"] == pytest.approx(0.68, abs=0.01)


@pytest.mark.parametrize(
    ("launch", "kernel"),
    [
        (1, JACOBI),
        (0, Kernel("jacobi", (48, 191, 1), (32, 8, 1))),
        (0, Kernel("x", *[(1, 1, 1)] * 2, mangled_name="x")),
    ],
)
def test_another_kernels_counters_are_refused(tmp_path, launch, kernel):
    shutil.copy(STORED, tmp_path / "counters.json")
    with pytest.raises(InputError, match="hardware counters"):
        counters.load(tmp_path).of(launch, kernel)


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "counters.json").write_text(json.dumps(json.loads(STORED.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        counters.load(tmp_path)


@settings(max_examples=150)
@given(
    key=st.sampled_from(["format", "version", "kernels", "id", "grid", "cycles", "nanoseconds", "raw"]),
    value=st.recursive(
        st.none() | st.integers() | st.floats() | st.text(max_size=3),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
        max_leaves=3,
    ),
)
def test_a_damaged_file_gives_a_clean_error_or_usable_counters(tmp_path, key, value):
    document = json.loads(STORED.read_text())
    (document if key in document else document["kernels"][0])[key] = value
    (tmp_path / "counters.json").write_text(json.dumps(document))
    try:
        loaded = counters.load(tmp_path)
    except InputError as error:
        assert "counters.json" in str(error)
    else:
        assert all(
            kernel.metrics()["cycles"] > 0 and kernel.microseconds >= 0 for kernel in loaded.kernels.values()
        )


@pytest.mark.gpu
@pytest.mark.skipif(not (shutil.which("ncu") and shutil.which("nvcc")), reason="needs ncu and nvcc")
def test_a_real_kernels_counters_can_be_worked_out_on_paper(tmp_path):
    (tmp_path / "app.cu").write_text(
        "__global__ void twice(int* x) { x[blockIdx.x * 256 + threadIdx.x] *= 2; }\n"
        "int main() { int* x; cudaMalloc(&x, 1 << 20); twice<<<1024, 256>>>(x); cudaFree(x); }"
    )
    subprocess.run(["nvcc", "-arch=native", "app.cu", "-o", "app"], cwd=tmp_path, check=True)
    metrics = counters.measure([str(tmp_path / "app")], runs=1, flush_caches=True).kernels[0].metrics()
    assert metrics["global_load_requests"] == metrics["global_store_requests"] == 1024 * 8
    assert metrics["l1_read_sectors"] == (1 << 20) // 32
    assert metrics["dram_read_bytes"] == pytest.approx(1 << 20, rel=0.1)


def test_counters_outlast_a_rebuild_that_renames_an_anonymous_namespace():
    def name(build, function="4walk"):
        namespace = f"_GLOBAL__N__cf585339_8_walks_cu_{build}"
        return f"_ZN{len(namespace)}{namespace}{function}EPf"

    shape = (1, 1, 1), (32, 1, 1)
    counted = counters.KernelCounters(name("19cf5a98_920"), *shape, (1.0,), (1.0,), {})
    stored = counters.Counters("H100", False, {0: counted})
    assert stored.of(0, Kernel("walk", *shape, mangled_name=name("e5fa764b_12962"))) == counted
    with pytest.raises(InputError, match="must launch the same kernels"):
        stored.of(0, Kernel("wait", *shape, mangled_name=name("e5fa764b_12962", "4wait")))

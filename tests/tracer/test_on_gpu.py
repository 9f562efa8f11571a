"""The tracer on real programs, against Nsight Compute's counters where there are any."""

import json
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from runner.device import visible_gpus
from runner.simulator import choose_preset, load_arch
from runner.tracer import Selection, record, tools
from runner.tracer.ncu import counters
from runner.traces import Allocate, Copy, Free, Memset, open_trace
from support.cli import command, environment, run_runner
from support.recordings import (
    HARDWARE_NAMES,
    TEST_PROGRAMS,
    check_computed_trace,
    check_hopper_trace,
    compile_program,
    global_traffic,
    steps_of,
)
from support.simulate import replay

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def behaviour(tmp_path_factory):
    return compile_program("behaviour", tmp_path_factory.mktemp("programs"))


def names(trace):
    return [launch.name.partition("(")[0] for launch in trace.launches]


def assert_simulates(trace):
    device = trace.device
    results = replay(trace, load_arch(choose_preset(device.compute_capability, device.name, device.sm_count)))
    traced = [trace.kernel(launch).totals.warp_instructions for launch in trace.launches]
    assert [result.metrics["warp_instructions"] for result in results] == traced
    assert min(traced) > 0


def test_the_trace_describes_the_gpu_as_the_driver_does(tmp_path):
    device = asdict(record([compile_program("vector_add", tmp_path)], tmp_path / "trace").trace.device)
    assert all(device.values())
    assert device == {name: getattr(visible_gpus()[0], name) for name in device}


@pytest.mark.parametrize(
    ("name", "options", "arguments"),
    [
        ("control_flow", [], ["64"]),
        ("divergence", [], ["32"]),
        ("reduction", [], ["100000"]),
        ("graph", [], []),
        ("separate", ["-rdc=true"], []),
    ],
)
def test_traces_agree_with_the_hardware_counters(tmp_path, name, options, arguments):
    program = [compile_program(name, tmp_path, *options), *arguments]
    recorded = record(program, tmp_path / "trace")
    trace, measured = recorded.trace, counters.measure(program, runs=1, flush_caches=True)
    assert (recorded.status, trace.notes, len(trace.launches)) == (0, (), len(measured.kernels))
    for launch in trace.launches:
        kernel = trace.kernel(launch)
        hardware = measured.of(launch.id, kernel.header).raw
        assert global_traffic(kernel) == {ours: hardware[theirs] for ours, theirs in HARDWARE_NAMES.items()}
        # Timing decides whether two parts of a warp that reach a BSYNC together issue it once or twice.
        diverges = any(instruction.opcode == "BSYNC" for instruction in kernel.instructions)
        tolerance = 0.001 * diverges if kernel.totals.exact_share == 1 else 0.02
        expected = pytest.approx(hardware["smsp__inst_executed.sum"], rel=tolerance, abs=0)
        assert kernel.totals.warp_instructions == expected, launch.name
    assert_simulates(trace)


@pytest.mark.parametrize(("library", "script"), [("cupy", "cupy_script.py"), ("torch", "torch_products.py")])
def test_python_libraries_are_traced_and_simulate(tmp_path, library, script):
    pytest.importorskip(library)
    recorded = record([sys.executable, str(TEST_PROGRAMS / script)], tmp_path / "trace")
    assert recorded.status == 0
    assert len(recorded.trace.launches) >= 5
    assert [note for note in recorded.trace.notes if "polls" not in note] == []
    assert_simulates(recorded.trace)


@pytest.mark.parametrize(
    ("name", "check"), [("hopper", check_hopper_trace), ("computed", check_computed_trace)]
)
def test_tensor_maps_barriers_clusters_and_the_addresses_that_have_no_hook(tmp_path, name, check):
    if tools.supported_gpus() != [90] or not tools.find_sanitizer().hooks_tensor_copies:
        pytest.skip("needs a Hopper GPU and the Compute Sanitizer API of the trace extra")
    trace = record([compile_program(name, tmp_path)], tmp_path / "trace").trace
    check(trace)
    assert_simulates(trace)


def test_each_launch_has_the_constant_variables_that_it_ran_with(tmp_path):
    trace = record([compile_program("variables", tmp_path)], tmp_path / "trace", counts=False).trace
    for step, kernel in zip((1, 3), map(trace.kernel, trace.launches), strict=True):
        masks = [one.mask for one in steps_of(kernel) if one.instruction.opcode == "FFMA"]
        assert [sum(mask >> lane & 1 for mask in masks) for lane in range(32)] == [
            *range(1, 32 * step + 1, step)
        ]
        assert kernel.totals.exact_share == 1


def test_waits_for_other_blocks_are_cut_to_one_poll(tmp_path, behaviour):
    trace = record([behaviour, "waits"], tmp_path / "trace").trace
    assert ["polls memory" in note for note in trace.notes] == [True]
    for launch in trace.launches:
        polls = [
            step for step in steps_of(trace.kernel(launch)) if re.match("LD.*STRONG", step.instruction.opcode)
        ]
        assert len([step for step in polls if step.mask]) == 64, launch.name
    assert_simulates(trace)


def test_a_kernel_far_larger_than_the_ring_loses_nothing(tmp_path):
    trace = record([compile_program("vector_add", tmp_path), "40000000"], tmp_path / "trace").trace
    metrics = replay(trace, load_arch("h100"), memory_only=True)[0].metrics
    assert (metrics["global_load_requests"], metrics["global_store_requests"]) == (2_500_000, 1_250_000)
    assert metrics["l1_read_sectors"] == 10_000_000


def test_one_node_of_a_graph_can_be_selected(tmp_path):
    selection = Selection(kernels=("add(",), launches=((1, 3),))
    recorded = record([compile_program("graph", tmp_path)], tmp_path / "trace", selection=selection)
    trace = recorded.trace
    assert (recorded.status, trace.notes, [launch.id for launch in trace.launches]) == (0, (), [1, 3])
    arrays = [
        next(step.event for step in steps_of(trace.kernel(one)) if step.event) for one in trace.launches
    ]
    assert {access.addresses[0] for access in arrays} == {array.address for array in trace.allocations[:2]}


def test_every_kind_of_allocation_is_kept_in_order(tmp_path, behaviour):
    commands = record([behaviour, "allocations"], tmp_path / "trace").trace.commands
    allocations = [command for command in commands if isinstance(command, Allocate)]
    expected = [("plain", 1000), ("pool", 2000), ("vmm", 2 << 20), ("vmm", 2 << 20)]
    assert [(allocation.kind, allocation.size) for allocation in allocations] == expected
    freed = [command.address for command in commands if isinstance(command, Free)]
    assert freed == [allocations[place].address for place in (1, 2, 3, 0)]
    assert [command.size for command in commands if isinstance(command, Memset)] == [400, 300, 64]
    assert [command.size for command in commands if isinstance(command, Copy)] == [300, 200]


@pytest.mark.parametrize(
    ("scenario", "launches"),
    [
        ("threads", dict.fromkeys((50, 100, 150, 200), 10)),
        ("children", {1: 4, 2: 4, 3: 4}),
        ("reset", {1: 4, 2: 4}),
    ],
)
def test_each_launch_keeps_its_own_events(tmp_path, behaviour, scenario, launches):
    recorded = record([behaviour, scenario], tmp_path / "trace")
    kernels = [recorded.trace.kernel(launch) for launch in recorded.trace.launches]
    assert recorded.status == 0
    assert Counter(kernel.header.grid[0] for kernel in kernels) == launches
    for kernel in kernels:
        stores = [step.event.addresses for step in steps_of(kernel) if "STG" in step.instruction.opcode]
        addresses = [address for store in stores for address in store]
        assert addresses == list(range(addresses[0], addresses[0] + 256 * kernel.header.grid[0], 4))


@pytest.mark.parametrize(("scenario", "status"), [("status", 7), ("abort", 134), ("fault", 1), ("printf", 0)])
def test_output_and_status_are_the_programs_and_finished_kernels_survive(
    tmp_path, behaviour, scenario, status
):
    plain = subprocess.run([behaviour, scenario], capture_output=True, text=True)
    traced = subprocess.run(
        command("trace", "--", behaviour, scenario),
        capture_output=True,
        text=True,
        env=environment(TRACES_DIR=tmp_path / "trace"),
    )
    own_lines = [line for line in traced.stderr.splitlines() if not line.startswith("trace: ")]
    assert (traced.returncode, traced.stdout, own_lines) == (status, plain.stdout, plain.stderr.splitlines())
    trace = open_trace(tmp_path / "trace")
    assert names(trace) == (["greet"] if scenario == "printf" else ["fill", "twice"] * 2)
    assert (trace.kernel(trace.launches[0]).totals.exact_share == 1) == (scenario != "printf")


def test_selections(tmp_path, behaviour):
    cases = {
        "--kernel=tw?ce": [1, 3],
        "--launches=0,2-": [0, 2, 3],
        "--count=3": [0, 1, 2],
        "--kernel=fill --launches=1- --count=1": [2],
    }

    def selected(options):
        run_runner(
            "trace", "--output", tmp_path / options, *options.split(), behaviour, "plain", cwd=tmp_path
        )
        return [launch.id for launch in open_trace(tmp_path / options).launches]

    assert list(ThreadPoolExecutor().map(selected, cases)) == list(cases.values())
    assert "fill, twice" in run_runner("trace", "--kernel=gemm", behaviour, "plain", cwd=tmp_path, status=2)
    assert "launched no kernel" in run_runner("trace", behaviour, "nothing", cwd=tmp_path, status=2)


def test_the_size_limit_keeps_whole_kernels_and_lets_the_program_finish(tmp_path):
    recorded = record([compile_program("transpose", tmp_path)], tmp_path / "trace", max_bytes=2 << 20)
    assert (recorded.status, names(recorded.trace)) == (0, ["transpose_naive"])
    assert "size limit" in recorded.trace.notes[0]


def test_a_job_script_preloads_the_library(tmp_path, behaviour):
    script = f"""
        (eval "$("$@" --print-environment --output job --kernel twice)"; cd /; {behaviour} plain)
        "$@" --finish --output job
    """
    subprocess.run(
        ["sh", "-ec", script, "sh", *command("trace")], cwd=tmp_path, env=environment(), check=True
    )
    assert names(open_trace(tmp_path / "job")) == ["twice", "twice"]
    assert json.loads((tmp_path / "job/allocations.json").read_text())["allocations"][0]["size"] == 2048

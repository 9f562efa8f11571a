"""Made-up kernels whose time on another GPU can be worked out on paper."""

import json

import pytest

from runner.prediction import caveats
from runner.prediction.answer import checked
from runner.prediction.predict import predict
from runner.prediction.samples import Request, Samples
from runner.prediction.timeline_views import write_perfetto
from runner.simulator import Simulator, load_arch
from runner.simulator.footprint import find_footprint
from runner.simulator.recorded import arch_of
from runner.traces import Barrier, Device, Kernel, KernelWriter, Launch
from support.timelines import make_recording

BASE = 0x7F0000000000


def kernel(name, blocks, threads=128, **resources):
    return Kernel(name, (blocks, 1, 1), (threads, 1, 1), **resources)


def reading(address, loads=8):
    """Each load takes 32 lines, so that few instructions move many bytes."""

    def program(warp):
        first = address + (warp.block * 4 + warp.index) * loads * 4096
        for load in range(loads):
            warp.op("LDG.E.128", f"R{load}", "R40", address=first + load * 4096, stride=128)
        warp.op("FADD", "R41", " ".join(f"R{load}" for load in range(loads)))

    return program


def repeating(opcode, times):
    def program(warp):
        for number in range(times):
            warp.op(opcode, f"R{number % 8}", "R20")

    return program


def ratio(recording, arch, **overrides):
    result = predict(recording, load_arch(arch, overrides), 2, lambda *_: None)
    return result.gpu_time / result.measured_gpu_time, result


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    """132 blocks that keep the tensor cores busy: 200 x 128 cycles, at 1,820 MHz and 92% of the peak."""
    launch = (kernel("product", 132), 15.8, repeating("HGMMA.64x256x16.F32.BF16", 200))
    return make_recording(tmp_path_factory.mktemp("products"), [launch], peak_bytes=30 << 30)


def test_on_the_recording_gpu_nothing_changes(products):
    factor, result = ratio(products, "h100")
    assert factor == 1 and result.predicted == result.baseline
    assert [(scale.method, scale.limit) for scale in result.scales] == [("measured", "tensor cores")]


def test_code_that_the_target_cannot_run_takes_the_time_of_its_work_with_no_ragged_wave(products):
    factor, result = ratio(products, "a100")
    assert factor == pytest.approx(132 * 512 * 1820 / (108 * 256 * 1410), rel=0.04)
    assert [scale.method for scale in result.scales] == ["modelled"]
    assert not list(caveats.warnings(result)) and checked(result) == "never"


def test_a_sweep_over_the_link_simulates_nothing_again(products, monkeypatch):
    expected = ratio(products, "a100")[0]
    monkeypatch.delattr(Simulator, "run")
    assert ratio(products, "a100", **{"board.link_gb_per_second": 5, "dram.size": "1g"})[0] == expected


def test_a_missing_type_is_priced_as_plain_arithmetic_and_too_little_memory_is_named(products):
    factor, result = ratio(products, "t4")
    assert factor == pytest.approx(0.92 * 132 * 512 * 1820 / (40 * 16 * 1088), rel=0.05)
    said = " ".join(caveats.warnings(result))
    assert "no tensor cores for BF16" in said and "30 GiB allocated, and the T4 has 16 GiB" in said


def test_a_changed_preset_no_longer_counts_as_checked(products):
    assert "off at worst" in checked(ratio(products, "h200")[1])
    assert checked(ratio(products, "a100_pcie_40gb")[1]).endswith("the modelled share never")
    assert checked(ratio(products, "h200", **{"l2.size": "30m"})[1]) == "never"


@pytest.mark.parametrize(("name", "expected"), [("mine", 2), ("sgemm", 130 / 108)])
def test_only_a_library_avoids_a_ragged_wave(tmp_path, name, expected):
    launch = (kernel(name, 130, shared_bytes=200_000), 2, repeating("DFMA", 1500))
    factor, _ = ratio(make_recording(tmp_path, [launch]), "h100", **{"sm.count": 108})
    assert factor == pytest.approx(1 + (expected - 1) * 0.78, rel=0.08)  # the rest is the launch


def test_a_simulation_that_is_too_slow_here_does_not_beat_the_peak_there(tmp_path):
    def program(warp):
        for number in range(600):
            warp.op("FFMA", f"R{number % 8}", "R20")
            warp.op("IMAD.MOV", f"R{10 + number % 8}", "R21")

    recording = make_recording(tmp_path, [(kernel("mine", 132, 256), 1.0, program)])
    _, result = ratio(recording, "h100", **{"pipelines.fp32.interval": 8})
    assert result.gpu_time >= 2 * 600 * 8 / 1980


def test_only_data_that_the_launches_before_have_pushed_out_of_the_l2_follows_dram(tmp_path):
    again, other = (
        (kernel(name, 264), 8, reading(BASE + place, 3)) for name, place in (("a", 0), ("b", 1 << 30))
    )
    recording = make_recording(tmp_path, [(kernel("first", 264), 8, again[2]), again, other], warmed=False)
    _, result = ratio(recording, "h100", **{"dram.gb_per_second": 800})
    ratios = {scale.group.kernel.name: scale.ratio for scale in result.scales}
    assert ratios["a"] < 1.3 and min(ratios["first"], ratios["b"]) > 1.8


def test_a_footprint_leaves_the_l2_as_the_kernel_would(tmp_path):
    def writing(warp):
        warp.op("STG.E.128", "", "R2", address=BASE + (warp.block * 4 + warp.index) * 512)

    launches = [(kernel("write", 500), 2, writing), (kernel("read", 20), 2, reading(BASE))]
    trace, arch = make_recording(tmp_path, launches).trace, load_arch("h100")
    first, second = map(trace.kernel, trace.launches)
    ran, warmed, footprint = Simulator(arch), Simulator(arch), find_footprint(first, arch, 500, 1 << 30)
    ran.run(first)
    warmed.warm(footprint)
    assert (footprint.lines, footprint.sharing) == (500 * 16, 1)
    traffic = [
        simulator.run(second).metrics["dram_read_bytes"] for simulator in (ran, warmed, Simulator(arch))
    ]
    assert traffic[0] == traffic[1] == pytest.approx(traffic[2] * (1 - 500 * 2048 / (20 * 131_072)))


@pytest.mark.parametrize("preset", ["h100", "h200", "a100"])
@pytest.mark.parametrize("grid, working", [(1, 1), (4, 4), (20, 20), (528, 1), (528, 32)])
def test_a_footprint_leaves_lines_in_the_partition_where_the_first_blocks_ran(
    tmp_path, preset, grid, working
):
    def touching(opcode):
        def program(warp):
            warp.op("IADD3", "R2", "R1")
            if warp.block < working:
                warp.op(opcode, "", "R2", address=BASE + (warp.block * 4 + warp.index) * 4096)

        return program

    launches = [
        (kernel("write", grid), 2, touching("STG.E")),
        (kernel("read", working), 2, touching("LDG.E")),
    ]
    trace, arch = make_recording(tmp_path, launches).trace, load_arch(preset)
    first, second = map(trace.kernel, trace.launches)
    ran, warmed = Simulator(arch), Simulator(arch)
    ran.run(first)
    warmed.warm(find_footprint(first, arch, grid, 1 << 30))
    hits = [simulator.run(second).metrics["l2_read_hits"] for simulator in (ran, warmed)]
    assert hits[0] == hits[1] > 0


@pytest.mark.parametrize("blocks", [32, 132])
def test_the_first_blocks_stand_for_the_whole_launch(tmp_path, blocks):
    shape, arch = kernel("stream", 264, shared_bytes=200_000), load_arch("h100", {"dram.gb_per_second": 500})
    whole = make_recording(tmp_path / "whole", [(shape, 50, reading(BASE, 16))], warmed=False)
    part = make_recording(
        tmp_path / "part",
        [(kernel("stream", blocks, shared_bytes=200_000), 50, reading(BASE, 16))],
        warmed=False,
    )
    traced = part.trace.kernel(Launch(0))
    chunks, instructions = list(traced.chunks()), traced.instructions
    with KernelWriter(traced.path, shape, instructions) as writer:
        for _, data in chunks:
            writer.add_blocks(data)
    expected, found = (
        Samples(recording, arch, 2).simulate([request], lambda _: None)[request]
        for recording, request in ((whole, Request(0, arch)), (part, Request(0, arch, 132)))
    )
    assert found.microseconds == pytest.approx(expected.microseconds, rel=0.05)
    assert found.demand.dram_bytes == pytest.approx(expected.demand.dram_bytes, rel=0.01)


def test_what_has_no_usable_sample_borrows_and_says_so(tmp_path):
    def stuck(warp):
        warp.op("BAR.SYNC", event=Barrier(warp.index, 64))

    work = repeating("DFMA", 500)
    launches = [
        (kernel(name, 4), 10, stuck if name == "stuck" else work)
        for name in ("a", "stuck", "lost", "ncclKernel")
    ]
    _, result = ratio(make_recording(tmp_path, launches, traced=2, planned=[0, 1, 2]), "h100", clock_mhz=990)
    scales = {scale.group.kernel.name: scale for scale in result.scales}
    assert [scales[name].method for name in ("a", "stuck", "lost")] == ["simulated", "borrowed", "borrowed"]
    assert scales["lost"].ratio == scales["a"].ratio > 1.3 and scales["ncclKernel"].ratio == 1
    said = " ".join(caveats.warnings(result))
    assert "25.0% of the measured time is unmatched" in said and "simulated: stuck, lost" in said
    assert "Collectives are not modelled" in said


def test_a_clock_that_the_power_limit_lowered_carries_over_only_to_the_same_chip(tmp_path):
    launch = (kernel("mine", 4), 5, repeating("DFMA", 2000))
    free, held = (make_recording(tmp_path / str(mhz), [launch], clock_mhz=mhz) for mhz in (1980, 990))
    assert ratio(held, "h200")[0] == pytest.approx(1, abs=0.01)
    assert ratio(held, "a100")[0] < 0.62 * ratio(free, "a100")[0]


def test_perfetto_numbers_kernels_of_one_name_as_the_answer_does(tmp_path):
    work = repeating("DFMA", 10)
    launches = [(kernel("void add<1>()", 4), 2, work), (kernel("void add<2>()", 4), 3, work)]
    _, result = ratio(make_recording(tmp_path, launches), "h100")
    write_perfetto(result, tmp_path / "perfetto.json")
    events = json.loads((tmp_path / "perfetto.json").read_bytes())["traceEvents"]
    assert {(one["name"], one["dur"]) for one in events if one["ph"] == "X"} == {("add", 3), ("add #2", 2)}


def test_a_card_with_no_preset_is_simulated_with_its_own_figures():
    arch = arch_of(Device("NVIDIA H20", 90, 78, 1755, 60 << 20, 4023))
    assert (arch.sm.count, arch.clock_mhz, arch.dram.gb_per_second, arch.validated) == (
        78,
        1755,
        4023,
        False,
    )

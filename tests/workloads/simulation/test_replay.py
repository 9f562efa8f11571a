import pytest

from runner import traces as t
from runner.errors import InputError
from runner.simulator import load_arch
from runner.workloads.simulation.planning import choose_arch
from support.foreign_traces import gpucachesim_record, write_accelsim, write_gpucachesim
from support.simulate import build
from support.simulation_job import A, B, made_up_counters, options, simulate, write_three_reads
from support.trace_samples import SHARED_TOTALS


@pytest.fixture
def trace(tmp_path):
    return write_three_reads(tmp_path).folder


@pytest.mark.parametrize(("name", "expected"), SHARED_TOTALS.items())
def test_third_party_traces_give_their_known_totals(shared_data, name, expected):
    folder = shared_data / "traces" / name
    outcome = simulate(load_arch(choose_arch(options(trace=folder))), trace=folder)
    metrics = ("warp_instructions", "thread_instructions", "global_load_requests", "global_store_requests")
    assert (len(outcome["cycles"]), *(sum(outcome[metric].values()) for metric in metrics)) == expected


def test_the_l2_carries_over_unless_it_is_flushed(trace):
    assert simulate(trace=trace)["l2_hit_rate"] == {0: 0, 1: 1, 2: 0}
    assert simulate(trace=trace, flush_caches=True)["l2_hit_rate"] == {0: 0, 1: 0, 2: 0}


@pytest.mark.parametrize(
    "command",
    [t.Copy("host_to_device", B, A, 4096), t.Memset(B, 4096), t.Copy("device_to_device", B, 2 * B, 4096)],
)
def test_what_is_written_from_outside_warms_the_l2(tmp_path, command):
    write_three_reads(tmp_path, command)
    assert simulate(trace=tmp_path)["l2_hit_rate"] == {0: 0, 1: 1, 2: 1}
    assert simulate(trace=tmp_path, flush_caches=True)["l2_hit_rate"][2] == 0


def test_traffic_is_named_by_allocation(trace):
    outcome = simulate(trace=trace)
    assert outcome["allocation_l2_read_sectors"] == {(0, 0): 128, (1, 0): 128, (2, 1): 128}
    assert outcome["allocation_dram_read_bytes"] == {(0, 0): 4096, (1, 0): 0, (2, 1): 4096}


def test_a_launch_that_is_left_out_warms_nothing_and_that_is_said(trace):
    outcome = simulate(trace=trace, kernels="again")
    assert outcome["l2_hit_rate"] == {1: 0}
    assert "leave nothing in the caches" in outcome.said
    assert "leave nothing in the caches" not in simulate(trace=trace, kernels="0-1").said


def test_memory_only_skips_the_arithmetic(trace):
    whole, part = simulate(trace=trace), simulate(trace=trace, memory_only=True)
    assert part["l2_read_sectors"] == whole["l2_read_sectors"]
    assert part["warp_instructions"][0] < whole["warp_instructions"][0] == 96
    assert "leave out the arithmetic" in part.said
    assert not whole.status.warnings


def test_progress_only_grows(trace):
    progress = simulate(trace=trace).progress
    assert progress == sorted(progress)
    assert progress[0] == 0 < progress[-1] <= 1


def test_an_unknown_opcode_gets_one_warning_with_its_count(tmp_path):
    write_accelsim(tmp_path, ["0000 ffffffff 1 R1 FUTURE.X 0 0"], blocks=3)
    (tmp_path / "kernelslist.g").write_text("kernel-1.traceg\n" * 2)
    assert simulate(trace=tmp_path).status.warnings == [
        "Unknown opcodes were given a default cost: FUTURE.X (6 times)."
    ]


def test_a_kernel_file_of_another_trace_is_warned_of(trace, tmp_path):
    assert simulate(trace=trace).status.warnings == []
    other = t.TraceBuilder(tmp_path / "other")
    other.launch(lambda warp: warp.op("EXIT"), name="stranger")
    (other.finish().folder / "kernel-0.msgpack").replace(trace / "kernel-1.msgpack")
    [warning] = simulate(trace=trace).status.warnings
    assert "names another kernel" in warning and "kernel_id 1" in warning


@pytest.mark.parametrize(
    ("size", "blocks", "stores", "opcode", "sums", "warns"),
    [
        (4096, 8, 128, "STG.E", 0, True),
        (4096, 8, 8, "STG.E", 0, False),  # written twice
        (4096, 1, 1024, "STG.E", 0, False),  # by one SM
        (4096, 8, 128, "RED.E.ADD", 0, False),
        (4096, 8, 128, "STG.E", 20_000, False),  # a small part of the kernel's time
        (512 << 10, 64, 1088, "STG.E", 0, False),
    ],
)
def test_stores_that_the_model_makes_far_too_fast_are_warned_of(
    tmp_path, size, blocks, stores, opcode, sums, warns
):
    def program(warp):
        for store in range(stores):
            warp.op(opcode, sources="R2", address=B + (warp.block * stores + store) * 128 % size)
        for _ in range(sums):
            warp.op("FADD", "R1", "R1")

    build(tmp_path, program, blocks, before=[t.Allocate(A, 1 << 20), t.Allocate(B, size)])
    assert ("overwritten again and again" in simulate(trace=tmp_path).said) == warns


@pytest.mark.parametrize(("stride", "warns"), [(0, True), (128, False)])
def test_a_time_that_few_addresses_set_comes_with_a_warning(tmp_path, stride, warns):
    def program(warp):
        for step in range(40):
            warp.op("RED.E.ADD", address=A + (warp.block * 40 + step) * stride, mask=1)

    build(tmp_path, program, 512)
    assert ("depends on their pages" in simulate(trace=tmp_path).said) == warns


def test_a_partial_recording_of_memory_instructions_says_so(tmp_path):
    said = simulate(trace=write_gpucachesim(tmp_path, [gpucachesim_record("EXIT")], blocks=2)).said
    assert "Only memory instructions were recorded" in said
    assert "Blocks are missing" in said


@pytest.mark.parametrize(
    ("count", "exact_share", "words"), [(4, 0.25, "so cycles may be far off"), (96, 0.96875, "for under 5%")]
)
def test_guessed_paths_are_never_silent(tmp_path, count, exact_share, words):
    warp = t.WarpEncoder()
    warp.execute(0, 1, count=count)
    table = [t.Instruction(16 * index, "NOP") for index in range(count)]
    with t.KernelWriter(tmp_path / "kernel-7.msgpack", t.Kernel("k", (1, 1, 1), (32, 1, 1)), table) as writer:
        writer.add_blocks(t.encode_block((0, 0, 0), [warp]))
        writer.totals.guessed_instructions = 3
    t.write_index(tmp_path, [t.Launch(7)], t.Device(), notes=["Stopped at the size limit."])
    outcome = simulate(trace=tmp_path)
    assert outcome["exact_share"] == {7: exact_share}
    assert outcome.status.warnings[0] == "Stopped at the size limit."
    assert f"guessed, {words}" in outcome.status.warnings[1]


def test_a_deadlock_fails_the_job_and_keeps_the_kernels_before_it(tmp_path):
    builder = t.TraceBuilder(tmp_path)
    builder.launch(lambda warp: warp.op("EXIT"))
    builder.launch(
        lambda warp: [warp.op("BAR.SYNC", event=t.Barrier(warp.index, 64)), warp.op("EXIT")], block=64
    )
    builder.finish()
    outcome = simulate(trace=tmp_path)
    assert list(outcome["cycles"]) == [0]
    assert "kernel-1.msgpack" in outcome.status.errors[0]
    assert "warp 1 waits at barrier 1" in outcome.status.errors[0]


def test_stored_counters_stand_beside_the_simulated_figures(trace):
    made_up_counters().save(trace)
    outcome = simulate(trace=trace, validate=True, kernels=0)
    assert outcome["hardware_cycles"] == {0: 1000}
    assert outcome["hardware_kernel_time"] == {0: 0.7}
    assert outcome["hardware_dram_read_bytes"] == {0: 4608}
    assert outcome["cycles_error"] == {0: pytest.approx(outcome["cycles"][0] / 1000 - 1)}
    assert "are from Tesla V100-SXM2" in outcome.said


def test_counters_of_another_cache_state_are_not_used(trace):
    made_up_counters(flush_caches=True).save(trace)
    with pytest.raises(InputError, match=r"It has some for workload\.flush_caches=true"):
        simulate(trace=trace, validate=True)


def test_a_latency_that_the_stall_counts_overrule_is_named():
    def said(overrides):
        return simulate(load_arch("h100", overrides), trace="vector_add").said

    slower = {"pipelines.fp32.latency": 16, "pipelines.fp64.latency": 32}  # it has no FP64
    assert "take the place of arch.pipelines.fp32.latency. " in said(slower)
    assert "stall counts" not in said(slower | {"sm.dependencies": "scoreboard"})
    assert "stall counts" not in said({})


def test_a_gpu_of_ones_own_is_not_called_validated_for_building_on_the_h100(trace):
    assert "has been validated" in simulate(load_arch("h100"), trace=trace).said
    assert "has been validated" not in simulate(load_arch("h100", {"name": "Mine"}), trace=trace).said


@pytest.mark.parametrize(
    ("key", "slip", "meant", "unit"),
    [
        ("clock_mhz", 1.7, 1700, "MHz"),
        ("board.tensor_clock_mhz", 1.7, 0, "MHz"),
        ("dram.gb_per_second", 3.35, 335, "GB/s"),
    ],
)
def test_a_value_in_the_wrong_unit_is_warned_of(trace, key, slip, meant, unit):
    for value in (slip, meant):
        said = simulate(load_arch("h100", {key: value}), trace=trace).said
        assert (f"arch.{key} is in {unit}" in said) == (value == slip)


def test_validating_against_another_gpu_is_warned_of(trace):
    made_up_counters().save(trace)
    assert "different GPUs" in simulate(load_arch("h100"), trace=trace, validate=True).said
    assert "different GPUs" not in simulate(load_arch("v100"), trace=trace, validate=True).said
    for key in ("sm.clock_scale", "l2.clock_scale", "dram.clock_scale"):
        assert f"has arch.{key}=1." in simulate(load_arch("v100", {key: 2}), trace=trace, validate=True).said


def test_validating_says_when_it_changes_who_pays_for_write_backs(trace, tmp_path):
    cleared = write_three_reads(tmp_path / "cleared", t.Memset(B, 4096)).folder
    for folder in (trace, cleared):
        made_up_counters().save(folder)
    assert "write_backs=next_kernel" in simulate(trace=cleared, validate=True).said
    assert "write_backs" not in simulate(trace=cleared, validate=True, write_backs="copy").said
    assert "write_backs" not in simulate(trace=trace, validate=True).said


def test_a_key_that_another_has_turned_off_gets_a_warning():
    assert simulate(load_arch("a100", {"l1.late_load_interval": 5})).status.warnings == [
        "arch.l1.late_load_interval changes nothing where arch.l1.ordered_misses is false."
    ]

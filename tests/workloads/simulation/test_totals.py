import pytest

from runner import traces as t
from runner.results.answer import Answer
from runner.results.display import format_value
from runner.simulator import load_arch
from support.simulate import paper_arch
from support.simulation_job import A, B, reading, simulate, write_three_reads


def tables(outcome):
    return {
        table.title: [dict(zip(table.header, row, strict=True)) for row in table.rows]
        for table in Answer([outcome.status]).blocks
        if not isinstance(table, str)
    }


def test_the_totals_are_the_sums_of_the_selected_launches(tmp_path):
    write_three_reads(tmp_path)
    whole, part = simulate(trace=tmp_path), simulate(trace=tmp_path, kernels="0-1")
    for outcome, last in ((whole, 2), (part, 1)):
        assert outcome["program_cycles"] == {last: sum(outcome["cycles"].values())}
        assert outcome["program_time"] == {last: pytest.approx(sum(outcome["kernel_time"].values()))}
    assert tables(whole)["The whole program, simulated"][0]["launches"] == "3"
    assert tables(part)["The selected launches, simulated"][0]["launches"] == "2"


def test_a_job_that_fails_has_no_total(tmp_path):
    builder = t.TraceBuilder(tmp_path)
    builder.launch(lambda warp: warp.op("EXIT"))
    builder.launch(lambda warp: warp.op("BAR.SYNC", event=t.Barrier(warp.index, 64)), block=64)
    builder.finish()
    outcome = simulate(trace=tmp_path)
    assert outcome["cycles"] and not outcome["program_time"] and not tables(outcome)


def test_many_launches_are_grouped_under_short_names(tmp_path):
    builder = t.TraceBuilder(tmp_path)
    for number in range(12):
        builder.launch(lambda warp: warp.op("EXIT"), name=f"void ns::small{number}<4>(int)")
    for address, block in ((A, 1024), (A, 1024), (B, 32)):
        builder.launch(reading(address), block=block, name="_ZN2ns6gatherIfEEvPT_")
    builder.finish()
    outcome = simulate(trace=tmp_path)
    first, *others, rest = tables(outcome)["Kernels, the longest first"]
    assert (first["kernel"], first["launches"]) == ("gather", "3")
    assert first["cycles"] == f"{sum(outcome['cycles'][launch] for launch in (12, 13, 14)):,}"
    assert first["l2_hit_rate"] == f"{128 / 260:.3g}"  # of all its sectors; the launches' mean is a third
    assert len(others) == 9 and all(row["kernel"].startswith("small") for row in others)
    assert (rest["kernel"], rest["launches"]) == ("(3 others)", "3")


def test_copies_count_towards_the_program_and_transfers_stand_beside_it(tmp_path):
    write_three_reads(tmp_path, t.Memset(A, 4096), t.Copy("host_to_device", B, 0, 4096))
    whole, part = simulate(trace=tmp_path), simulate(trace=tmp_path, kernels="0-1")
    copying = whole["program_copy_time"][2]
    assert copying == pytest.approx(1.5 + 4096 / 64_000)
    assert whole["program_time"][2] == pytest.approx(sum(whole["kernel_time"].values()) + copying)
    assert whole["program_transfer_time"][2] > 1.5
    [shown] = tables(whole)["The whole program, simulated"]
    assert shown["kernel_time"] == format_value(sum(whole["kernel_time"].values()), "us")
    assert not part["program_copy_time"] and not part["program_transfer_time"]


def test_a_total_that_rests_on_copies_says_so(tmp_path):
    write_three_reads(tmp_path, t.Memset(A, 1 << 20))
    [warning] = simulate(trace=tmp_path).status.warnings
    assert warning.startswith("Memsets and copies take over a fifth of program_time")
    assert not simulate(trace=tmp_path, kernels="0-1").status.warnings


def test_the_kernel_after_a_memset_pays_its_write_backs_only_if_asked(tmp_path):
    builder = t.TraceBuilder(tmp_path)
    builder.add(t.Memset(A, 1 << 20))
    builder.launch(lambda warp: reading(B + (warp.block << 12))(warp), grid=64, block=1024)
    builder.finish()
    assert simulate(trace=tmp_path)["dram_write_bytes"] == {0: 0}
    assert simulate(trace=tmp_path, write_backs="next_kernel")["dram_write_bytes"][0] > 50_000


def test_a_kernel_is_not_named_after_its_parameter(tmp_path):
    builder = t.TraceBuilder(tmp_path)
    builder.launch(lambda warp: warp.op("EXIT"), name="_Z6KernelP4NodePi")
    builder.finish()
    assert tables(simulate(trace=tmp_path))["Kernels, the longest first"][0]["kernel"] == "Kernel"


@pytest.mark.parametrize(("launches", "is_said"), [(10, True), (9, False)])
def test_a_long_program_says_what_launching_and_its_set_up_take(tmp_path, launches, is_said):
    builder = t.TraceBuilder(tmp_path)
    builder.add(t.Copy("host_to_device", A, 0, 8_000_000))
    for _ in range(launches):
        builder.launch(lambda warp: warp.op("EXIT"))
    builder.add(t.Copy("device_to_host", 0, A, 8_000_000))
    builder.finish()
    arch = {"launch.latency": 4000, "launch.profiler_share": 0.5, "board.link_gb_per_second": 10}
    said = simulate(paper_arch(arch), trace=tmp_path).said
    assert ("about 100% of program_time is launching: 2 µs each" in said) == is_said
    assert ("Of program_transfer_time, 1 ms comes before the first launch" in said) == is_said


SIMILAR = [
    "void elementwise_kernel<4, MulFunctor<float>>(float*)",
    "void elementwise_kernel<4, MulFunctor<float>>(float*, int)",
    "void elementwise_kernel<4, silu_kernel>(int (&) [4])",
    "a_name_that_is_far_too_long_for_the_first_column_of_a_table",
]


@pytest.mark.parametrize("launch", range(len(SIMILAR)))
def test_a_printed_label_selects_its_kernel_and_stays_the_same(tmp_path, launch):
    builder = t.TraceBuilder(tmp_path)
    for name in SIMILAR:
        builder.launch(lambda warp: warp.op("EXIT"), name=name)
    builder.finish()

    def labels(outcome):
        return {int(row["kernel_id"]): row["kernel"] for row in tables(outcome)["What limits them"]}

    label = labels(simulate(trace=tmp_path))[launch]
    assert labels(simulate(trace=tmp_path, kernels=[label])) == {launch: label}


def test_the_chips_clock_is_not_taken_for_the_sms(tmp_path):
    write_three_reads(tmp_path)
    for key, value, is_said in (("clock_mhz", 1400, True), ("sm.clock_scale", 0.7, False)):
        said = simulate(load_arch("h100", {key: value}), trace=tmp_path).said
        assert ("arch.sm.clock_scale changes the SMs alone" in said) == is_said


@pytest.mark.parametrize(
    ("reason", "is_said"),
    [("the hooks do not give, so their memory traffic", True), ("could not be found", False)],
)
def test_a_trace_that_the_first_release_left_incomplete_is_to_be_recorded_again(tmp_path, reason, is_said):
    write_three_reads(tmp_path)
    notes = [f"Launch 1: the kernel has tensor-map stores whose addresses {reason}"]
    t.write_index(tmp_path, t.open_trace(tmp_path).commands, t.Device(), notes=notes)
    assert ("Record it again" in simulate(trace=tmp_path).said) == is_said

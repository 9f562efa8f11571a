"""Which charts a run gets, and what they say."""

import io
import itertools
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.results.display import format_value
from runner.results.report import Report, tables
from runner.results.report.charts import Bars, Distributions, Lines, Parity, Shares
from runner.results.report.drawing import draw
from runner.results.report.page import render
from runner.results.run import open_run
from support.generated_runs import write_job, write_timings

MIB = 1 << 20


def charts(run, kind):
    found = [
        chart
        for section in Report([open_run(run)]).sections
        for gallery in section.galleries
        for chart in gallery.charts
        if isinstance(chart, kind)
    ]
    assert found, f"no {kind.__name__}"
    return found


def texts(chart):
    colors = dict.fromkeys(chart.legend, "#000000")
    return {text.strip() for text in ElementTree.fromstring(draw(chart, colors, "c")).itertext()}


def test_a_summary_row_is_the_median_over_processes(tmp_path):
    for repeat, samples in enumerate([[1, 2, 3], [10, 20, 30], [4] * 100]):
        write_job(tmp_path, [("call", samples, {})], repeat=repeat)
    (row,) = Report([open_run(tmp_path)]).summary.itertuples()
    assert (row.p50, row.p50_min, row.p50_max, row.repeats, row.samples) == (4, 2, 20, 3, 106)


def test_latency_against_size_has_a_line_for_each_thread_count(tmp_path):
    for threads in (1, 4):
        medians = {size * MIB: size * threads for size in (2, 16, 128)}
        write_timings(tmp_path, medians, repeats=2, noise=0, config={"threads": threads})
    (chart,) = charts(tmp_path, Lines)
    assert (chart.axis.name, chart.legend) == ("size_bytes", ["1 thread", "4 threads"])
    np.testing.assert_allclose(chart.series["4 threads"]["p50"], [8, 64, 512], rtol=0.01)
    assert {"2 MiB", "128 MiB", "10 µs", "100 µs"} <= texts(chart)


def test_scaling_leads_with_throughput_and_a_flat_median_does_not_hide_the_waits(tmp_path):
    for threads, wait in ((1, 10), (8, 1010)):
        records = [("call", [10] * 9 + [wait], {}), ("throughput", [5000 / threads], {"unit": "1/s"})]
        write_job(tmp_path, records, config={"threads": threads})
    throughput, call = charts(tmp_path, Lines)
    assert throughput.finding.startswith("5k/s at 1 thread, 625/s at 8 threads")
    assert call.finding.endswith("(level). Heavy tail: the mean is 110 µs for 8 threads.")


def test_distributions_keep_processes_apart_and_need_no_samples(tmp_path):
    for repeat, median in enumerate([16, 39]):
        write_job(tmp_path, [("call", np.linspace(-1, 1, 101) + median, {})], repeat=repeat)
    (chart,) = charts(tmp_path, Distributions)
    assert sorted(np.interp(0.5, chart.levels, curve) for curve in chart.series[""]) == pytest.approx(
        [16, 39]
    )
    for path in tmp_path.glob("jobs/*/samples.parquet"):
        path.unlink()
    assert "27.5 µs" in render(Report([open_run(tmp_path)]))


def test_choices_get_bars_and_a_winner(tmp_path):
    for repeat in range(2):
        timed = [
            ("allocate", [300], {"allocator": "malloc"}),
            ("allocate", [2 + repeat], {"allocator": "pool", "release_threshold": 0}),
            ("allocate", [6], {"allocator": "cupy", "timer": "python"}),
        ]
        rates = [
            ("rate", [value], {"allocator": name, "unit": "1/s"})
            for name, value in (("malloc", 5), ("cupy", 50))
        ]
        write_job(tmp_path, timed + rates, repeat=repeat)
    times, rate = charts(tmp_path, Bars)
    assert times.categories == ["malloc", "pool", "cupy †"]
    assert times.finding.startswith("Lowest: pool, 2.5 µs. Highest: malloc, 300 µs (120")
    assert rate.finding.startswith("Highest: cupy, 50/s")
    assert "Timed through Python" in Report([open_run(tmp_path)]).markdown()


def test_a_win_within_the_spread_of_processes_is_called_level(tmp_path):
    for repeat, (first, second) in enumerate([(10, 11), (14, 15)]):
        write_job(
            tmp_path, [("call", [first], {"way": "a"}), ("call", [second], {"way": "b"})], repeat=repeat
        )
    assert "(level with b)" in charts(tmp_path, Bars)[0].finding


def test_the_best_point_inside_a_sweep_is_named_and_sizes_are_told_from_counts(tmp_path):
    for chunk, cost in ((2, 9), (8, 3), (32, 7)):
        job = {"config": {"workload.chunk": chunk * MIB}, "size_keys": ["workload.chunk"]}
        write_job(tmp_path / "sizes", [("build", [cost], {})], **job)
        write_job(tmp_path / "counts", [("build", [cost], {})], config={"workload.batch_size": chunk * MIB})
    assert charts(tmp_path / "sizes", Lines)[0].finding.endswith("Best: 3 µs at 8 MiB.")
    assert charts(tmp_path / "counts", Lines)[0].finding.endswith("at batch_size 8,388,608.")


def test_the_point_of_no_further_gain_holds_for_every_line(tmp_path):
    for ways, first, second in ((1, 900, 500), (2, 400, 300), (4, 400, 101), (8, 399, 100)):
        records = [
            ("cycles", [value], {"kernel_id": n, "unit": "cycles"}) for n, value in enumerate((first, second))
        ]
        write_job(tmp_path, records, config={"arch.ways": ways})
    assert charts(tmp_path, Lines)[0].finding.endswith(
        "From arch.ways 4 on, each line is within 2% of its best."
    )


@pytest.mark.parametrize(("better", "values"), [("lower", (1025, 1015, 1000)), ("higher", (975, 985, 1000))])
def test_a_gentle_slope_has_no_point_of_no_further_gain(tmp_path, better, values):
    for ways, value in zip((1, 2, 4), values, strict=True):
        write_job(
            tmp_path, [("score", [value], {"unit": "count", "better": better})], config={"arch.ways": ways}
        )
    assert "at arch.ways 4" in charts(tmp_path, Lines)[0].finding
    assert "each line is within" not in charts(tmp_path, Lines)[0].finding


@pytest.fixture
def simulated(tmp_path):
    for name, parameters in (("h100", 132), ("a100", 108)):
        records = []
        for number, (kernel, cycles) in enumerate([("copy", 1000), ("copy", 4000), ("sum(int*)", 2000)]):
            case = {"kernel_id": number, "kernel": kernel, "exact": True}
            values = {"cycles": cycles * 1.1, "hardware_cycles": cycles, "stall_memory": 30, "stall_math": 10}
            records += [(metric, [value], case | {"unit": "cycles"}) for metric, value in values.items()]
            records += [
                ("sectors", [n + 1], case | {"unit": "count", "allocation": f"#{n}"}) for n in range(2)
            ]
        config = {"device": "simulated", "arch": name, "arch.sms": parameters, "arch.l2.size": parameters * 7}
        write_job(tmp_path, records, config=config)
    return tmp_path


def test_a_preset_is_one_axis_and_detail_rows_go_apart(simulated):
    totals, detail = Report([open_run(simulated)]).parts
    assert [axis.name for axis in totals.independent_axes()] == ["kernel_id", "arch"]
    assert (detail.title, set(detail.table["metric"])) == ("by allocation", {"sectors"})
    bars = charts(simulated, Bars)[0]
    assert (bars.categories, sorted(bars.legend)) == (["0: copy", "1: copy", "2: sum"], ["a100", "h100"])
    assert "4,400" in texts(bars) and re.match(r".100 is 1. .100, in the geometric mean", bars.finding)


def test_simulated_against_measured(simulated):
    (chart,) = charts(simulated, Parity)
    assert chart.finding.startswith("Mean absolute error 10.0% over 6.")
    np.testing.assert_allclose(chart.simulated, chart.measured * 1.1)
    assert {"simulated", "measured"} <= texts(chart)


def test_kernel_time_is_not_judged_by_the_profilers(tmp_path):
    values = {"cycles": 1100, "hardware_cycles": 1000, "kernel_time": 2, "hardware_kernel_time": 3.4}
    case = {"kernel_id": 0, "exact": True}
    records = [
        (name, [one], case | {"unit": "us" if "time" in name else "cycles"}) for name, one in values.items()
    ]
    write_job(tmp_path, records, config={"device": "simulated"})
    assert [chart.title for chart in charts(tmp_path, Parity)] == ["cycles"]


def test_stalls_are_shares(simulated):
    (chart,) = charts(simulated, Shares)
    assert chart.shares.drop_duplicates().to_dict("records") == [{"memory": 0.75, "math": 0.25}]
    assert "75%" in texts(chart)


@pytest.mark.parametrize("change", [{"gpu_name": "Other"}, {"driver_version": "2"}, {"had_company": True}])
def test_unlike_conditions_are_never_pooled(tmp_path, change):
    write_job(tmp_path, [("call", [1], {})])
    write_job(tmp_path, [("call", [9], {})], repeat=1, provenance=change)
    report = Report([run := open_run(tmp_path)])
    assert list(report.summary["p50"]) == [1, 9] and run.doubts()
    assert [axis.name for axis in report.parts[0].independent_axes()] == list(change)


def test_several_runs_stand_side_by_side(tmp_path):
    old = write_timings(tmp_path / "old", {MIB: 1, 2 * MIB: 2, 4 * MIB: 3}, repeats=1)
    new = shutil.copytree(old, tmp_path / "new")
    assert Report([open_run(old), open_run(new)]).sections[0].galleries[0].charts[0].legend == ["old", "new"]


def test_a_wide_sweep_keeps_the_best_choices_and_says_what_it_leaves_out(tmp_path, monkeypatch):
    grid = itertools.product(range(3), range(11), range(7))
    write_job(
        tmp_path, [("call", [1 + x + y], {"x": x, "way": f"w{y}", "kind": f"k{z}"}) for x, y, z in grid]
    )
    monkeypatch.setattr("runner.results.report.MAX_CHARTS", 5)
    (section,) = Report([open_run(tmp_path)]).sections
    assert (sum(len(gallery.charts) for gallery in section.galleries), section.charts_left_out) == (5, 2)
    assert "6 of 7" in section.galleries[0].explanation
    chart = section.galleries[0].charts[0]
    assert (chart.omitted, chart.legend) == ("10 of 11 are drawn.", [f"w{y}" for y in range(10)])


cells = st.one_of(st.none(), st.integers(-2, 3), st.sampled_from([0.5, 1e-9, 1 << 40]))
names = st.one_of(st.none(), st.text(max_size=3))
records = st.tuples(
    st.sampled_from(
        [("call", "us"), ("hardware_call", "us"), ("stall_a", "ratio"), ("stall_b", "ratio"), ("n", "B")]
    ),
    st.lists(st.sampled_from([0, -3, 1e-7, 1, 1.0001, 5e12]), min_size=1, max_size=2),
    st.fixed_dictionaries({"x": cells, "name": names, "size_bytes": st.sampled_from([None, 0, 4096, 4097])}),
)


@settings(max_examples=10)
@given(st.lists(records, min_size=1, max_size=8))
def test_whatever_a_plugin_records_is_drawn_and_tabulated(tmp_path_factory, recorded):
    run = tmp_path_factory.mktemp("run")
    write_job(
        run, [(metric, values * 20, case | {"unit": unit}) for (metric, unit), values, case in recorded]
    )
    report = Report([opened := open_run(run)])
    page = render(report)
    assert sum(len(tables.details(part)[0]) for part in report.parts) == len(opened.rows)
    assert all(format_value(row.p50, row.unit) in page for row in opened.rows.itertuples())


@pytest.mark.parametrize("name", ["run", "repeats", "samples"])
def test_a_workloads_column_is_not_lost_to_one_of_the_summarys(tmp_path, name):
    write_job(tmp_path, [("call", [number] * 3, {name: number}) for number in (10, 20)])
    summary = Report([open_run(tmp_path)]).summary
    assert summary[[f"case_{name}", "repeats", "samples"]].values.tolist() == [[10, 1, 3], [20, 1, 3]]


def test_a_jobs_settings_are_held_once_and_still_reach_the_charts_and_the_csv(tmp_path):
    for run, sizes in (("a", (1, 2)), ("b", (2, 3))):
        for size in sizes:
            records = [("call", size * kernel, {"kernel_id": kernel}) for kernel in (1, 10)]
            write_job(tmp_path / run, records, config={"arch.l2.size": size, "workload.mode": "x"})
    runs = [open_run(tmp_path / run) for run in "ab"]
    assert "arch.l2.size" not in runs[0].rows and len(runs[0].settings) == 2
    report = Report(runs)
    (part,) = report.parts
    sizes = [part.axes["arch.l2.size"].values[code] for code in part.codes["arch.l2.size"]]
    assert list(report.summary["kernel_id"] * sizes) == list(part.table["p50"])
    table = pd.read_csv(io.StringIO("".join(report.csv())))
    assert len(table) == 8 and (table["arch.l2.size"] * table["kernel_id"] == table["p50"]).all()
    assert set(table["workload.mode"]) == {part.fixed["workload.mode"]} == {"x"}

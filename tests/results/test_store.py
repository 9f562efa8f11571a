import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runner
from runner.device import Host
from runner.results.recorder import FROM_UNIT, JobColumns, Recorder, _by_thread
from runner.results.schema import format_case, parse_case
from runner.results.status import read_commands, read_statuses
from runner.results.store import write_merged
from runner.timing import CallProgram, nothing

VERSION_1 = Path(__file__).with_name("run_v1")


def recorder_for(number=0, workload="w", config=None):
    config = config or {}
    values = {"job_id": f"{number:016x}", "repeat": 0, "workload": workload, **config}
    return Recorder(JobColumns(values, {key: type(value) for key, value in config.items()}, config, None))


def add(recorder, values, metric="m", unit="us", **case):
    return recorder.add(metric, values, unit, FROM_UNIT, False, None, case)


def store(run, number, workload="w", config=None, **case):
    recorder = recorder_for(number, workload, config)
    add(recorder, [1, 2, 3], **case)
    (folder := run / "jobs" / f"{number:016x}").mkdir(parents=True)
    recorder.write(folder, {})


@settings(max_examples=30)
@given(
    st.lists(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=6), min_size=1, max_size=4)
)
def test_every_sample_is_kept_and_the_summary_is_of_the_samples(tmp_path_factory, by_thread):
    expected = [(t, i, v) for t, row in enumerate(by_thread) for i, v in enumerate(row) if not np.isnan(v)]
    recorder, folder = recorder_for(), tmp_path_factory.mktemp("job")
    assert add(recorder, by_thread) == bool(expected)
    if not expected:
        return
    recorder.write(folder, {})
    samples = pd.read_parquet(folder / "samples.parquet")
    assert list(samples[["thread", "iteration", "value"]].itertuples(index=False, name=None)) == expected
    (row,) = runner.load(folder).to_dict("records")
    described = samples.value.describe(percentiles=[0.5, 0.95, 0.99])
    ours = [row[name] for name in ("count", "mean", "std", "min", "p50", "p95", "p99", "max")]
    assert ours == pytest.approx(described.tolist(), nan_ok=True, abs=1e-5)


def test_recording_again_appends_and_later_changes_to_the_array_do_not_count(tmp_path):
    recorder, values = recorder_for(), np.array([1.0, 2.0])
    add(recorder, values)
    values += 10
    add(recorder, values)
    recorder.write(tmp_path, {})
    samples = runner.load(tmp_path, samples=True)
    assert samples[["iteration", "value"]].values.tolist() == [[0, 1], [1, 2], [2, 11], [3, 12]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": 1}, "reserved"),
        ({"threads": 2}, "reserved"),
        ({"unit": "ms"}, "unit"),
        ({"a b": 1}, "column name"),
    ],
)
def test_what_would_mislabel_a_row_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        add(recorder_for(), 1, **arguments)


@given(st.dictionaries(st.from_regex(r"[a-z_.]+", fullmatch=True), st.text()))
def test_any_text_survives_in_a_case_string(values):
    assert parse_case(format_case(values)) == values


def test_integers_stay_integers_beside_nulls_and_clashing_types_are_qualified(tmp_path):
    store(tmp_path, 1, "a", {"workload.n": 2**53 + 1, "workload.mode": 1}, size_bytes=8)
    store(tmp_path, 2, "b", {"workload.mode": "fast"})
    write_merged(tmp_path)
    for rows in (pd.read_parquet(tmp_path / "results.parquet"), runner.load(tmp_path)):
        assert rows["workload.n"].tolist() == [2**53 + 1, pd.NA]
        assert rows.size_bytes.dtype == "Int64"
        assert (rows["a.workload.mode"][0], rows["b.workload.mode"][1]) == (1, "fast")


def test_load_sees_jobs_that_ended_after_the_last_merge(tmp_path):
    store(tmp_path, 1)
    write_merged(tmp_path)
    store(tmp_path, 2)
    assert len(runner.load(tmp_path)) == 2
    assert len(runner.load(tmp_path, samples=True)) == 6


def test_the_only_jobs_file_is_copied_until_it_changes(tmp_path):
    store(tmp_path, 1)
    write_merged(tmp_path)
    merged, own = tmp_path / "results.parquet", next(tmp_path.glob("jobs/*/results.parquet"))
    assert merged.read_bytes() == own.read_bytes() and not merged.samefile(own)
    shutil.rmtree(own.parent)
    store(tmp_path, 1, name="again")
    assert runner.load(tmp_path).name.tolist() == ["again"]
    write_merged(tmp_path)
    assert pd.read_parquet(merged).name.tolist() == ["again"]


def test_a_merged_file_opens_without_its_jobs(tmp_path):
    store(tmp_path, 1)
    write_merged(tmp_path)
    shutil.rmtree(tmp_path / "jobs")
    assert len(runner.load(tmp_path)) == len(runner.load(tmp_path / "results.parquet")) == 1


def test_missing_foreign_damaged_and_newer_files_are_named(tmp_path):
    store(tmp_path, 1)
    table = pq.read_table(next(tmp_path.glob("jobs/*/results.parquet")))
    pq.write_table(table.replace_schema_metadata({"runner_format_version": "99"}), tmp_path / "newer.parquet")
    pq.write_table(table.replace_schema_metadata({}), tmp_path / "foreign.parquet")
    (tmp_path / "damaged.parquet").write_bytes(b"PAR1")
    causes = {
        "newer": "Upgrade",
        "foreign": "no format version",
        "damaged": "not a readable",
        "absent": "not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(runner.InputError, match=f"{name}.*{cause}"):
            runner.load(tmp_path / f"{name}.parquet")


def test_a_run_of_format_version_1_opens_whole():
    rows, samples = runner.load(VERSION_1), runner.load(VERSION_1, samples=True)
    pd.testing.assert_frame_equal(rows, runner.load(VERSION_1 / "results.parquet"))
    assert (len(rows), len(samples)) == (9, 8 * 2 * 3 + 1)
    assert set(rows.size_bytes) == {1 << 20}
    assert rows.set_index("metric")["p50"]["mmap"] == samples[samples.metric == "mmap"].value.median()
    assert [status.state for status in read_statuses(VERSION_1)] == ["done"]
    assert read_commands(VERSION_1)[0]["job_ids"] == [rows.job_id[0]]


def test_a_read_only_view_is_copied_but_native_timings_are_not(tmp_path):
    recorder, reused = recorder_for(), np.array([1.0, 2.0])
    view = reused.view()
    view.flags.writeable = False
    add(recorder, view)
    reused[:] = 7
    recorder.write(tmp_path, {})
    assert runner.load(tmp_path, samples=True).value.tolist() == [1, 2]

    program = CallProgram(Host())
    program.call(nothing()(), timed="call")
    times = program.run(iters=3)["call"]
    assert np.shares_memory(_by_thread(times, "call")[0], times)


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        (pd.DataFrame([[10, 20], [30, 40]]), [10, 20, 30, 40]),
        (pd.Series([5, 6], index=[1, 2]), [5, 6]),
        (np.ma.masked_greater([1, 10**9, 3], 100), [1, 3]),
        (np.ma.masked_greater([[1, 10**9], [3, 4]], 100), [1, 3, 4]),
        ((value for value in (1, None, 2)), [1, 2]),
    ],
)
def test_the_values_are_stored_and_never_labels_or_masked_ones(tmp_path, values, stored):
    add(recorder := recorder_for(), values)
    recorder.write(tmp_path, {})
    assert runner.load(tmp_path, samples=True).value.tolist() == stored


@pytest.mark.parametrize("values", [{1: 10.0}, np.array([1], "timedelta64[ms]"), np.array([1j])])
def test_what_would_become_other_numbers_is_refused(values):
    with pytest.raises(TypeError, match="the samples of m are"):
        add(recorder_for(), values)


def test_a_damaged_job_comes_with_the_remedy(tmp_path):
    store(tmp_path, 1)
    next(tmp_path.glob("jobs/*/results.parquet")).write_bytes(b"PAR1")
    with pytest.raises(runner.InputError, match=r"Delete .*/jobs/0+1, and resuming"):
        write_merged(tmp_path)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "é", None]),
            st.sampled_from("xyz"),
            st.integers(-9, 9) | st.floats(-9, 9) | st.lists(st.floats(-9, 9), min_size=1, max_size=3),
        ),
        min_size=1,
        max_size=20,
    )
)
def test_plain_numbers_and_samples_mix_in_any_order_and_across_groups(tmp_path_factory, records):
    recorder, run, expected = recorder_for(), tmp_path_factory.mktemp("run"), {}
    for name, metric, values in records:
        add(recorder, values, metric, name=name)
        expected.setdefault((name or "", metric), []).extend(np.atleast_1d(values).tolist())
    (folder := run / "jobs" / ("0" * 16)).mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("recorder._SAMPLES", "recorder.ROWS", "parquet.ROWS", "store.ROWS"):
            patch.setattr(f"runner.results.{name}_PER_GROUP", 2)
        recorder.write(folder, {})
        write_merged(run)
    rows, samples = pd.read_parquet(run / "results.parquet"), runner.load(run, samples=True)
    names = rows["name"].fillna("") if "name" in rows else [""] * len(rows)
    assert list(zip(names, rows.metric, strict=True)) == list(expected)
    for row, values in zip(rows.to_dict("records"), expected.values(), strict=True):
        own = samples[(samples.case == row["case"]) & (samples.metric == row["metric"])]
        assert (own.value.tolist(), own.iteration.tolist()) == (values, list(range(len(values))))
        assert (row["count"], row["min"], pd.isna(row["std"])) == (len(values), min(values), len(values) == 1)
        assert (row["mean"], row["p50"]) == pytest.approx((np.mean(values), np.median(values)))

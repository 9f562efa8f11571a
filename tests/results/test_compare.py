import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from runner.results.compare import compare
from runner.results.compare.tables import readable
from support.generated_runs import in_memory, noisy_medians


def only_row(base, new, threshold=None, **meaning):
    result = compare(in_memory([base], **meaning), in_memory([new], **meaning), threshold=threshold)
    return result.table.iloc[0], result.status


def test_identical_distributions_rarely_raise_an_alarm():
    random = np.random.default_rng(1)
    alarms = {"default": 0, "no threshold": 0}
    for _ in range(60):
        table = compare(in_memory(noisy_medians(random)), in_memory(noisy_medians(random))).table
        alarms["default"] += table["verdict"].isin(["slower", "faster"]).any()
        alarms["no threshold"] += (table["low"] > 1).any()
    assert max(alarms.values()) <= 0.05 * 60, alarms


def test_a_slowdown_of_one_case_by_a_quarter_is_found():
    random = np.random.default_rng(2)
    found = 0
    for trial in range(40):
        slowed = noisy_medians(random)
        slowed[trial % 20] *= 1.25
        result = compare(in_memory(noisy_medians(random)), in_memory(slowed))
        found += result.status == 1 and list(np.flatnonzero(result.table["verdict"] == "slower")) == [
            trial % 20
        ]
    assert found >= 0.9 * 40


@pytest.mark.parametrize("repeats", [3, 5, 10, 25])
def test_intervals_are_yuens_at_the_corrected_level(repeats):
    random = np.random.default_rng(repeats)
    base, new = noisy_medians(random, 4, repeats), noisy_medians(random, 4, repeats + 1, noise=0.1)
    table = compare(in_memory(base), in_memory(new)).table
    expected = stats.ttest_ind(np.log(new), np.log(base), axis=1, equal_var=False, trim=0.1)
    low, high = np.exp(expected.confidence_interval(1 - 0.05 / 4))
    np.testing.assert_allclose(table[["low", "high"]].to_numpy().T, [low, high])


def test_one_wild_process_does_not_hide_a_regression():
    base = np.linspace(9.8, 10.2, 10)
    row, status = only_row(base, [*base[:-1] * 1.25, 400])
    assert (row.verdict, status) == ("slower", 1)
    assert row.ratio == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("better", "factor", "verdict", "status"),
    [
        ("lower", 2, "slower", 1),
        ("lower", 0.5, "faster", 0),
        ("higher", 2, "faster", 0),
        ("higher", 0.5, "slower", 1),
        (None, 2, "changed", 0),
        ("lower", 1.01, "same", 0),
    ],
)
def test_the_verdict_follows_the_metrics_direction(better, factor, verdict, status):
    base = np.array([100, 100.5, 101, 99.5])
    row, found = only_row(base, base * factor, better=better, unit="1/s")
    assert (row.verdict, found) == (verdict, status)


@pytest.mark.parametrize(("threshold", "verdict"), [(None, "slower"), (0.1, "inconclusive"), (0.2, "same")])
def test_the_threshold_is_the_smallest_change_that_matters(threshold, verdict):
    base = np.array([100, 100.5, 101, 99.5])
    assert only_row(base, base * 1.1, threshold)[0].verdict == verdict


@pytest.mark.parametrize(
    ("base", "new", "threshold", "verdict"),
    [
        (10**12, 10**12 + 1, None, "slower"),
        (1000, 999, None, "faster"),
        (1000, 1000, None, "same"),
        (1000, 1010, 0.02, "same"),
        (0, 0, None, "same"),
        (0, 1, 0.5, "slower"),
        (1, 0, None, "faster"),
        (-5, -4, None, "slower"),
    ],
)
def test_deterministic_metrics_are_compared_exactly(base, new, threshold, verdict):
    row, status = only_row([base], [new], threshold, unit="cycles", exact=True)
    assert (row.verdict, status) == (verdict, int(verdict == "slower"))
    assert (row.base, row.new) == (base, new)


def test_a_metric_that_claims_to_be_exact_but_varies_is_treated_as_noisy():
    row, status = only_row([100, 104, 96], [101, 105, 97], unit="cycles", exact=True)
    assert (row.exact, row.verdict, status) == (False, "inconclusive", 0)


@pytest.mark.parametrize(("base", "new"), [([1], [100]), ([1, 1.01], [1, 1.01]), ([1, 1.01, 1.02], [1])])
def test_too_few_repeats_neither_pass_nor_raise_an_alarm(base, new):
    row, status = only_row(base, new)
    assert (row.verdict, status) == ("inconclusive", 3)
    assert "too few repeats" in row.reason


def test_intervals_that_say_nothing_do_not_pass():
    row, status = only_row([10, 30, 100], [20, 45, 150])
    assert (row.verdict, status) == ("inconclusive", 3)


def test_a_regression_outranks_missing_evidence():
    assert compare(in_memory([[1, 1.01, 1.02], [5]]), in_memory([[2, 2.01, 2.02], [5]])).status == 1


def test_an_incidental_timing_does_not_block_deterministic_evidence():
    run = in_memory([[1000]], unit="cycles", exact=True)
    run.rows = pd.concat([run.rows, in_memory([[7]], better=None).rows.assign(metric="wall_time")])
    assert compare(run, run).status == 0


def test_one_tick_of_a_coarse_clock_is_no_regression():
    assert only_row([0.02] * 5, [0.03] * 5)[0].verdict == "inconclusive"
    assert only_row([20] * 5, [30] * 5)[0].verdict == "slower"


@pytest.mark.parametrize("change", [{"timer": "python"}, {"unit": "cycles"}, {"better": "higher"}])
def test_measurements_taken_in_different_ways_are_not_judged(change):
    result = compare(in_memory([[1, 1.01, 1.02]]), in_memory([[2, 2.01, 2.02]], **change))
    assert result.status == 3
    assert next(iter(change)) in result.table["reason"].iloc[0]


def test_values_around_zero_are_judged_by_their_difference():
    row, _ = only_row([-10, -10.1, -9.9], [10, 10.1, 9.9], unit="count")
    assert (row.verdict, row.base, row.new) == ("slower", pytest.approx(-10), pytest.approx(10))
    assert only_row([0, 0, 0], [0, 0, 0], unit="count")[0].verdict == "same"
    assert only_row([0, 0, 0], [0, 1, 0], unit="count")[0].verdict == "inconclusive"


sides = st.lists(st.floats(1e-3, 1e9), min_size=1, max_size=12)


@settings(max_examples=10)
@given(sides, sides)
def test_swapping_the_runs_inverts_the_answer(base, new):
    (forward, _), (backward, _) = only_row(base, new), only_row(new, base)
    assert forward.ratio * backward.ratio == pytest.approx(1)
    assert backward.verdict == {"slower": "faster", "faster": "slower"}.get(forward.verdict, forward.verdict)
    assert forward.verdict != "inconclusive" or forward.reason


def test_a_changed_default_is_listed_but_a_moved_input_file_is_not():
    runs = [in_memory([[1, 2, 3]]), in_memory([[1, 2, 3]])]
    for run, nodes, path in zip(runs, (10, 1000), ("/a/log", "/b/log"), strict=True):
        options = {"workload.nodes": nodes, "workload.mode": "x", "workload.trace": path}
        run.rows = run.rows.assign(case="workload.trace=log@1234abcd", **options)
    assert compare(*runs).environment == {"workload.nodes": ("10", "1000")}


@pytest.mark.parametrize(
    ("unit", "base", "new", "shown"),
    [
        ("us", 3.0085038, 3.0069027, ["3.009 µs", "3.007 µs"]),
        ("us", 3.499, 3.501, ["3.499 µs", "3.501 µs"]),
        ("B", 1 << 30, (1 << 30) + 1, ["1,073,741,824 B", "1,073,741,825 B"]),
    ],
)
def test_exact_values_that_look_alike_get_the_digits_that_tell_them_apart(unit, base, new, shown):
    table = compare(*(in_memory([[value]], unit=unit, exact=True) for value in (base, new))).table
    assert readable(table, {}).loc[:, ["base", "new"]].iloc[0].tolist() == shown

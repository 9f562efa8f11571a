import json
import re
import subprocess

import pytest

import runner
from runner.errors import InputError
from runner.sweep.plan import make_plan
from runner.sweep.repeats import Result, endings, repeat_until_sure
from support.cli import run_runner
from support.stopping_trials import comparisons

PLUGIN = """
import dataclasses, runner

@dataclasses.dataclass
class Options:
    noise: float = 0.0

@runner.register("noisy", Options, uses=[])
def noisy(options, job):
    job.record("call", 100 + options.noise * (-1) ** job.repeat, unit="us")
    job.record("steps", job.repeat + 1, unit="count")
"""


def sweep(folder, *keys):
    (folder / "noisy.py").write_text(PLUGIN)
    keys = ["workload=noisy", "repeats=auto", *keys, "-m", "output=run"]
    return run_runner(*keys, cwd=folder, RUNNER_PLUGINS="noisy.py")


def test_only_noisy_jobs_get_more_repeats_and_they_resume(tmp_path):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-C", tmp_path]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "first", "--allow-empty"], check=True)
    keys = ["workload.noise=0.1,1"]
    said = sweep(tmp_path, *keys, "repeats_seconds=1e-6", "label=first")
    assert (
        "the budget of 1e-06 s (repeats_seconds) ended workload=noisy workload.noise=1 after 1 repeat" in said
    )
    said = sweep(tmp_path, *keys, "label=second")
    assert (
        "2 of 2 jobs are already done" in said
        and "2 jobs reached a precision of 1%, in 5 to 7 repeats" in said
    )
    rows = runner.load(tmp_path / "run").query("metric == 'call'")
    assert rows["workload.noise"].tolist() == [0.1, 1, 0.1, 1, 1, 0.1, 1, 0.1, 0.1, 1, 1, 1]
    assert rows.label.tolist() == ["first"] * 2 + ["second"] * 10
    assert set(rows.git_commit) == {subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()}
    assert json.loads((tmp_path / "run/run.json").read_text())["commands"][-1]["stopped_when_sure"]


def endings_of(medians, *keys):
    """`medians` gives a job's, or None if it failed."""
    plan = make_plan(["workload=vmm", "device=host", "threads=1,2", "repeats=auto", *keys])

    def read(spec):
        found = medians(spec.config["threads"], spec.repeat)
        return None if found is None else Result(1, found)

    return endings(
        repeat_until_sure(plan.jobs, plan.options.paired, lambda _: not plan.options.fail_fast, read)
    )


def swinging(threads, repeat):
    return {("call", ""): threads * (100 + 30 * (-1) ** repeat)}


@pytest.mark.parametrize(("seconds", "sizes"), [(20, [4, 2, 3, 5, 5]), (12, [4, 2, 3, 2])])
def test_a_cluster_gets_growing_batches_that_keep_to_the_budget(seconds, sizes):
    plan = make_plan(["workload=vmm", "device=host", "repeats=auto", f"repeats_seconds={seconds}"])
    launched = []
    [group] = repeat_until_sure(
        plan.jobs,
        None,
        lambda specs: launched.append([spec.repeat for spec in specs]) or True,
        lambda spec: Result(1, swinging(1, spec.repeat)),
        in_batches=True,
    )
    assert list(map(len, launched)) == sizes and len(group.rounds) == seconds
    assert [repeat for batch in launched for repeat in batch] == list(range(1, seconds))


def test_pairs_need_only_a_precise_ratio():
    assert endings_of(swinging, "paired=threads") == [
        "repeats=auto: 2 jobs reached a precision of 1%, in 5 repeats."
    ]


@pytest.mark.parametrize(
    ("medians", "key", "ending"),
    [
        (swinging, "repeats_seconds=12", "12 s (repeats_seconds) ended .* 6 repeats, with call within 42.7%"),
        (swinging, "fail_fast=true", "fail_fast ended .* after 1 repeat.$"),
        (
            lambda _, repeat: swinging(1, 0) if repeat < 2 else None,
            "jobs=1",
            "a failure ended .* 2 repeats.$",
        ),
        (lambda *_: {}, "jobs=1", "2 jobs had no noisy metric with a better direction, in 1 repeat"),
    ],
)
def test_what_ended_the_repeats_is_named(medians, key, ending):
    assert re.search(ending.replace("(", r"\(").replace(")", r"\)"), endings_of(medians, key)[-1])


def test_partners_run_together_and_each_goes_first_as_often():
    keys = ["workload=vmm", "device=host", "threads=1,2", "iters=5,6,7", "repeats=8", "paired=threads"]
    jobs = make_plan(keys).jobs
    pairs = list(zip(jobs[::2], jobs[1::2], strict=True))
    assert all(
        (one.repeat, one.config["iters"]) == (other.repeat, other.config["iters"]) for one, other in pairs
    )
    for repeats in (4, 6, 8):
        assert sum(one.config["threads"] == 1 for one, _ in pairs[: 3 * repeats]) == 3 * repeats / 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("threads=1,2 paired=thread", "Did you mean threads"),
        ("paired=threads", "Write threads=A,B"),
        ("repeats=auto wait=false", "wait=false"),
        ("repeats=auto repeats_precision=tight", "repeats_precision"),
        ("iters=auto iters_seconds=0", "above 0"),
    ],
)
def test_what_cannot_be_honoured_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        make_plan(["workload=vmm", "device=host", *keys.split()])


def test_a_goal_without_auto_is_pointed_out():
    notices = make_plan(["workload=vmm", "device=host", "iters_seconds=3", "repeats_precision=1%"]).notices
    assert sum("no job uses it" in notice for notice in notices) == 2


def test_stopping_when_sure_seldom_alarms_under_drift_and_heavy_tails():
    trials = comparisons(1000, slowdown=0, threshold=0)
    assert 0 < trials.alarms.mean() <= 0.05 and trials.new_repeats.nunique() > 5


def test_strict_seldom_passes_a_regression_just_beyond_the_threshold():
    assert comparisons(1000, slowdown=0.0501, threshold=0.05).passes.mean() <= 0.05
    assert comparisons(100, slowdown=0, threshold=0.05).passes.mean() > 0.75

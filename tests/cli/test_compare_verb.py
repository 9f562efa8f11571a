import shutil

import pandas as pd
import pytest

from runner.cli.compare import main
from runner.errors import InputError
from support.cli import run_runner
from support.generated_runs import write_command, write_job, write_timings

MIB = 1 << 20
MEDIANS = {2 * MIB: 10, 64 * MIB: 50}


@pytest.fixture
def base(tmp_path):
    return write_timings(tmp_path / "base", MEDIANS, workload="vmm", environment={"kernel": "6.1"})


def other(base, medians=MEDIANS, **job):
    return write_timings(base.with_name("new"), medians, **{"workload": "vmm", "seed": 1, **job})


def run(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, capsys.readouterr().out


def test_a_regression_is_shown_with_what_else_differs(base, capsys, tmp_path):
    changes = {"provenance": {"driver_version": "2.0"}, "environment": {"kernel": "6.8", "load_average": 3}}
    new = other(base, {2 * MIB: 15, 8 * MIB: 20}, **changes)
    status, text = run(capsys, base, new, "--csv", tmp_path / "out.csv", "--markdown", tmp_path / "out.md")
    assert status == 1
    assert "driver_version: 1.0 -> 2.0" in text and "kernel: 6.1 -> 6.8" in text and "load" not in text
    assert "size=64MiB" in text.partition("Only in BASE")[2].partition("Only in NEW")[0]
    assert "size=8MiB" in text.partition("Only in NEW")[2]
    (row,) = pd.read_csv(tmp_path / "out.csv").itertuples()
    assert row.verdict == "slower" and row.low < 1.5 < row.high
    assert "| slower |" in (tmp_path / "out.md").read_text()


def test_a_pass_says_how_large_a_regression_could_hide(base, capsys, tmp_path):
    status, text = run(capsys, base, other(base, noise=0.1), "--csv", tmp_path / "out.csv")
    hidden = pd.read_csv(tmp_path / "out.csv")["high"].max() - 1
    assert status == 0 and hidden > 0.05 and f"could be worse by up to {hidden:.0%}" in text


def test_many_samples_are_no_substitute_for_repeats(base, capsys):
    status, text = run(capsys, base, other(base, {2 * MIB: 20}, repeats=1))
    assert status == 3 and "too few repeats: 5 and 1" in text


def test_the_gpus_ordinal_is_no_part_of_a_case(base, capsys):
    assert run(capsys, base, other(base, config={"device": "cuda:3"}) / "jobs" / "..")[0] == 0


def test_nothing_matching_is_status_2_with_a_way_forward(base, capsys, tmp_path):
    new = other(base, config={"iters": 500})
    assert "--ignore iters" in run_runner("compare", base, new, cwd=tmp_path, status=2)
    assert run(capsys, base, new, "--ignore", "iters")[0] == 0


def test_cases_lost_to_failed_or_unfinished_jobs_do_not_pass(base, capsys):
    new = other(base, {2 * MIB: 10})
    assert run(capsys, base, new)[0] == 0
    write_command(new, ["0" * 16])
    assert run(capsys, base, new)[0] == 3
    write_command(new, [write_job(new, [], state="failed", errors=["out of memory"])])
    status, text = run(capsys, base, new)
    assert status == 3 and "1 job failed" in text


def test_jobs_that_had_company_are_pointed_out(base, capsys):
    assert (
        "NEW: 5 jobs ran beside others" in run(capsys, base, other(base, provenance={"had_company": True}))[1]
    )


def test_rows_can_be_selected(base, capsys):
    new = other(base, {2 * MIB: 10, 64 * MIB: 100})
    assert run(capsys, base, new, "--where", "size_bytes=2m")[0] == 0
    assert run(capsys, base, new, "--where", "size_bytes=64m", "--metric", "c*")[0] == 1
    with pytest.raises(InputError, match="Did you mean call"):
        run(capsys, base, new, "--metric", "cal")
    with pytest.raises(InputError, match="Did you mean threads"):
        run(capsys, base, new, "--where", "thread=1")


@pytest.mark.parametrize(
    ("text", "status"), [("5%", 1), ("0.05", 1), ("5", 1), ("30%", 0), ("0.3", 0), ("30", 0)]
)
def test_thresholds_as_people_type_them(base, capsys, text, status):
    assert run(capsys, base, other(base, {2 * MIB: 12}), "--threshold", text)[0] == status


def classic(path, median):
    lines = [f"0;{2 * MIB};call;99;{median * (1 + n / 100):.2f};99".replace(".", ",") for n in range(-2, 3)]
    path.write_text("\n".join(["device;size_bytes;api;avg_us;p50_us;p95_us", *lines]))
    return path


def test_either_side_may_be_a_classic_csv(base, capsys, tmp_path):
    same, slow = classic(tmp_path / "same.csv", 10), classic(tmp_path / "slow.csv", 14)
    assert [run(capsys, *pair)[0] for pair in [(base, same), (base, slow), (slow, base), (same, slow)]] == [
        0,
        1,
        0,
        1,
    ]
    with pytest.raises(InputError, match="would destroy it"):
        run(capsys, same, slow, "--csv", slow)


def test_thread_counts_are_not_pooled_against_a_classic_csv(capsys, tmp_path):
    for threads in (1, 4):
        write_timings(tmp_path / "run", {2 * MIB: 10 * threads}, workload="vmm", config={"threads": threads})
    old = classic(tmp_path / "old.csv", 10)
    with pytest.raises(InputError, match="--where threads="):
        run(capsys, old, tmp_path / "run")
    assert run(capsys, old, tmp_path / "run", "--where", "threads=1")[0] == 0
    assert run(capsys, old, tmp_path / "run", "--where", "threads=4")[0] == 1


def test_requests_that_round_to_one_size_are_one_process(capsys, tmp_path):
    records = [("call", [10 + n / 10], {"size_bytes": 2 * MIB, "requested_bytes": n + 1}) for n in range(5)]
    write_job(tmp_path / "run", records, workload="vmm")
    assert run(capsys, classic(tmp_path / "old.csv", 10), tmp_path / "run")[0] == 3


def test_bad_paths_are_named(base, capsys, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        run(capsys, base, tmp_path / "absent")
    empty = tmp_path / "empty"
    write_job(empty, [], state="failed")
    with pytest.raises(InputError, match="empty has no results"):
        run(capsys, base, empty)
    samples = shutil.copy(next(base.glob("jobs/*/samples.parquet")), tmp_path)
    with pytest.raises(InputError):
        run(capsys, base, samples)


def test_other_workloads_do_not_stand_in_the_way_of_a_classic_csv(base, capsys, tmp_path):
    write_job(base, [("cycles", [5], {"kernel_id": number}) for number in (0, 1)], workload="simulation")
    assert run(capsys, classic(tmp_path / "old.csv", 10), base)[0] == 0

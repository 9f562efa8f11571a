import subprocess
import sys

import pytest

import runner
from runner.workloads.allocator.options import Options, check
from support.cli import environment, run_runner
from support.memory import write_log


def test_a_sweep_labels_each_scenario_with_only_what_it_uses(tmp_path):
    log = write_log(tmp_path / "my log.csv", [("allocate", 16, 1000, 0), ("free", 16, 1000, 0)])
    run_runner(
        *(
            "workload=allocator",
            "device=host",
            "workload.scenario=lifecycle,grow,random,replay",
            "threads=1,2",
        ),
        *(f"workload.trace={log}", "sizes=64k", "iters=3", "output=run", "-m"),
        cwd=tmp_path,
    )
    rows = runner.load(tmp_path / "run")
    by_scenario = rows.groupby("workload.scenario")
    assert by_scenario.job_id.nunique().to_dict() == {"lifecycle": 1, "grow": 1, "random": 2, "replay": 1}
    for column, scenarios in {
        "threads": {"random"},
        "workload.seed": {"random"},
        "workload.trace": {"replay"},
        "workload.step": {"grow"},
        "allocator": {"lifecycle", "random", "replay"},
    }.items():
        assert set(rows[rows[column].notna()]["workload.scenario"]) == scenarios
    replay = by_scenario.get_group("replay").set_index("metric")
    assert replay.loc["peak_live_bytes", "mean"] == 1000 and replay.loc["allocate", "timer"] == "native"
    assert not replay.case.str.contains("sizes|iters|threads").any()


def test_a_foreign_log_is_refused_before_anything_runs(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    arguments = "workload=allocator", "device=host", "workload.trace=notes.txt", "output=run"
    assert "not a PyTorch memory snapshot" in run_runner(*arguments, cwd=tmp_path, status=2)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("device", "options", "remedy"),
    [
        ("host", {"allocator": ["libc", "pool"]}, "pool needs a GPU"),
        ("cuda", {"allocator": "libc"}, "device=host"),
        ("host", {"scenario": "grow", "backend": "pool"}, "vmm or malloc"),
        ("cuda", {"scenario": "grow", "growth": "step", "step": 1}, "larger step"),
        ("cuda", {"scenario": "random"}, "Lower iters"),
        ("cuda", {"live": 0}, "workload.live=0"),
        ("cuda", {"allocator": "polo"}, "choose from all, arena, .*pool"),
        ("cuda", {"allocator": ["pool", "all"]}, "choose from arena"),
        ("host", {"scenario": "replay", "settings": "default"}, "needs a GPU.*scenario=fit"),
        ("cuda", {"scenario": "replay", "settings": "default", "allocator": "pool"}, "add that"),
        ("cuda", {"allocator": []}, "names nothing"),
    ],
)
def test_bad_options(device, options, remedy):
    with pytest.raises(runner.InputError, match=remedy):
        check(Options(**options), runner.Settings(device, sizes=(1 << 20,), iters=10**7))


def test_registering_it_loads_nothing_heavy():
    script = (
        "import runner.workloads.allocator, sys; assert not {'cuda', 'cupy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)


def test_a_refused_pickle_gets_one_line(tmp_path):
    (tmp_path / "memo.pickle").write_bytes(b"\x80\x02}r\x00\x00\x00\x08.")
    printed = run_runner("workload=allocator", "workload.trace=memo.pickle", cwd=tmp_path, status=2)
    assert len(printed.splitlines()) == 1 and "its memo is out of order" in printed

import pytest

import runner
from support.cli import run_runner


def test_the_host_is_refused_with_the_reason(tmp_path):
    output = run_runner("workload=graph", "device=host", cwd=tmp_path, status=2)
    assert "The graph workload needs a GPU" in output


@pytest.mark.gpu
def test_rows_carry_only_the_keys_that_shaped_them(tmp_path):
    axes = "workload.scenario=update,memory_nodes,launch", "workload.nodes=2,3"
    fixed = "workload.elements=5", "workload.dot=true", "iters=2", "warmup=0", "output=run"
    run_runner("workload=graph", *axes, *fixed, "-m", cwd=tmp_path)
    rows = runner.load(tmp_path / "run")

    scenarios = rows.groupby("workload.scenario")
    assert scenarios["job_id"].nunique().to_dict() == {"update": 2, "memory_nodes": 1, "launch": 2}
    keys = ["size_bytes", "workload.nodes", "workload.fraction", "workload.elements", "workload.branches"]
    assert {name: {key for key in keys if part[key].notna().any()} for name, part in scenarios} == {
        "update": {"size_bytes", "workload.nodes", "workload.fraction"},
        "memory_nodes": {"workload.elements"},
        "launch": {"workload.nodes", "workload.branches"},
    }
    assert set(rows[rows["case"].str.contains("branches")]["shape"]) == {"parallel", "fork_join"}
    assert set(rows[rows["case"].str.contains("keep_pool_memory")]["variant"]) == {"streams"}
    assert set(rows["size_bytes"].dropna()) == {1 << 20}
    assert set(rows[rows["unit"] == "us"]["timer"]) == {"native"}
    assert len(list(tmp_path.glob("run/jobs/*/*.dot"))) == 2 * 5 + 5 + 2 * 3


@pytest.mark.gpu
def test_a_failed_verification_fails_the_job_and_keeps_no_timings(tmp_path):
    plugin = tmp_path / "lazy.py"
    plugin.write_text(
        "from runner.workloads.graph.strategies import STRATEGIES\n"
        "STRATEGIES['indirection'] = lambda steps, graph, chain: None\n"
    )
    arguments = "workload=graph", "workload.nodes=3", "iters=1", "output=run"
    output = run_runner(*arguments, cwd=tmp_path, status=1, RUNNER_PLUGINS=plugin)
    assert "3 of 3 nodes read the wrong source" in output
    assert not list(tmp_path.glob("run/jobs/*/*.parquet"))

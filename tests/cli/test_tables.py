from runner.results.report import Report
from runner.results.run import open_run
from support.cli import run_runner

PLUGIN = """
import runner

@runner.register("wide", uses=[], headline=["a", "b", "c"])
def wide(options, job):
    job.record("a", [1, 2, 90], unit="count", name="[bold]first")
    job.record("b", 2048, unit="B", name="[bold]first")
    job.record("a", 7, unit="count", name="second")
    job.record("c", 1.5, unit="us", name="third")
    job.record("hidden", 1, unit="count", name="third")
"""


def test_headline_tables_group_alike_cases_and_show_text_as_text(tmp_path):
    (tmp_path / "wide.py").write_text(PLUGIN)
    printed = run_runner("workload=wide", cwd=tmp_path, RUNNER_PLUGINS="wide.py")
    lines = [line.split() for line in printed.splitlines()]
    for line in ("name a b", "[bold]first 2 2 KiB", "second 7", "name c", "third 1.5 µs *"):
        assert line.split() in lines
    assert "hidden" not in printed and "Timed through Python" in printed


def test_a_swept_option_is_shown_at_its_default_too(tmp_path):
    printed = run_runner("workload=simulation", "arch.l2.size=25m,50m", "-m", cwd=tmp_path)
    assert "25 MiB" in printed and "50 MiB" in printed and "medians" not in printed


def test_the_console_combines_repeats_as_the_report_does(tmp_path):
    (tmp_path / "uneven.py").write_text(
        "import runner\n"
        "@runner.register('uneven', uses=[])\n"
        "def uneven(options, job):\n"
        "    job.record('n', [[1, 1, 4], [2, 2, 5], [90, 90, 93]][job.repeat], unit='count')\n"
    )
    printed = run_runner(
        "workload=uneven", "repeats=3", "output=run", cwd=tmp_path, RUNNER_PLUGINS="uneven.py"
    )
    (row,) = Report([open_run(tmp_path / "run")]).summary.itertuples()
    assert (row.mean, row.p50) == (3, 2)
    assert ["n", "3", "2", f"{row.p95:.3g}"] in [line.split() for line in printed.splitlines()]

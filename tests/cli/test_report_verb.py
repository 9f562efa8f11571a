import base64
import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pandas import DataFrame

from runner.cli.report import main
from runner.errors import InputError
from runner.results.display import format_value
from runner.results.export import to_csv, to_markdown
from support.browser import Browser
from support.cli import run_runner
from support.generated_runs import write_command, write_job, write_timings

SCRIPT = "<script>document.title='ran'</script>"
AWKWARD = [SCRIPT, "=1+1", "</svg><img src=x>", "$\\bad{$", "[bold]a|b", "\x1b[2J", "核"]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """An unfinished run with a failed job, whose every text is awkward."""
    run = tmp_path_factory.mktemp("awkward")
    records = [(SCRIPT, range(n + 1, n + 31), {"kernel": name}) for n, name in enumerate(AWKWARD)]
    job = {"warnings": [f"Too hot {SCRIPT}"], "environment": {"cpu": f"Fast {SCRIPT}"}}
    done = [
        write_job(run, records, **job),
        write_job(run, [], repeat=1, state="failed", errors=[f"Died {SCRIPT}"]),
    ]
    write_command(run, [*done, "0" * 16], f"python -m runner x='{SCRIPT}'", title=f"Why {SCRIPT}")
    printed = run_runner("report", run, "--csv", "out.csv", "--markdown", "out.md", cwd=run)
    return run, printed


def test_the_summary_tells_what_went_wrong(awkward):
    _, printed = awkward
    for expected in ("1 job done, 1 job failed, 1 job unfinished", "Died <script>", "Too hot", "[bold]a|b"):
        assert expected in printed
    assert "\x1b" not in printed and "Warning:" not in printed


def test_the_markdown_tells_it_too(awkward):
    run, _ = awkward
    html = MarkdownIt("gfm-like", {"linkify": False}).render((run / "out.md").read_text())
    for expected in ("1 job failed", "Died &lt;script&gt;", "Too hot", "The run is unfinished"):
        assert expected in html
    assert "<script" not in html and "<img" not in html


def test_brief_markdown_has_the_answer_and_no_rows(tmp_path):
    answer = [{"kind": "sentence", "text": "It fits."}]
    write_job(tmp_path, [("call", [21.3] * 30, {})], answer=answer)
    for name, flags in (("whole.md", []), ("brief.md", ["--brief"])):
        assert main([str(tmp_path), "--markdown", str(tmp_path / name), *flags]) == 0
    whole, brief = ((tmp_path / name).read_text() for name in ("whole.md", "brief.md"))
    assert "It fits." in brief and "21.3" not in brief
    assert whole.startswith(brief) and "21.3" in whole
    with pytest.raises(InputError, match="Add --markdown"):
        main([str(tmp_path), "--brief"])


def test_awkward_names_stay_text_in_the_files(awkward):
    run, _ = awkward
    page = (run / "report.html").read_text()
    assert "<script" not in page and "<img" not in page
    exported = (run / "out.csv").read_bytes()
    kernels = [row["kernel"] for row in csv.DictReader(io.StringIO(exported.decode()))]
    assert kernels == [SCRIPT, "'=1+1", *AWKWARD[2:]]
    assert base64.b64decode(re.search(r'text/csv[^,]*,([^"]*)', page)[1]) == exported
    assert "<script" not in MarkdownIt("gfm-like", {"linkify": False}).render((run / "out.md").read_text())


def test_a_browser_shows_the_page_with_no_error_and_no_request(awkward, tmp_path):
    run, _ = awkward
    faulty = tmp_path / "faulty.html"
    faulty.write_text("<img src=absent.png><script>undefined_function()</script>")
    inspect = """({
        text: document.body.innerText,
        labels: [...document.querySelectorAll('svg text')].map(node => node.textContent),
        heights: [...document.querySelectorAll('svg')].map(node => node.getBoundingClientRect().height),
    })"""
    with Browser(tmp_path / "profile") as browser:
        control, visit = browser.visit(faulty), browser.visit(run / "report.html", inspect)
    assert control.requests and control.complaints
    assert (visit.requests, visit.complaints) == ([], [])
    for start in ("Why ", "Too hot ", "Died ", "Fast ", "python -m runner x='"):
        assert start + SCRIPT in visit.answer["text"]
    assert set(AWKWARD[1:5]) <= set(visit.answer["labels"])
    assert min(visit.answer["heights"]) > 100


def test_each_run_gets_its_page_unless_one_is_named(tmp_path):
    runs = [str(write_timings(tmp_path / name, {4096: 1}, repeats=1)) for name in "ab"]
    assert main([*runs, "--output", str(tmp_path / "both.html")]) == 0
    assert [path.name for path in tmp_path.rglob("*.html")] == ["both.html"]
    assert main([*runs, "--csv", str(tmp_path / "both.csv")]) == 0
    assert len(list(tmp_path.glob("*/report.html"))) == 2
    assert [row["run"] for row in csv.DictReader(io.StringIO((tmp_path / "both.csv").read_text()))] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("failed", [False, True])
def test_a_run_with_no_results_yet_has_a_page(tmp_path, failed):
    (tmp_path / "jobs").mkdir()
    write_command(
        tmp_path, [write_job(tmp_path, [], state="failed", errors=["Died"]) if failed else "0" * 16]
    )
    assert main([str(tmp_path), "--csv", str(tmp_path / "a.csv"), "--markdown", str(tmp_path / "a.md")]) == 0
    assert ("Died" if failed else "unfinished") in (tmp_path / "report.html").read_text()


def test_a_job_a_table_and_a_classic_csv_are_runs_too(tmp_path, capsys):
    job = tmp_path / "jobs" / write_job(tmp_path, [("call", [21.3] * 30, {})])
    (tmp_path / "old.csv").write_text("device,size_bytes,api,avg_us,p50_us,p95_us\n0,4096,call,22,21.3,30\n")
    (tmp_path / "copy.parquet").write_bytes((job / "results.parquet").read_bytes())
    for path in (job, tmp_path / "copy.parquet", tmp_path / "old.csv"):
        assert main([str(path)]) == 0
        assert "21.3 µs" in capsys.readouterr().out


def test_one_damaged_status_is_a_warning(tmp_path, capsys):
    run = write_timings(tmp_path, {4096: 1}, repeats=2)
    next(run.glob("jobs/*/status.json")).write_text("{")
    assert main([str(run)]) == 0
    assert "status.json is damaged" in capsys.readouterr().out


def test_an_unwritable_page_is_a_clear_error(tmp_path):
    run = write_timings(tmp_path, {4096: 1}, repeats=1)
    with pytest.raises(InputError, match="cannot be written"):
        main([str(run), "--output", str(run / "jobs")])


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_no_exported_cell_is_a_formula_or_markup(text):
    table = DataFrame({"name": [text], "value": [-1.5]})
    _, (cell, number) = csv.reader(io.StringIO(to_csv(table), newline=""))
    assert cell in (text, f"'{text}") and not cell.lstrip().startswith(tuple("=+-@")) and number == "-1.5"
    html = MarkdownIt("gfm-like", {"linkify": False}).render(to_markdown(table))
    assert set(re.findall(r"<(\w+)", html)) == {"table", "thead", "tbody", "tr", "th", "td"}
    assert "<td>-1.5</td>" in html


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.09, "us", "90 ns"),
        (999.7, "us", "1 ms"),
        (14_600, "us", "14.6 ms"),
        (2.51e10, "B/s", "25.1 GB/s"),
        (3 << 29, "B", "1.5 GiB"),
        (1204.4, "cycles", "1,204 cycles"),
        (0.8571, "ratio", "0.857"),
    ],
)
def test_values_carry_the_right_prefix(value, unit, text):
    assert format_value(value, unit) == text


def test_a_clock_is_in_hertz_and_another_rate_is_not():
    assert format_value(1.98e9, "1/s", "sm_clock") == "1.98 GHz"
    assert format_value(1.98e9, "1/s", "throughput") == "1.98G/s"


@pytest.mark.parametrize("name", ["run.json", "jobs/*/results.parquet", "jobs/*/status.json"])
def test_an_export_never_replaces_a_file_of_a_run(tmp_path, name):
    write_command(tmp_path, [write_job(tmp_path, [("call", [1], {})])])
    before = (file := next(tmp_path.glob(name))).read_bytes()
    with pytest.raises(InputError, match="would destroy it"):
        main([str(tmp_path), "--csv", str(file)])
    assert file.read_bytes() == before

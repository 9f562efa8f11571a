import base64
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from runner.results.answer import MAX_JOBS_ACROSS, MAX_ROWS, MAX_SENTENCES, Answer
from runner.results.status import Status
from runner.results.terminal import Terminal
from support.cli import run_runner

PLUGIN = """
from dataclasses import dataclass
import runner

@dataclass
class Options:
    factor: int = 1

@runner.register("telling", Options, uses=[])
def telling(options, job):
    job.record("generic_metric", options.factor, unit="count")
    job.tabulate("[red]Total", {"time": f"{3 * options.factor} ms"})
    job.answer("It [bold]fits <b>well</b>.")
    (job.folder / "a.svg").write_text(f"<svg>{options.factor}</svg>")
    job.show("Timeline", "a.svg" if options.factor else "absent.svg")
"""


def job(*answer, repeat=0, **config):
    values = {"workload": "toy"} | {key.replace("_", "."): value for key, value in config.items()}
    return Status(f"{hash(str(config)) % 16**16:016x}", "toy", "", repeat, answer=list(answer), config=values)


def says(text):
    return {"kind": "sentence", "text": text}


def row(name=None, **cells):
    return {"kind": "row", "text": "T", "row": name, "cells": cells}


def test_a_sweep_ends_with_the_answer_and_a_report_starts_with_it(tmp_path):
    (tmp_path / "telling.py").write_text(PLUGIN)

    def run(*arguments, status=0):
        return run_runner(*arguments, cwd=tmp_path, status=status, RUNNER_PLUGINS="telling.py")

    alone = run("workload=telling", "output=run")
    assert "generic_metric" not in alone and "factor" not in alone
    assert alone.endswith("\nIt [bold]fits <b>well</b>.\n")
    resumed = run("workload=telling", "workload.factor=1,2,0", "-m", "output=run", status=1)
    assert "absent.svg cannot be shown" in resumed
    assert resumed.endswith("workload.factor=1; workload.factor=2: It [bold]fits <b>well</b>.\n")
    reported = run("report", "run")
    assert reported.split()[0] == "[red]Total"
    for printed in (resumed, reported):
        lines = [line.split() for line in printed.splitlines()]
        assert ["workload.factor=1", "3", "ms"] in lines and ["workload.factor=2", "6", "ms"] in lines
        assert ["workload.factor=0", "0", "ms"] not in lines
    page = (tmp_path / "run/report.html").read_text()
    picture = f'<img src="data:image/svg+xml;base64,{base64.b64encode(b"<svg>2</svg>").decode()}"'
    places = [
        page.index(text) for text in ("6 ms", "&lt;b&gt;well", picture, "failed</strong>", "generic_metric")
    ]
    assert places == sorted(places)


def test_a_status_from_before_answers_loads():
    stored = json.loads(job().to_json())
    del stored["answer"]
    assert not Answer([Status.from_json(json.dumps(stored), "old")]).blocks


def test_a_later_jobs_sentence_stays_before_the_table_that_follows_it():
    jobs = [job(says(arch), says("all"), row("a", time="1"), says(f"{arch}!"), arch=arch) for arch in "xy"]
    blocks = [block if isinstance(block, str) else block.title for block in Answer(jobs).blocks]
    assert blocks == ["arch=x: x", "arch=y: y", "all", "T", "arch=x: x!", "arch=y: y!"]


def test_a_sentence_names_just_the_values_that_its_jobs_share():
    jobs = [
        job(says("all"), says(arch), arch=arch, arch_sms=sms, workload_batch=batch)
        for arch, sms in (("h100", 132), ("a100", 108))
        for batch in (1, 2)
    ]
    jobs[3].answer.append(says("last"))
    assert Answer(jobs).blocks == [
        "all",
        "arch=h100: h100",
        "arch=a100: a100",
        "arch=a100 workload.batch=2: last",
    ]


def test_named_rows_merge_and_only_differing_columns_are_split():
    (table,) = Answer(
        [
            job(row("x", calls="1", time="2", real="5"), row("y", calls="3", time="4"), arch="a"),
            job(row("y", calls="3", time="8"), row("x", calls="1", time="6"), arch="b"),
        ]
    ).blocks
    assert table.header == ["", "calls", "time arch=a", "time arch=b", "real arch=a"]
    assert table.rows == [["x", "1", "2", "6", "5"], ["y", "3", "4", "8", ""]]


def test_a_table_that_only_some_jobs_gave_says_which():
    (table,) = Answer([job(row("x", time="2"), row("x", time="3"), arch="a"), job(arch="b")]).blocks
    assert (table.title, table.rows) == ("arch=a: T", [["x", "2"], ["x", "3"]])


def test_repeats_are_shown_apart_only_where_they_differ():
    times = (("a", 0, "1"), ("b", 0, "2"), ("a", 1, "1"), ("b", 1, "3"))
    (table,) = Answer([job(row(time=time), arch=arch, repeat=repeat) for arch, repeat, time in times]).blocks
    assert table.rows == [["arch=a", "1"], ["arch=b repeat=0", "2"], ["arch=b repeat=1", "3"]]


def test_a_large_sweep_is_capped_and_says_so():
    jobs = [job(row(n=str(n)), row("x", n=str(n)), says(str(n)), n=n) for n in range(300)]
    by_job, by_name, *sentences, last = Answer(jobs).blocks
    assert len(by_job.rows) == MAX_ROWS and "300 rows" in by_job.left_out
    assert len(by_name.header) == 1 + MAX_JOBS_ACROSS and "300 jobs" in by_name.left_out
    assert len(sentences) == MAX_SENTENCES and "260 more sentences" in last


@pytest.mark.parametrize("width", [80, 100])
@given(name=st.integers(1, 300), jobs=st.integers(1, 8), digits=st.integers(1, 18), value=st.integers(1, 60))
def test_names_fold_and_figures_stay_whole(width, name, jobs, digits, value):
    terminal = Terminal()
    terminal.console, terminal.width = Console(file=io.StringIO(), width=width), width
    figures = [f"{str(n) * digits} ms" for n in range(jobs)]
    statuses = [job(row("Z" * name, time=f), arch="h" * value + str(n)) for n, f in enumerate(figures)]
    Answer(statuses).show(terminal)
    printed = terminal.console.file.getvalue()
    assert all(figure in printed for figure in figures) and printed.count("Z") % name == 0
    assert "Z" in printed and max(map(len, printed.splitlines())) <= width


def test_several_swept_keys_get_a_column_each_and_derived_ones_none():
    jobs = [
        job(row(time="1"), workload_trace=f"/home/{name}", arch_ways=ways, arch_validated=ways == 4)
        for name in "pq"
        for ways in (4, 8)
    ]
    (table,) = Answer(jobs).blocks
    assert (table.header, table.rows[-1]) == (["workload.trace", "arch.ways", "time"], ["q", "8", "1"])


LISTING_PLUGIN = """
import os
from dataclasses import dataclass
from pathlib import Path
import runner

os.getloadavg = lambda: (1e6, 1e6, 1e6)

@dataclass
class Chip:
    ways: int
    is_stock: bool = True

def correct(chip):
    return {"is_stock": False} if chip.ways != 4 else {}

chip = runner.ConfigGroup(Chip, "stock", Path(__file__).parent, correct=correct)

@runner.register("model", uses=[], groups={"chip": chip}, device_label="predicted")
def model(options, job):
    job.record("step_time", job.groups["chip"].ways, unit="us")
    job.tabulate("Total", {"time": "3 ms"})
    (job.folder / "code.txt").write_text("LDG <b>R2</b>\\n" + "NOP\\n" * 200_000)
    job.show("Listing", "code.txt")
"""


@pytest.fixture(scope="module")
def modelled(tmp_path_factory):
    """What a sweep of a model printed on a busy host, and its report."""
    folder = tmp_path_factory.mktemp("model")
    (folder / "model.py").write_text(LISTING_PLUGIN)
    (folder / "chip").mkdir()
    (folder / "chip/stock.yaml").write_text("ways: 4")
    sweep = "workload=model", "chip.ways=2,4", "repeats=1", "output=run", "-m"
    printed = run_runner(*sweep, cwd=folder, RUNNER_PLUGINS="model.py")
    return printed + run_runner("report", "run", cwd=folder), (folder / "run/report.html").read_text()


def test_a_text_file_is_shown_as_text_and_bounded(modelled):
    _, page = modelled
    assert page.count("LDG &lt;b&gt;R2&lt;/b&gt;\nNOP") == page.count("The rest is in code.txt") == 2
    assert len(page) < 1_000_000


def test_a_value_that_others_imply_labels_nothing(modelled):
    for text in modelled:
        assert "chip.ways=2" in text and "is_stock" not in text


def test_a_busy_host_does_not_disturb_a_model(modelled):
    assert "host is busy" not in modelled[0]

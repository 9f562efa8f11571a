"""What a report starts with."""

import itertools
import json
import math
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from runner.cli.report import main
from runner.errors import InputError
from runner.results.report import Report, leads_of
from runner.results.report.figures import save_figures
from runner.results.report.lead import Question
from runner.results.report.page import render
from runner.results.run import open_run
from runner.results.status import add_command
from support.cli import command, environment
from support.generated_runs import write_command, write_job, write_timings

MIB = 1 << 20
X = "\N{MULTIPLICATION SIGN}"
HEADLINES = {"simulation": ("program_time", "program_cycles", "cycles")}


def simulated(run, program, launches, **config):
    """`launches` are times, as the simulation workload would record them."""
    rows = [
        ("cycles", time, {"kernel_id": number, "kernel": f"{program}_{number % 2}", "unit": "cycles"})
        for number, time in enumerate(launches)
    ]
    whole = {"kernel_id": len(launches) - 1, "kernel": None}
    rows.append(("program_time", sum(launches), whole))
    rows.append(("program_cycles", 2 * sum(launches) + 50, whole | {"unit": "cycles"}))
    config = {"device": "simulated", "workload.trace": f"/traces/{program}", **config}
    rows = [(metric, value, case | {"exact": True}) for metric, value, case in rows]
    return write_job(run, rows, workload="simulation", config=config, size_keys=["arch.l2.size"])


def lead(run, **baseline):
    (found,) = leads_of(open_run(run), Question(HEADLINES, baseline))
    return found


def sweep(run, cost, points):
    """A job for each point, a dict of keys, of one program."""
    write_command(run, [simulated(run, "p", [cost(*point.values())], **point) for point in points])


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """The new arch leaves 16 launches of one program as they were, and takes 0.5 and 0.91 for the others."""
    run = tmp_path_factory.mktemp("uneven")
    programs = {"bfs": (16, 1), "conflicts": (1, 0.5), "stencil": (1, 0.91)}
    jobs = [
        simulated(run, name, [100 * (ratio if arch == "new" else 1)] * launches, arch=arch)
        for name, (launches, ratio) in programs.items()
        for arch in ("old", "new")
    ]
    write_command(run, jobs)
    return run


def test_each_program_counts_once_however_many_launches_it_has(uneven):
    found = lead(uneven)
    speedups = found.gallery.charts[0].series["new"]
    assert list(speedups.index) == ["bfs", "conflicts", "stencil", "geometric mean"]
    np.testing.assert_allclose(1 / speedups, [1, 0.5, 0.91, 0.769], rtol=1e-3)
    assert f"speed-up of 1.30{X} over old, as the geometric mean of 3 programs" in found.sentences[0]
    assert [row[:2] for row in found.table.rows] == [["bfs", "old"], ["conflicts", "new"], ["stencil", "new"]]


def test_charts_of_kernels_name_their_program_and_never_pool_programs(uneven):
    report = Report([open_run(uneven)], question=Question(HEADLINES))
    assert [section.title for section in report.sections] == [
        "simulation",
        *(f"simulation: {name}, by kernel" for name in ("bfs", "conflicts", "stencil")),
    ]
    headings = [gallery.heading for section in report.sections for gallery in section.galleries]
    assert "By kernel and arch" in headings and not any(text.count("kernel") > 1 for text in headings)
    page = render(report)
    assert "0.957" not in page  # the mean over the 18 launches
    assert page.index("of 3 programs") < page.index("<svg") < page.index("<h2>simulation")


def test_the_user_names_the_baseline(uneven):
    assert lead(uneven, arch="new").sentences[0].startswith("Nothing beats new. Next is old")
    assert lead(uneven, arch="new").gallery.charts[0].series["old"].iloc[-1] == pytest.approx(0.769, 1e-3)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("arch=h100", "was not run. The values are old, new"),
        ("ach=old", "Did you mean arch"),
        ("workload.trace=bfs", "names no configuration"),
        ("old", "as in --baseline arch=a100"),
    ],
)
def test_a_baseline_that_cannot_be_honoured_is_refused(uneven, word, message):
    with pytest.raises(InputError, match=message):
        main([str(uneven), "--baseline", word])


def test_the_keys_are_ranked_by_their_effect_even_where_combinations_are_missing(tmp_path):
    def cost(size, count, policy):
        return 1000 / math.sqrt(size / MIB) / (1.1 if count == 2 else 1)

    keys = ("arch.l2.size", "arch.sm.count", "arch.l2.policy")
    grid = list(itertools.product((MIB, 4 * MIB), (1, 2), "ab"))
    for name, points in (("whole", grid), ("part", grid[:3] + grid[5:])):
        sweep(tmp_path / name, cost, [dict(zip(keys, point, strict=True)) for point in points])
        found = lead(tmp_path / name, **{"arch.l2.size": "1m"})
        assert found.sentences[1] == (
            f"l2.size matters most: 4 MiB gives 2.00{X} over 1 MiB. Then sm.count (1.10{X}). "
            "Under 0.5%: l2.policy."
        )
        assert ("from a fit" in found.gallery.charts[1].finding) == (name == "part")


@pytest.mark.parametrize(
    ("gains", "doubts"),
    [((1.2, 1.14), (False, True)), ((1.3, 1.14), (False, False)), ((1.01, 1), (True, False))],
)
def test_a_simulated_ranking_says_when_it_is_too_close_to_call(tmp_path, gains, doubts):
    points = [{"arch.a": a, "arch.b": b} for a in (0, 1) for b in (0, 1)]
    sweep(tmp_path, lambda a, b: 100 / gains[0] ** a / gains[1] ** b, points)
    best, keys = lead(tmp_path).sentences
    assert ("order of accesses" in best, "may swap" in keys) == doubts


def test_the_best_trial_of_a_search_is_named_by_all_its_keys(tmp_path):
    trials = [(1, 1, "x"), (1, 2, "y"), (2, 1, "y"), (2, 2, "x")]
    points = [dict(zip(("arch.a", "arch.b", "arch.c"), trial, strict=True)) for trial in trials]
    sweep(tmp_path, lambda a, b, c: 100 / a / b, points)
    assert lead(tmp_path).sentences[0].startswith("The best is a=2, b=2, c=x:")


def test_keys_swept_in_step_share_the_credit(tmp_path):
    sweep(tmp_path, lambda a, b: 100 / a, [{"arch.a": n, "arch.b": 10 * n} for n in (1, 2)])
    assert "lowest with a=2, b=20" in lead(tmp_path).sentences[0]


def test_a_configuration_that_lost_a_program_has_no_mean(tmp_path):
    times = {"old": {"p": 10, "q": 10}, "new": {"p": 5, "q": 5}, "failing": {"p": 1}}
    jobs = [simulated(tmp_path, p, [time], arch=arch) for arch in times for p, time in times[arch].items()]
    write_command(tmp_path, jobs)
    found = lead(tmp_path)
    assert found.sentences[0].startswith(f"The best is new: a simulated speed-up of 2.00{X} over old")
    assert "Left out for lack of a case: 1 configuration" in found.gallery.explanation


def test_a_capacity_study_says_once_how_much_is_enough(tmp_path):
    times = {MIB: 300, 2 * MIB: 101, 4 * MIB: 100}
    sweep(tmp_path, times.get, [{"arch.l2.size": size} for size in times])
    (sentence,) = lead(tmp_path).sentences
    assert sentence.startswith("From l2.size=2 MiB on, simulated program_time is within 2%")
    assert "101 µs with l2.size=2 MiB" in sentence
    assert sentence.endswith("The best is 100 µs with l2.size=4 MiB.")


def test_a_value_that_is_no_better_than_the_worst_is_not_called_enough(tmp_path):
    times = {MIB: 961, 2 * MIB: 957, 4 * MIB: 939}
    sweep(tmp_path, times.get, [{"arch.l2.size": size} for size in times])
    assert "is lowest with l2.size=4 MiB: 939 µs" in lead(tmp_path).sentences[0]


def test_changes_made_one_at_a_time_are_named_alone_and_all_close_ones_are_doubted(tmp_path):
    gains = {"arch.a": 1.04, "arch.b": 1.03, "arch.c": 1.0099}
    points = [{key: 1 + (key == changed) for key in gains} for changed in (None, *gains)]
    sweep(tmp_path, lambda a, b, c: 100 / 1.04 ** (a - 1) / 1.03 ** (b - 1) / 1.0099 ** (c - 1), points)
    best, keys = lead(tmp_path).sentences
    assert best.startswith("The best is a=2: ")
    assert f"c (1.01{X}). The first three are within the model's error" in keys


def test_each_case_has_its_own_winner_and_a_number_of_nodes_is_a_case(tmp_path):
    for nodes in (1, 10, 100):
        costs = {"each": 2 * nodes, "table": 10 + nodes / 10}
        rows = [("update", [cost], {"strategy": name}) for name, cost in costs.items()]
        write_job(tmp_path, rows, config={"workload.nodes": nodes})
    found = lead(tmp_path)
    assert found.sentences[0].startswith("update is lowest with table in 2 of 3 cases: 20 µs for nodes 100")
    assert [row[1] for row in found.table.rows] == ["each", "table", "table"]


def test_a_difference_within_the_noise_names_no_winner(tmp_path):
    for repeat, times in enumerate([(10, 11), (14, 15)]):
        rows = [("call", [time], {"way": way}) for way, time in zip("ab", times, strict=True)]
        write_job(tmp_path, rows, repeat=repeat)
    assert lead(tmp_path).sentences[0].startswith("call is level")
    assert lead(tmp_path, way="b").sentences[0].endswith("That is within the spread of the processes.")


def test_a_tie_is_nobodys_win(tmp_path):
    times = {"a": (1, 1, 3), "b": (1, 1, 2)}
    rows = [("call", [times[way][n]], {"way": way, "size_bytes": n}) for way in times for n in range(3)]
    write_job(tmp_path, rows)
    assert lead(tmp_path).sentences[0].startswith("call is lowest with b in 1 of 3 cases")


def test_with_no_headline_the_dearest_time_leads_unless_the_study_has_an_objective(tmp_path):
    for chunk in (1, 2, 4):
        rows = [("query", [1], {}), ("map", [chunk], {}), ("build", [800 / chunk], {})]
        write_job(tmp_path, rows, config={"workload.chunk": chunk})
    assert lead(tmp_path).gallery.charts[0].title == "build against chunk"
    add_command(tmp_path, {"command": "search", "objective": "max:map"})
    assert Report([open_run(tmp_path)]).leads[0].sentences[0].startswith("map is highest with chunk=4")


def test_sizes_are_not_ranked_and_the_calls_that_grow_are_named(tmp_path):
    costs = {"flat": (50, 50), "steep": (1, 30), "mild": (1, 3)}
    sizes = list(enumerate((MIB, 64 * MIB)))
    write_job(
        tmp_path, [(call, [costs[call][n]], {"size_bytes": size}) for n, size in sizes for call in costs]
    )
    growing, dearest = lead(tmp_path).sentences
    assert re.findall("flat|steep|mild", growing) == ["steep", "mild"]
    assert dearest.startswith("The dearest at 64 MiB is flat, with 50 µs.")


def test_two_runs_start_with_the_verdict_of_compare(tmp_path):
    runs = [write_timings(tmp_path / name, {MIB: 10, 2 * MIB: cost}) for name, cost in (("a", 20), ("b", 30))]
    (found,) = Report([open_run(run) for run in runs]).leads
    assert "regression" in found.sentences[0] and "1 slower" in found.sentences[1]
    assert found.gallery.charts[0].ratios.iloc[0] == pytest.approx(1.5, rel=0.03)


def test_the_files_are_written_though_nobody_reads_the_summary_and_figures_stand_alone(tmp_path):
    for program, arch in itertools.product("pq", ("old", "new")):
        config = {"workload.trace": program, "arch": arch}
        write_job(tmp_path, [("time", [len(program) + (arch == "old")], {})], config=config)
    words = command("report", ".", "--figures", "figures", "--csv", "all.csv", "--baseline", "arch=old")
    with subprocess.Popen(words, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 141
    assert (tmp_path / "report.html").exists() and (tmp_path / "all.csv").exists()
    pdf, svg = sorted(tmp_path.glob("figures/01-*"))
    assert pdf.read_bytes().startswith(b"%PDF") and b"/Type3" not in pdf.read_bytes()
    texts = {text.strip() for text in ElementTree.parse(svg).getroot().itertext()}
    assert {"new", "speed-up over old", "geometric mean", "p", "q", "2.00"} <= texts


@pytest.mark.parametrize("periods", [(2, 32), (2, 8)])
def test_a_policys_parameter_is_named_where_the_policy_is_chosen_and_only_there(tmp_path, periods):
    points = [("lru", 32), *(("bip", period) for period in periods)]
    jobs = [
        simulated(
            tmp_path,
            program,
            [100 + place],
            **{"arch.l2.size": MIB, "arch.l2.replacement": policy, "arch.policies.bip.period": period},
        )
        for program in "pq"
        for place, (policy, period) in enumerate(points)
    ]
    write_command(tmp_path, jobs)
    found = lead(tmp_path, **{"arch.l2.replacement": "lru"})
    names = [f"l2.replacement=bip, policies.bip.period={period}" for period in periods]
    assert list(found.gallery.charts[0].series) == names
    assert found.caption == "arch.l2.size=1 MiB. The baseline is l2.replacement=lru."
    assert found.gallery.explanation.startswith("arch.l2.size=1 MiB.")


def test_no_program_is_marked_the_best_and_verdicts_are_not_drawn(tmp_path):
    for program, time in (("p", 1), ("q", 2)):
        rows = [("share", 1 / time, {"verdict": f"{time}{kernel}", "kernel": kernel}) for kernel in "ab"]
        write_job(tmp_path, [("time", [time], {}), *rows], config={"workload.trace": program})
    report = Report([open_run(tmp_path)])
    times, verdicts = report.sections
    charts = report.leads[0].gallery.charts + times.galleries[0].charts
    assert [chart.marks_best for chart in charts] == [False, False]
    assert len(verdicts.part.table) == 4 and not verdicts.galleries


def test_a_jobs_own_figures_are_saved_if_it_has_both_kinds_of_file(tmp_path):
    write_job(tmp_path, [("time", [1], {})])
    (status,) = tmp_path.glob("jobs/*/status.json")
    pictures = [{"kind": "picture", "text": name, "file": f"{name}.svg"} for name in ("Sketch", "Roofline")]
    status.write_text(json.dumps(json.loads(status.read_text()) | {"answer": pictures}))
    for name in ("Sketch.svg", "Roofline.svg", "Roofline.pdf"):
        status.with_name(name).write_text(name)
    assert save_figures(Report([open_run(tmp_path)]), tmp_path / "figures") == 1
    saved = {path.name: path.read_text() for path in (tmp_path / "figures").iterdir()}
    assert saved == {"01-roofline.svg": "Roofline.svg", "01-roofline.pdf": "Roofline.pdf"}


@pytest.mark.parametrize(("slowest", "words"), [(101, "changes by under 2%"), (103, "is lowest with")])
def test_a_slight_simulated_difference_has_no_winner(tmp_path, slowest, words):
    for ways, time in ((2, 100.5), (4, 100), (8, slowest)):
        simulated(tmp_path, "bfs", [time], **{"arch.l2.ways": ways})
    assert words in lead(tmp_path).sentences[0]


def test_markdown_starts_with_the_finding(uneven):
    report = Report([open_run(uneven)])
    assert report.markdown().startswith(report.leads[0].sentences[0][:10])
    assert f"| {report.leads[0].table.header[1]} |" in report.markdown()


def test_markdown_says_how_far_to_trust_the_finding(tmp_path):
    sweep(tmp_path, lambda a, validated: 100 / a, [{"arch.a": a, "arch.validated": False} for a in (1, 2)])
    assert "No arch here has been validated" in Report([open_run(tmp_path)]).markdown(brief=True)


def test_no_table_of_rows_has_two_columns_of_one_name(uneven):
    assert "| kernel_id | kernel |" in Report([open_run(uneven)]).markdown()


@pytest.mark.parametrize(("other", "is_kept"), [("Why?", True), ("How?", False), ("", False)])
def test_runs_side_by_side_take_only_a_title_that_they_share(tmp_path, other, is_kept):
    for name, title in (("a", other), ("b", "Why?")):
        write_command(tmp_path / name, [simulated(tmp_path / name, "p", [1])], title=title)
    assert (Report([open_run(tmp_path / name) for name in "ab"]).title == "Why?") == is_kept

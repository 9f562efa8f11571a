"""Print a summary of each run, and write report.html into its folder."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import InputError
from runner.results.display import counted

if TYPE_CHECKING:
    from runner.results.report import Report
    from runner.results.report.charts import Gallery
    from runner.results.report.lead import Question
    from runner.results.run import Run
    from runner.results.terminal import Terminal

_ROWS_SHOWN = 40
_FINDINGS_SHOWN = 12


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m runner report", description=__doc__)
    add = parser.add_argument
    add(
        "runs",
        metavar="RUN",
        nargs="+",
        type=Path,
        help="a run's folder, finished or not, or a classic VMM CSV",
    )
    add("--output", type=Path, metavar="FILE", help="write one page here, with the runs side by side")
    add("--csv", type=Path, metavar="FILE", help="write the summary table as CSV")
    add("--markdown", type=Path, metavar="FILE", help="write the findings, warnings and rows as Markdown")
    add("--brief", action="store_true", help="leave the rows out of --markdown")
    add("--figures", type=Path, metavar="FOLDER", help="save each chart there, as SVG and as PDF")
    add(
        "--baseline",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="what speed-ups are taken over, such as arch=a100; repeat it for more keys",
    )
    options = parser.parse_args(arguments)

    from runner.results.terminal import Terminal

    terminal = Terminal()
    # Printed at the end, so that the files are written even if the reader leaves, as `head` does.
    with terminal.console.capture() as summary:
        _report(options, terminal)
    print(summary.get(), end="")
    return 0


def _report(options: argparse.Namespace, terminal: "Terminal") -> None:
    from runner.plugins.discovery import all_workloads, load_plugins
    from runner.results.export import check_destinations, write_text
    from runner.results.report import Report
    from runner.results.report.figures import save_figures
    from runner.results.report.lead import Question
    from runner.results.report.page import render
    from runner.results.run import open_run

    if options.brief and not options.markdown:
        raise InputError("--brief shortens the Markdown. Add --markdown FILE.")
    baseline = _pairs(options.baseline)
    paths = {path.expanduser().resolve(): path for path in options.runs}
    runs = list({run.path.resolve(): run for run in map(open_run, paths.values())}.values())
    check_destinations([options.output, options.csv, options.markdown], paths)
    if options.figures and len(runs) > 1 and not options.output:
        raise InputError("--figures saves the charts of one page. Name one run, or add --output FILE.")
    load_plugins()
    question = Question({workload.name: workload.headline for workload in all_workloads()}, baseline)
    history = _history(runs, question)
    if history and history.charts:  # two runs keep their order, which says which one is BASE
        from runner.results.report.history import started

        runs.sort(key=started)
    for together in [runs] if options.output else [[run] for run in runs]:
        report = Report(together, history if options.output else None, question)
        _show(report, terminal)
        page = options.output or _page_of(together[0])
        write_text(page, render(report))
        terminal.say(f"\nWrote {page}\n")
    if options.figures:
        count = save_figures(report, options.figures.expanduser())
        terminal.say(f"Wrote {counted(count, 'figure')} into {options.figures}, as SVG and as PDF")
    if len(report.runs) < len(runs) and (options.csv or options.markdown):
        report = Report(runs, history, question)
    if history and history.charts:
        changes = [f"{chart.title}: {chart.finding}" for chart in history.charts if chart.finding]
        terminal.items(f"Changes over {len(runs)} runs", changes or ["None."], _ROWS_SHOWN)
        if not options.output:
            terminal.say("--output FILE draws the history.")
    if options.csv:
        write_text(options.csv, report.csv())
    if options.markdown:
        write_text(options.markdown, report.markdown(options.brief))


def _pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or key in pairs:
            raise InputError(f"--baseline {word}: give each swept key one value, as in --baseline arch=a100.")
        pairs[key] = value
    return pairs


def _history(runs: list["Run"], question: "Question") -> "Gallery | None":
    if len(runs) == 1:
        return None
    from runner.results.report.history import plan_history
    from runner.results.report.summary import by_name

    return plan_history(by_name(runs), question.headlines)


def _page_of(run: "Run") -> Path:
    return run.path / "report.html" if run.path.is_dir() else run.path.with_name(f"{run.path.name}.html")


def _show_answers(report: "Report", terminal: "Terminal") -> None:
    for run in report.runs:
        if run.answer.blocks:
            if len(report.runs) > 1:
                terminal.say(str(run.path), "bold")
            run.answer.show(terminal)
            terminal.say()


def _show(report: "Report", terminal: "Terminal") -> None:
    from runner.results.report import tables

    if report.answers_come_first:
        _show_answers(report, terminal)
    terminal.say(report.title, "bold")
    terminal.say(report.subtitle)
    if report.description:
        terminal.say(report.description)
    for lead in report.leads:
        lead.show(terminal, heading=len(report.leads) > 1)
    if not (report.answers_come_first or report.answers_are_folded):
        _show_answers(report, terminal)
    # Sections with nothing to rank, such as traffic by allocation, are left to the page.
    ranked = [section for section in report.sections if section.part.table["better"].notna().any()]
    is_answered = all(run.answer.blocks for run in report.runs)
    for section in [] if is_answered else ranked or report.sections:
        table, labels, complete = tables.medians(section.part, _ROWS_SHOWN, terminal.width)
        terminal.say(f"\n{section.title}: medians", "bold")
        terminal.table(table.columns, table.to_numpy().tolist(), right=table.columns[labels:])
        if not complete:
            terminal.say("This is a selection. --csv writes every row.")
        if tables.mixes_timers(section.part):
            terminal.say(tables.TIMER_NOTE)
        for gallery in section.galleries:
            charts = [chart for chart in gallery.charts if chart.finding and not gallery.is_folded]
            found = [": ".join(filter(None, [chart.title, chart.finding])) for chart in charts]
            terminal.items(gallery.heading, found, _FINDINGS_SHOWN)
    terminal.items("Failed", [f"{job}: {errors}" for job, errors in report.failures()], style="red")
    terminal.items("Warnings", report.warnings, style="yellow")
    terminal.items("Skipped", report.messages("skipped"))

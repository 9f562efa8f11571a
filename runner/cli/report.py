"""Print a summary of each run, and write report.html into its folder."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.results.report import Report
    from runner.results.report.charts import Gallery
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
    add("--markdown", type=Path, metavar="FILE", help="write the summary table as Markdown")
    options = parser.parse_args(arguments)

    from runner.results.export import check_destinations, write_text
    from runner.results.report import Report
    from runner.results.report.page import render
    from runner.results.run import open_run
    from runner.results.terminal import Terminal

    paths = {path.expanduser().resolve(): path for path in options.runs}
    runs = list({run.path.resolve(): run for run in map(open_run, paths.values())}.values())
    check_destinations([options.output, options.csv, options.markdown], paths)
    terminal = Terminal()
    history = _history(runs)
    for together in [runs] if options.output else [[run] for run in runs]:
        report = Report(together, history if options.output else None)
        _show(report, terminal)
        page = options.output or _page_of(together[0])
        write_text(page, render(report))
        terminal.say(f"\nWrote {page}\n")
    if len(report.runs) < len(runs) and (options.csv or options.markdown):
        report = Report(runs, history)
    if history and history.charts:
        changes = [f"{chart.title}: {chart.finding}" for chart in history.charts if chart.finding]
        terminal.items(f"Changes over {len(runs)} runs", changes or ["None."], _ROWS_SHOWN)
        if not options.output:
            terminal.say("--output FILE draws the history.")
    for path, make in ((options.csv, report.csv), (options.markdown, report.markdown)):
        if path:
            write_text(path, make())
    return 0


def _history(runs: list["Run"]) -> "Gallery | None":
    if len(runs) == 1:
        return None
    from runner.plugins.discovery import all_workloads, load_plugins
    from runner.results.report.history import plan_history
    from runner.results.report.summary import by_name

    load_plugins()
    return plan_history(by_name(runs), {workload.name: workload.headline for workload in all_workloads()})


def _page_of(run: "Run") -> Path:
    return run.path / "report.html" if run.path.is_dir() else run.path.with_name(f"{run.path.name}.html")


def _show(report: "Report", terminal: "Terminal") -> None:
    from runner.results.report import tables

    for run in report.runs:
        if run.answer.blocks:
            if len(report.runs) > 1:
                terminal.say(str(run.path), "bold")
            run.answer.show(terminal)
            terminal.say()
    terminal.say(report.title, "bold")
    terminal.say(report.subtitle)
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
    terminal.items("Warnings", [doubt for run in report.runs for doubt in run.doubts()], style="yellow")
    terminal.items("Skipped", [message for run in report.runs for message in run.messages("skipped")])

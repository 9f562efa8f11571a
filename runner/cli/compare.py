"""Say which cases of NEW are slower or faster than in BASE, or with one value of a key than another."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import InputError
from runner.units import parse_share

if TYPE_CHECKING:
    import pandas as pd

    from runner.results.compare import Comparison

_STATUSES = (
    "Exit status: 0 no regression found; 1 a regression; 2 bad input, or nothing matches; "
    "3 too little evidence to pass; 70 a fault in the runner."
)
_NARROW = 120
_STYLES = {"slower": "bold red", "faster": "green", "changed": "yellow"}


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if bool(options.new) == bool(options.by):
        parser.error("give two runs, BASE and NEW, or one run and --by KEY")
    paths = [options.base] if options.by else [options.base, options.new]

    from runner.results.compare import Selection, compare, compare_by
    from runner.results.export import check_destinations, to_csv, write_text
    from runner.results.run import open_run

    check_destinations([options.csv, options.markdown], paths)
    selection = Selection(options.metric, options.where, options.ignore)
    by = [options.by.partition("=")[0], "requested_bytes"] if options.by else []
    base, *new = (open_run(path, {options.statistic, *dict(options.where), *by}) for path in paths)
    threshold = options.threshold and parse_share(options.threshold)
    how = selection, options.statistic, threshold, options.strict
    result = compare(base, new[0], *how) if new else compare_by(base, options.by, *how)
    _show(result, options)
    if options.csv:
        write_text(options.csv, to_csv(result.table.drop(columns="doubt")))
    if options.markdown:
        gpus = dict.fromkeys(name for run in (base, *new) for name in run.environment().get("gpu_name", ()))
        write_text(options.markdown, _as_markdown(result, list(gpus), options.threshold))
    return result.status


def _as_markdown(result: "Comparison", gpus: list[str], threshold: str | None) -> str:
    """It is read away from the command, so it starts with the verdict and says what was compared."""
    from runner.results.compare import tables
    from runner.results.display import listed
    from runner.results.export import as_markdown_text, to_markdown

    sides = "BASE is {} and NEW is {}".format(*result.sides) + f", on {listed(gpus)}" * bool(gpus)
    parts = [
        f"**{as_markdown_text(result.conclusion)}**\n",
        f"{as_markdown_text(f'{sides}. {_applied(threshold)}')}\n",
    ]
    for shared, rows in tables.by_workload(tables.by_importance(result.table), result.table):
        parts += [f"{as_markdown_text(tables.describe(shared))}\n", to_markdown(_lines(rows, shared))]
    notes = filter(None, [tables.bystanders(result.table), *result.warnings])
    return "\n".join([*parts, *(f"{as_markdown_text(note)}\n" for note in notes)])


def _lines(rows: "pd.DataFrame", shared: dict[str, str]) -> "pd.DataFrame":
    from runner.results.compare.tables import readable

    lines = readable(rows, shared)
    return (
        lines.replace({"case": {"": "the defaults"}}) if lines["case"].any() else lines.drop(columns="case")
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m runner compare", description=__doc__, epilog=_STATUSES)
    add = parser.add_argument
    add("base", metavar="BASE", type=Path, help="a run's folder, its results.parquet, or a classic VMM CSV")
    add("new", metavar="NEW", type=Path, nargs="?", help="the same, after the change")
    add("--by", metavar="KEY[=BASE,NEW]", help="compare two values of this key within one run, in pairs")
    add("--strict", action="store_true", help="pass only if a regression is ruled out for every row")
    add(
        "--threshold",
        type=_threshold,
        help="the smallest change that matters: 10%%, or the fraction 0.1 "
        "(default 5%%, and 0 for deterministic metrics)",
    )
    add(
        "--statistic",
        choices=("p50", "mean", "p95", "p99"),
        default="p50",
        help="the value that stands for each process (default p50)",
    )
    add("--metric", action="append", default=[], metavar="PATTERN", help="only these metrics: 'cuMem*'")
    add("--where", action="append", default=[], type=_pair, metavar="KEY=VALUE", help="only these rows")
    add("--ignore", action="append", default=[], metavar="KEY", help="match cases that differ in this key")
    add("--all", action="store_true", help="print every row, not only those that matter most")
    add("--csv", type=Path, metavar="FILE", help="write the whole table as CSV")
    add("--markdown", type=Path, metavar="FILE", help="write the whole table as Markdown")
    return parser


def _threshold(text: str) -> str:
    """It stays as it was typed, so that the output can say how it was read."""
    try:
        parse_share(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text.strip()


def _applied(typed: str | None) -> str:
    from runner.results.compare.verdicts import DEFAULT_THRESHOLD

    if typed is None:
        return f"The threshold is {DEFAULT_THRESHOLD:.0%}, and 0 for deterministic metrics."
    said = f"The threshold is {parse_share(typed) * 100:g}%"
    if typed.endswith("%") or not 0 < float(typed) < 1:
        return f"{said}."
    return f"{said}: --threshold {typed} is a fraction. For {typed}%, write the % sign."


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _show(result: "Comparison", options: argparse.Namespace) -> None:
    from runner.results.compare import tables, verdicts
    from runner.results.display import counted
    from runner.results.terminal import Terminal

    terminal, table = Terminal(), result.table
    exact_at_zero = options.threshold is None and bool(table["exact"].any())
    terminal.say("BASE {}\nNEW  {}".format(*result.sides))
    terminal.say(
        f"Values average the processes' {options.statistic}. "
        f"Ratios are NEW / BASE{', in pairs' * bool(options.by)}. "
        f"Threshold {result.threshold * 100:g}%{', and 0 where exact' * exact_at_zero}. "
        f"The intervals hold together with {1 - verdicts.FALSE_ALARM_RATE:.0%} confidence."
    )
    shown = tables.by_importance(table) if options.all else tables.most_important(table)
    for shared, rows in tables.by_workload(shown, table):
        terminal.say(f"\n{tables.describe(shared)}", "bold")
        lines = _lines(rows, shared)
        if terminal.width < _NARROW:
            del lines["repeats"]
        terminal.table(lines.columns, lines.to_numpy().tolist(), ("base", "new", "ratio"), _STYLES)
    if len(shown) < len(table):
        terminal.say(f"\n--all and --csv have {counted(len(table) - len(shown), 'more row')}.")

    changes = [f"{name}: {before} -> {after}" for name, (before, after) in result.environment.items()]
    terminal.items("The environments differ", changes, limit=len(changes))
    for name, only in (("BASE", result.only_base), ("NEW", result.only_new)):
        metrics = only.astype(object).groupby("case", sort=False)["metric"].agg(", ".join)
        cases = [f"{tables.label(str(case), {})}: {names}" for case, names in metrics.items()]
        terminal.items(f"Only in {name}", cases, limit=len(cases) if options.all else 10)
    terminal.items("Warnings", result.warnings, style="yellow")

    counts = table["verdict"].value_counts()
    terminal.say("\n" + ", ".join(f"{counts[name]:,} {name}" for name in verdicts.VERDICTS if name in counts))
    for remark in filter(None, [tables.bystanders(table), tables.resolution(table)]):
        terminal.say(remark)
    if options.threshold and not options.threshold.endswith("%"):
        terminal.say(_applied(options.threshold))
    style = "red" if result.status == 1 else "green" if result.ruled_out and not result.status else "yellow"
    terminal.say(result.conclusion, f"bold {style}")

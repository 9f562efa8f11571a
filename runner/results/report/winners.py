"""The best configuration for each case of a sweep, as a sentence and as a table."""

from typing import Any

import pandas as pd

from runner.results.answer import MAX_ROWS, Table
from runner.results.display import counted, format_value, shorten
from runner.results.report.contest import Contest
from runner.results.report.findings import NEAR, are_level, factor, has_knee, plateau, times
from runner.results.report.speedups import Study


def sentence(contest: Contest) -> str:
    """Who wins how often, with the figures of the last case that it wins."""
    ranked = contest.ranked()
    firsts = ranked.drop_duplicates("situation")
    tied = ranked.loc[ranked.duplicated(["situation", "cost"], keep=False)].index
    outright = firsts.drop(tied, errors="ignore")
    wins = outright if len(outright) else firsts
    winner = wins["config"].mode().iloc[0]
    won = wins[wins["config"] == winner]
    case = int(won["situation"].iloc[-1])
    rows: list[Any] = list(ranked[ranked["situation"] == case].itertuples())
    best, worst = rows[0], rows[-1]
    where = f" for {shorten(contest.case_labels[case], 60)}" * (len(firsts) > 1)

    def at(row: Any) -> str:
        return f"{format_value(row.p50, row.unit)} with {shorten(contest.label(row.config), 80)}"

    if len(rows) == 1:
        return f"{contest.title} is {at(best)}{where}."
    if ranked.groupby("situation")["p50"].nunique().max() == 1:
        keys = " or ".join(map(contest.key_title, contest.choices))
        return (
            f"{contest.title} does not change with {keys}: it is {format_value(best.p50, best.unit)}{where}."
        )
    against = f"against {at(worst)}{factor(worst.p50, best.p50)}"
    if all(are_level(row, best) for row in rows) and len(firsts) == 1:
        return (
            f"{contest.title} is level: {at(best)}, {against}, which is within the spread of the processes."
        )
    is_slight = len(firsts) == 1 and abs(worst.p50 - best.p50) < NEAR * abs(best.p50)
    if is_slight and contest.origin == "simulated":
        return (
            f"{contest.title} changes by under {NEAR:.0%}, which the order of accesses alone can cause: "
            f"{at(best)}, against {at(worst)}."
        )
    enough = _enough(contest, ranked[ranked["situation"] == case])
    if len(firsts) == 1 and enough is not None:
        return (
            f"From {contest.label(enough.config)} on, {contest.title} is within {NEAR:.0%} of its best: "
            f"{at(enough)}, against {at(worst)}{factor(worst.p50, enough.p50)}."
            + f" The best is {at(best)}."
            * bool(best.config != enough.config)
        )
    share = f"all {len(won):,}" if len(won) == len(firsts) else f"{len(won):,} of {len(firsts):,}"
    how_often = f" in {share} cases" * (len(firsts) > 1)
    extreme = "lowest" if contest.better == "lower" else "highest"
    level = _level(contest, rows)
    return (
        f"{contest.title} is {extreme} with {shorten(contest.label(winner), 120)}{how_often}: "
        f"{format_value(best.p50, best.unit)}{where}, {against}."
        + f" That is level with {level}."
        * bool(level)
    )


def table(contest: Contest, study: Study | None) -> Table:
    ranked = contest.ranked(study.baseline if study else None)
    shown = ranked[ranked["situation"] < MAX_ROWS]
    lines = []
    for case, group in shown.groupby("situation"):
        rows: list[Any] = list(group.itertuples())
        best, enough = rows[0], _enough(contest, group)
        cells = {"": contest.case_labels[best.situation], "best": contest.label(best.config)}
        if study and len(contest.choices) > 1:
            cells["best"] = "the baseline" if best.config == study.baseline else study.label(best.config)
        cells[contest.name] = format_value(best.p50, best.unit)
        if study and case in study.speedups.index:
            reference = next(row for row in rows if row.config == study.baseline)
            cells["baseline"] = format_value(reference.p50, reference.unit)
            cells[study.gain] = times(float(study.speedups[best.config][best.situation]))
        elif not study and len(rows) > 1:
            cells["next best"] = contest.label(rows[1].config)
            cells[f"its {contest.name}"] = format_value(rows[1].p50, best.unit)
        cells[f"within {NEAR:.0%} from"] = "" if enough is None else contest.label(enough.config)
        cells["level with"] = _level(contest, rows)
        lines.append(cells)
    names = dict.fromkeys(name for cells in lines for name in cells)
    header = [name for name in names if any(cells.get(name) for cells in lines)]
    count = len(contest.case_labels)
    return Table(
        "The best for each case",
        header,
        [[shorten(cells.get(name, ""), 160) for name in header] for cells in lines],
        labels=2,
        left_out=f"These are the first {MAX_ROWS} of {counted(count, 'case')}." * (count > MAX_ROWS),
    )


def _enough(contest: Contest, rows: pd.DataFrame) -> Any:
    """Along one quantity, the row from which more of it gains nothing, if there is such a row inside."""
    if len(contest.choices) > 1 or not contest.choices[0].is_numeric or None in contest.choices[0].values:
        return None
    line = rows.sort_values("config")
    flat = line[plateau(line["cost"])]
    return next(flat.itertuples()) if len(flat) > 1 and has_knee(line["cost"]) else None


def _level(contest: Contest, rows: list[Any]) -> str:
    """Those that the processes cannot tell from the best."""
    close = [row for row in rows[1:] if are_level(row, rows[0])]
    if len(close) == len(contest.choices) == 1:
        return shorten(contest.label(close[0].config), 80)
    return counted(len(close), "other") if close else ""

"""Two runs on one page start with what `compare` says of them."""

import pandas as pd

from runner.errors import InputError
from runner.results.answer import Table
from runner.results.compare import compare, tables
from runner.results.display import counted, listed
from runner.results.report.charts import Gallery, Ratios
from runner.results.report.lead import Lead
from runner.results.run import Run

_MAX_ROWS = 200_000  # beyond it, comparing would double the report's time and memory
_DRAWN = 10


def plan_changes(runs: dict[str, Run]) -> list[Lead]:
    """Nothing, unless there are two that have cases in common."""
    if len(runs) != 2 or not all(0 < len(run.rows) <= _MAX_ROWS for run in runs.values()):
        return []
    (before, base), (after, new) = runs.items()
    try:
        comparison = compare(base, new)
    except InputError:
        return []
    judged = comparison.table[comparison.table["better"].notna()]
    if judged.empty:
        return []
    counts = [f"{count:,} {verdict}" for verdict, count in judged["verdict"].value_counts().items() if count]
    shown = tables.by_importance(judged)[:_DRAWN]
    lines = pd.concat(
        tables.readable(rows, {key: shared[key] for key in shared.keys() - {"workload"}}).set_axis(rows.index)
        for shared, rows in tables.by_workload(shown, judged)
    ).loc[shown.index]
    ratios = shown["ratio"].set_axis(lines["metric"] + " of " + lines["case"])
    gallery = Gallery("Changes", f"BASE is {before}, and NEW is {after}. compare has the details.")
    drawable = ((ratios > 0) & (ratios < float("inf"))).to_numpy()
    if drawable.any():
        chart = Ratios(title=f"{after} over {before}", unit="ratio", ratios=ratios[drawable], width="most")
        chart.verdicts = shown["verdict"][drawable].tolist()
        chart.finding = "The largest changes, regressions first. Grey ones are the same or inconclusive."
        gallery.charts.append(chart)
    sentences = [comparison.conclusion, f"Of {counted(len(judged), 'measurement')}: {listed(counts)}."]
    table = Table("The largest changes", list(lines.columns), lines.to_numpy().tolist(), labels=2)
    return [Lead(sentences, gallery, table)]

"""A comparison as tables for people."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from runner.results.compare.verdicts import VERDICTS
from runner.results.display import counted, format_value, listed
from runner.results.schema import parse_case
from runner.units import format_size

_FEWEST_ROWS, _MOST_ROWS = 24, 100
_NAMED = 5


def by_importance(table: pd.DataFrame, most: int | None = None) -> pd.DataFrame:
    """Regressions first, and within a verdict the largest change first. Unchanged bystanders come last."""
    change = table["ratio"].where(table["ratio"] > 0).transform(np.log).abs().fillna(math.inf)
    rank = np.select([table["verdict"] == verdict for verdict in VERDICTS], range(len(VERDICTS)))
    is_bystander = table["better"].isna() & (table["verdict"] != "changed")
    return table.iloc[np.lexsort([-change.to_numpy(), rank, is_bystander.to_numpy()])[:most]]


def most_important(table: pd.DataFrame) -> pd.DataFrame:
    """Every change, up to a limit, and enough of the other rows to fill a screen."""
    changes = int(table["verdict"].isin(["slower", "faster", "changed"]).sum())
    return by_importance(table, min(max(changes, _FEWEST_ROWS), _MOST_ROWS))


def by_workload(shown: pd.DataFrame, table: pd.DataFrame) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """The shown rows of each workload, with what all of its cases have in common."""
    workloads = {case: parse_case(case).get("workload", "") for case in table["case"].unique()}
    for workload, rows in shown.groupby(shown["case"].astype(object).map(workloads), sort=False):
        yield shared_pairs(case for case in workloads if workloads[case] == workload), rows


def bystanders(table: pd.DataFrame) -> str:
    """The metrics that cannot fail the comparison, where others can."""
    can_fail = table["metric"].isin(table.loc[table["better"].notna(), "metric"])  # in any of its cases
    names = list(table.loc[~can_fail, "metric"].unique())
    if not (names and can_fail.any()):
        return ""
    rest = [counted(len(names) - _NAMED, "other metric")] * (len(names) > _NAMED)
    return f"For information only, and never a regression: {listed(names[:_NAMED] + rest)}."


def resolution(table: pd.DataFrame) -> str:
    """How large a regression could hide among the inconclusive rows."""
    rows = table[(table["verdict"] == "inconclusive") & table["better"].notna() & (table["low"] > 0)]
    if rows.empty:
        return ""
    worst = rows["high"].where(rows["better"] == "lower", 1 / rows["low"]).clip(lower=1) - 1
    typical = f" (half of them by {worst.median():.0%} at most)" if len(rows) > 2 else ""
    return (
        f"The inconclusive ones could be worse by up to {worst.max():.0%}{typical}. More repeats narrow that."
    )


def shared_pairs(cases: Iterable[str]) -> dict[str, str]:
    """What all of these cases have in common."""
    first, *others = (parse_case(case) for case in set(cases))
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def describe(pairs: dict[str, str]) -> str:
    """A case in few words: the workload first, and sizes with their units."""
    pairs = dict(pairs)
    if pairs.get("requested_bytes") == pairs.get("size_bytes"):
        pairs.pop("requested_bytes", None)
    words = [pairs.pop("workload")] if "workload" in pairs else []
    for key, value in pairs.items():
        sized = key.endswith("_bytes") and value.isdecimal()
        name = key.removeprefix("workload.").removesuffix("_bytes" if sized else "")
        words.append(f"{name}={format_size(int(value)).replace(' ', '') if sized else value}")
    return " ".join(words)


def label(case: str, shared: dict[str, str]) -> str:
    return describe({key: value for key, value in parse_case(case).items() if key not in shared})


def readable(table: pd.DataFrame, shared: dict[str, str]) -> pd.DataFrame:
    columns = ["case", "metric", "base", "new", "ratio", "interval", "repeats", "verdict"]
    return pd.DataFrame([_line(row, shared) for row in table.itertuples()], columns=columns)


def _line(row: Any, shared: dict[str, str]) -> list[str]:
    values = [format_value(value, row.unit, row.metric) for value in (row.base, row.new)]
    ratio = "" if math.isnan(row.ratio) else f"{row.ratio:.3f}"
    digits = 3 if row.high - row.low < 0.05 else 2
    interval = "" if math.isnan(row.low) else f"{row.low:.{digits}f} to {row.high:.{digits}f}"
    if row.exact:
        interval = "exact"
        if values[0] == values[1] and (gap := abs(row.base - row.new)) > 0:
            unit = {"ratio": "", "count": "", "us": " µs"}.get(row.unit, f" {row.unit}")
            places = max(0, math.ceil(-math.log10(gap)))
            values = [f"{value:,.{places}f}{unit}" for value in (row.base, row.new)]
    verdict = f"{row.verdict}: {row.reason}" if row.reason else row.verdict
    repeats = f"{row.base_repeats}, {row.new_repeats}"
    return [label(row.case, shared), row.metric, *values, ratio, interval, repeats, verdict]

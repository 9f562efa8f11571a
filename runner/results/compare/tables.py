"""A comparison as tables for people."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from runner.results.compare.verdicts import VERDICTS
from runner.results.display import format_value
from runner.results.schema import parse_case
from runner.units import format_size


def by_importance(table: pd.DataFrame) -> pd.DataFrame:
    """Regressions first, and within a verdict the largest change first."""
    keys = pd.DataFrame(
        {
            "verdict": table["verdict"].map(VERDICTS.index),
            "change": -table["ratio"].map(lambda ratio: abs(math.log(ratio)) if ratio > 0 else math.inf),
        }
    )
    return table.loc[keys.sort_values(["verdict", "change"], kind="stable").index]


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
    values = [format_value(value, row.unit) for value in (row.base, row.new)]
    ratio = "" if math.isnan(row.ratio) else f"{row.ratio:.3f}"
    interval = "" if math.isnan(row.low) else f"{row.low:.3g} to {row.high:.3g}"
    if row.exact:
        interval = "exact"
        if values[0] == values[1] and row.base != row.new:
            values = [f"{value:,.15g} {row.unit}" for value in (row.base, row.new)]
    verdict = f"{row.verdict}: {row.reason}" if row.reason else row.verdict
    repeats = f"{row.base_repeats}, {row.new_repeats}"
    return [label(row.case, shared), row.metric, *values, ratio, interval, repeats, verdict]

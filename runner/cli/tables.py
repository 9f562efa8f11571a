"""The tables that end a sweep: one for each case, with its repeats combined."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from statistics import fmean, median
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from runner.cli.console import Console
from runner.plugins.registry import WORKLOADS
from runner.results.schema import parse_case
from runner.units import format_size

MAX_LINES = 400
_COLUMNS = [
    "workload",
    "device",
    "gpu_name",
    "case",
    "metric",
    "unit",
    "timer",
    "count",
    "mean",
    "p50",
    "p95",
]

Row = dict[str, Any]


def show_results(
    console: Console, table: pa.Table, job_ids: Collection[str], size_keys: Collection[str]
) -> None:
    table = table.select(["job_id", *_COLUMNS]).filter(
        pc.is_in(table["job_id"], pa.array(job_ids, pa.string()))
    )
    lines = table.group_by(["case", "metric"], use_threads=False).aggregate([]).num_rows
    cases: dict[tuple[str, str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    shown = 0
    for batch in table.to_batches(1000):
        for row in batch.to_pylist():
            key = row["workload"], _device(row), row["case"]
            if key in cases or shown < MAX_LINES:
                shown += row["metric"] not in cases[key]
                cases[key][row["metric"]].append(row)
    for workload, device in dict.fromkeys(key[:2] for key in cases):
        own = {key[2]: metrics for key, metrics in cases.items() if key[:2] == (workload, device)}
        _show_workload(console, workload, device, own, size_keys)
    if lines > shown:
        console.say(f"\n{lines - shown:,} more lines are in the results and the report.")


def _show_workload(
    console: Console,
    workload: str,
    device: str,
    cases: dict[str, dict[str, list[Row]]],
    size_keys: Collection[str],
) -> None:
    pairs = {case: set(parse_case(case).items()) for case in cases}
    common = {
        pair for pair in set.intersection(*pairs.values()) if pair[0] not in ("size_bytes", "requested_bytes")
    }
    console.say(
        f"\n{workload}{f' on {device}' if device else ''}  {_words(common, size_keys)}".rstrip(), "bold"
    )
    api_metrics = WORKLOADS[workload].api_metrics if workload in WORKLOADS else ()
    for case, metrics in cases.items():
        headings = ["API" if api_metrics else "metric", "avg", "p50", "p95", "unit"]
        lines = [_line(metric, rows) for metric, rows in metrics.items()]
        if all(row["count"] == 1 and len(rows) == 1 for rows in metrics.values() for row in rows):
            headings, lines = [headings[0], "value", "unit"], [[*line[:2], line[-1]] for line in lines]
        console.table(
            _words(pairs[case] - common, size_keys) or "results", headings, lines, range(1, len(headings) - 1)
        )
    rows = [row for metrics in cases.values() for repeats in metrics.values() for row in repeats]
    if any(len(repeats) > 1 for metrics in cases.values() for repeats in metrics.values()):
        console.say("\nOver the repeats, avg is the mean; p50 and p95 are the medians of each repeat's own.")
    if {row["timer"] for row in rows} >= {"native", "python"}:
        console.say("\nThis mixes timers: rows marked * were timed through Python, which adds its own cost.")


def _line(metric: str, rows: list[Row]) -> list[str]:
    unit = rows[0]["unit"]
    values = (
        fmean(row["mean"] for row in rows),
        *(median(row[name] for row in rows) for name in ("p50", "p95")),
    )
    shown_unit = {"B": "", "B/s": "", "count": "", "ratio": ""}.get(unit, unit)
    return [
        metric,
        *(_number(value, unit) for value in values),
        shown_unit + " *" * (rows[0]["timer"] == "python"),
    ]


def _number(value: float, unit: str) -> str:
    if unit in ("B", "B/s"):
        return format_size(value) + unit.removeprefix("B")
    if abs(value) >= 1000 or (value.is_integer() and unit != "us"):
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.01 or not value else f"{value:.3g}"


def _device(row: Row) -> str:
    return f"{row['device']} ({row['gpu_name']})" if row["gpu_name"] else row["device"] or ""


def _words(pairs: Iterable[tuple[str, str]], size_keys: Collection[str]) -> str:
    values = {key: text for key, text in sorted(pairs) if key not in ("workload", "device")}
    if values.get("requested_bytes") == values.get("size_bytes"):
        values.pop("requested_bytes", None)
    words = []
    for key in sorted(values, key=lambda key: key != "size_bytes"):
        is_size = (key.endswith("_bytes") or key in size_keys) and values[key].isdigit()
        text = format_size(int(values[key])) if is_size else values[key][:100]
        words.append(f"{key.removesuffix('_bytes') if is_size else key}={text}")
    return ", ".join(words)

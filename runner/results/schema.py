"""The columns of results and samples, and the canonical `case` string. docs/results.md describes them."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache

from runner.errors import InputError, check_not_newer, located

FORMAT_VERSION = 1
FROM_UNIT = "from the unit"  # the default of `better` and `timer`
NUMBERS = (int, float)

Scalar = bool | int | float | str | None

JOB_COLUMNS = {
    "job_id": str,
    "repeat": int,
    "workload": str,
    "device": str,
    "threads": int,
    "granularity": str,
}
SIZE_COLUMNS = {"size_bytes": int, "requested_bytes": int}
METRIC_COLUMNS = {"case": str, "metric": str, "unit": str, "better": str, "exact": bool}
STATISTIC_COLUMNS = {"count": int} | dict.fromkeys(("mean", "std", "min", "p50", "p95", "p99", "max"), float)
PROVENANCE_COLUMNS = {
    "gpu_name": str,
    "driver_version": str,
    "hostname": str,
    "runner_version": str,
    "code_digest": str,
    "started_at": str,
    "timer": str,
    "had_company": bool,
}
PROGRAMS = ("workload.trace", "workload.app")  # the keys that say which program a job is about
TAGS = ("git_commit", "label")  # columns only of the jobs that have one
LEADING_COLUMNS: dict[str, type] = {**JOB_COLUMNS, **SIZE_COLUMNS}
TRAILING_COLUMNS: dict[str, type] = {**METRIC_COLUMNS, **STATISTIC_COLUMNS, **PROVENANCE_COLUMNS}
SAMPLE_COLUMNS = ("job_id", "case", "metric", "thread", "iteration", "value")
RESERVED = frozenset([*JOB_COLUMNS, *TRAILING_COLUMNS, *SAMPLE_COLUMNS, "sizes", "iters", "warmup", "pin"])

# Each unit, with what `better` is unless the workload says otherwise.
UNITS = {
    "us": "lower",
    "cycles": "lower",
    "B/s": "higher",
    "1/s": "higher",
    "FLOP/s": "higher",
    "B": None,
    "count": None,
    "ratio": None,
}

_DIRECTIONS = {"min": "lower", "max": "higher"}
_BARE = re.compile(r"[\w.,:@+/-]+", re.ASCII)
_PAIR = re.compile(r'([^\s=]+)=("(?:[^"\\]|\\.)*"|\S*)')


def format_case(values: Mapping[str, Scalar]) -> str:
    """`key=value` pairs, sorted by key and separated by spaces. Unusual text is quoted as in JSON."""
    return " ".join(f"{key}={_format_value(value)}" for key, value in sorted(values.items()))


def parse_case(case: str) -> dict[str, str]:
    """The pairs of a case string, as text."""
    return {key: json.loads(text) if text.startswith('"') else text for key, text in _PAIR.findall(case)}


@lru_cache(maxsize=1024, typed=True)
def _format_value(value: Scalar) -> str:
    if isinstance(value, str) and _BARE.fullmatch(value) and value != "null":
        return value
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def split_objective(text: str) -> tuple[str, str | None]:
    """The metric, and which way is better if `min:` or `max:` says so."""
    direction, _, metric = text.partition(":")
    return (metric, _DIRECTIONS[direction]) if metric and direction in _DIRECTIONS else (text, None)


def check_version(version: object, source: object) -> None:
    if not str(version).isdigit():
        raise InputError(f"{source} was not written by this runner: it has no format version.")
    with located(source):
        check_not_newer(int(str(version)), FORMAT_VERSION)

"""Collects a job's samples, and writes them with their summary rows."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from runner.results import schema
from runner.results.parquet import (
    ARROW_TYPES,
    ROWS_PER_GROUP,
    SAMPLE_SCHEMA,
    arrow_array,
    arrow_numbers,
    in_groups,
    stamped,
    summary_writer,
)
from runner.results.schema import FROM_UNIT, NUMBERS, Scalar

_SAMPLES_PER_GROUP = 1 << 18
_PERCENTS = (0, 50, 95, 99, 100)
_TIMED_UNITS = ("us", "B/s", "1/s", "FLOP/s")

Indices = NDArray[np.integer[Any]]
Threads = list[list[NDArray[np.float64]]]  # each thread's samples, in the parts that were recorded


@dataclass(frozen=True)
class JobColumns:
    """What all of a job's rows have in common."""

    values: Mapping[str, Scalar]
    types: Mapping[str, type]
    case: Mapping[str, Scalar]  # the job's share of the case string
    sizes: str | None  # labels the rows that name no size themselves


class _Meaning(NamedTuple):
    metric: str
    unit: str
    better: str | None
    exact: bool
    timer: str | None


class Recorder:
    """A simulation has a million rows of one sample each, so a row is three numbers in arrays."""

    def __init__(self, job: JobColumns) -> None:
        self._job = job
        self._cases: list[dict[str, Scalar]] = []
        self._meanings: dict[_Meaning, int] = {}
        self._case_of, self._meaning_of, self._value_of = array("i"), array("i"), array("d")
        self._sampled: dict[int, Threads] = {}  # the rows that are more than a plain number
        self._numbers: dict[str, int] = {}  # of each case, as it was given and as its string
        self._rows: dict[int, dict[str, int]] = defaultdict(dict)  # by case and metric

    def __len__(self) -> int:
        return len(self._value_of)

    @property
    def is_exact(self) -> bool:
        """Whether no state of the machine could change any row."""
        return all(meaning.exact for meaning in self._meanings)

    def add(
        self,
        metric: str,
        values: Any,
        unit: str,
        better: str | None,
        exact: bool,
        timer: str | None,
        case: Mapping[str, Any],
    ) -> bool:
        """Returns whether there was any sample."""
        given = _meaning(metric, unit, better, bool(exact), timer)
        meaning = self._meanings.setdefault(given, len(self._meanings))
        is_plain = isinstance(values, NUMBERS) and math.isfinite(values)
        by_thread = [] if is_plain else _by_thread(values, metric)
        number = self._numbers.get(spelling := repr(case))
        columns = self._case_columns(case) if number is None else {}
        if not is_plain and all(np.isnan(samples).all() for samples in by_thread):
            return False
        if number is None:
            number = self._numbers[spelling] = self._numbers.setdefault(
                str(columns["case"]), len(self._cases)
            )
            self._cases += [columns] * (number == len(self._cases))
        row = self._rows[number].setdefault(metric, count := len(self._value_of))
        if row == count:
            self._case_of.append(number)
            self._meaning_of.append(meaning)
            self._value_of.append(values if is_plain else math.nan)
            if is_plain:
                return True
        if self._meaning_of[row] != meaning:
            raise ValueError(
                f"{metric} was recorded before for this case, with another unit, timer or meaning"
            )
        threads = self._sampled.setdefault(row, [] if row == count else [[np.array([self._value_of[row]])]])
        by_thread = by_thread or _by_thread(values, metric)
        threads += [[] for _ in by_thread[len(threads) :]]
        for parts, samples in zip(threads, by_thread, strict=False):
            parts.append(samples)
        return True

    def timed_series(self) -> list[list[float]]:
        """The samples of each sampled time that has a better direction, in the order of their iterations."""
        meanings, found = list(self._meanings), []
        for row, threads in self._sampled.items():
            meaning = meanings[self._meaning_of[row]]
            if meaning.unit == "us" and meaning.better and not meaning.exact:
                samples = np.concatenate(
                    [part for parts in zip_longest(*threads, fillvalue=()) for part in parts]
                )
                found.append(samples[~np.isnan(samples)].tolist())
        return found

    def write(self, folder: Path, provenance: Mapping[str, Scalar]) -> None:
        self._write_summary(folder / "results.parquet", {**self._job.values, **provenance})
        self._write_samples(folder / "samples.parquet")

    def _write_summary(self, path: Path, common: Mapping[str, Scalar]) -> None:
        fixed = {*schema.LEADING_COLUMNS, *schema.TRAILING_COLUMNS, *self._job.types}
        added = dict.fromkeys(name for case in self._cases for name in case if name not in fixed)
        own = {name: _common_type([case.get(name) for case in self._cases]) for name in added}
        types = {**schema.LEADING_COLUMNS, **own, **self._job.types, **schema.TRAILING_COLUMNS}
        # A workload's own column of such a name came first, and keeps it.
        tags = [name for name in schema.TAGS if common.get(name) is not None and name not in own]
        types |= dict.fromkeys(tags, str)
        common = {name: value for name, value in common.items() if name not in own}
        layout = stamped(pa.schema({name: ARROW_TYPES[kind] for name, kind in types.items()}))
        constant = {
            name: pa.repeat(arrow_array([common.get(name)], kind, [0])[0], min(len(self), ROWS_PER_GROUP))
            for name, kind in types.items()
        }
        with summary_writer(path, layout) as writer:
            for start in range(0, len(self), ROWS_PER_GROUP):
                rows = np.arange(start, min(start + ROWS_PER_GROUP, len(self)))
                varying = self._statistics(rows) | {
                    name: arrow_array([one.get(name) for one in distinct], types[name], codes)
                    for distinct, codes in self._labels(rows)
                    for name in set().union(*distinct) - common.keys()
                }
                columns = [varying.get(name) or constant[name][: len(rows)] for name in types]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=layout))

    def _labels(self, rows: Indices) -> Iterator[tuple[list[dict[str, Scalar]], Indices]]:
        """The rows' cases, with each row's place among those. Then the same for their meanings."""
        cases = np.asarray(self._case_of)[rows]
        yield self._cases[cases.min() : cases.max() + 1], cases - cases.min()
        yield [meaning._asdict() for meaning in self._meanings], np.asarray(self._meaning_of)[rows]

    def _statistics(self, rows: Indices) -> dict[str, pa.Array]:
        values = np.asarray(self._value_of)[rows]
        table = {name: values.copy() for name in schema.STATISTIC_COLUMNS} | {"count": np.ones_like(rows)}
        for row in self._sampled.keys() & rows.tolist():
            samples = np.concatenate([part for parts in self._sampled[row] for part in parts])
            samples = samples[~np.isnan(samples)]
            figures = [1, *[samples[0]] * (len(table) - 1)]
            if len(samples) > 1:
                figures = [len(samples), samples.mean(), samples.std(ddof=1)]
                figures += np.percentile(samples, _PERCENTS, overwrite_input=True).tolist()
            for column, figure in zip(table.values(), figures, strict=True):
                column[row - rows[0]] = figure
        return {name: arrow_numbers(table[name], table["count"] > (name == "std")) for name in table}

    def _write_samples(self, path: Path) -> None:
        def encoded(texts: list[Scalar], codes: Indices) -> pa.Array:
            places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
            indices = arrow_numbers(np.array([places[text] for text in texts], np.int32)[codes])
            return pa.DictionaryArray.from_arrays(indices, arrow_array(list(places), str, range(len(places))))

        labelled = ["job_id", "case", "metric", "thread"]
        deltas = {"iteration": "DELTA_BINARY_PACKED"}
        with pq.ParquetWriter(path, SAMPLE_SCHEMA, use_dictionary=labelled, column_encoding=deltas) as writer:
            for group in in_groups(self._pieces(), lambda piece: len(piece[0]), _SAMPLES_PER_GROUP):
                rows, *numbers = map(np.concatenate, zip(*group, strict=True))
                (cases, case_codes), (meanings, meaning_codes) = self._labels(rows)
                columns = [
                    encoded([self._job.values["job_id"]], np.zeros_like(rows)),
                    encoded([case["case"] for case in cases], case_codes),
                    encoded([meaning["metric"] for meaning in meanings], meaning_codes),
                    *map(arrow_numbers, numbers),
                ]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=SAMPLE_SCHEMA))

    def _pieces(self) -> Iterator[tuple[NDArray[Any], ...]]:
        """The row, thread, iteration and value of every sample, a stretch at a time."""
        for before, row in pairwise([-1, *sorted(self._sampled), len(self)]):
            for start in range(before + 1, row, _SAMPLES_PER_GROUP):
                plain = np.arange(start, min(start + _SAMPLES_PER_GROUP, row))
                yield plain, np.zeros_like(plain, np.int32), plain * 0, np.asarray(self._value_of)[plain]
            for thread, parts in enumerate(self._sampled.get(row, ())):
                samples = parts[0] if len(parts) == 1 else np.concatenate(parts)
                for start in range(0, len(samples), _SAMPLES_PER_GROUP):
                    kept = start + np.flatnonzero(~np.isnan(samples[start : start + _SAMPLES_PER_GROUP]))
                    if len(kept):
                        yield (
                            np.full_like(kept, row),
                            np.full_like(kept, thread, np.int32),
                            kept,
                            samples[kept],
                        )

    def _case_columns(self, case: Mapping[str, Any]) -> dict[str, Scalar]:
        columns: dict[str, Scalar] = {}
        for name, value in case.items():
            if name in schema.RESERVED or name in self._job.types:
                raise ValueError(
                    f"{name!r} is a reserved column name. Give this part of the case another name"
                )
            if not re.fullmatch(r"\w+", name):
                raise ValueError(f"the column name {name!r} must be made of letters, digits and _")
            if value is not None:
                columns[name] = _case_value(name, value)
        if self._job.sizes and not columns.keys() & schema.SIZE_COLUMNS:
            columns["sizes"] = self._job.sizes
        return columns | {"case": schema.format_case({**self._job.case, **columns})}


@cache
def _meaning(metric: str, unit: str, better: str | None, exact: bool, timer: str | None) -> _Meaning:
    if not (isinstance(metric, str) and metric):
        raise ValueError(f"a metric needs a name, not {metric!r}")
    if unit not in schema.UNITS:
        raise ValueError(
            f"{metric} has the unit {unit!r}. Use one of {', '.join(schema.UNITS)}, "
            "or a multiple such as ms or GB/s"
        )
    if better not in (FROM_UNIT, "lower", "higher", None):
        raise ValueError(f"{metric} has better={better!r}. Use 'lower', 'higher' or None")
    if timer not in (FROM_UNIT, "native", "events", "python", None):
        raise ValueError(f"{metric} has timer={timer!r}. Use 'native', 'events', 'python' or None")
    if timer == FROM_UNIT:
        timer = "python" if unit in _TIMED_UNITS else None
    return _Meaning(metric, unit, schema.UNITS[unit] if better == FROM_UNIT else better, exact, timer)


def _case_value(name: str, value: Any) -> Scalar:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Enum | Path):
        return value.name if isinstance(value, Enum) else str(value)
    if name in schema.SIZE_COLUMNS:
        if isinstance(value, str) or value != int(value):
            raise TypeError(f"{name}={value!r} must be a whole number of bytes")
        return int(value)
    if not isinstance(value, bool | int | float | str):
        raise TypeError(f"{name}={value!r} cannot name a case. Use a number, text or a bool")
    return value


def scaled(values: Any, metric: str, factor: float) -> list[NDArray[np.float64]]:
    return [samples * factor for samples in _by_thread(values, metric)]


def _by_thread(values: Any, metric: str) -> list[NDArray[np.float64]]:
    if isinstance(values, Mapping):
        raise TypeError(f"the samples of {metric} are a mapping. Record each entry as a case of its own")
    if not isinstance(values, np.ndarray) and not np.isscalar(values):
        # Iterating over a DataFrame would give its column labels.
        values = np.asarray(values) if hasattr(values, "__array__") else list(values)
    nested = (
        values.ndim > 1
        if isinstance(values, np.ndarray)
        else isinstance(values, list) and values and np.ndim(values[0])
    )
    return [_samples(row, metric) for row in (values if nested else [values])]


def _samples(row: Any, metric: str) -> NDArray[np.float64]:
    given = np.asarray(row)
    if given.dtype.kind in "mMc":  # as floats they would lose their unit, or their imaginary part
        raise TypeError(f"the samples of {metric} are {given.dtype}. Give plain numbers in the metric's unit")
    samples = np.array(given, np.float64, ndmin=1, copy=None if _is_frozen(row) else True)
    if hasattr(row, "filled"):  # a masked array
        samples = np.where(np.ma.getmaskarray(row), np.nan, samples)
    if samples.ndim != 1 or np.isinf(samples).any():
        raise ValueError(f"the samples of {metric} must be finite numbers, in one or two dimensions")
    return samples


def _is_frozen(row: Any) -> bool:
    """Native timings cannot change, so they need no second copy. A read-only view of an array still can."""
    if not isinstance(row, np.ndarray) or row.flags.writeable:
        return False
    return row.flags.owndata or _is_frozen(row.base)


def _common_type(cells: list[Scalar]) -> type:
    kinds = {
        next(kind for kind in (bool, int, float, str) if isinstance(cell, kind))
        for cell in cells
        if cell is not None
    }
    return kinds.pop() if len(kinds) == 1 else float if kinds == {int, float} else str

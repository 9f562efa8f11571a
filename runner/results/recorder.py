"""Collects a job's samples, and writes them with their summary rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.results import schema
from runner.results.schema import Scalar

FROM_UNIT = "from the unit"  # the default of `better` and `timer`
_ROWS_PER_GROUP = 1 << 18
_SUMMARIES_PER_GROUP = 1 << 14
_PERCENTS = (0, 50, 95, 99, 100)
_TIMED_UNITS = ("us", "B/s", "1/s")


@dataclass(frozen=True)
class JobColumns:
    """What all of a job's rows have in common."""

    values: Mapping[str, Scalar]
    types: Mapping[str, type]
    case: Mapping[str, Scalar]  # the job's share of the case string
    sizes: str | None  # labels the rows that name no size themselves


@dataclass(slots=True)
class _Series:
    """A simulation has a few hundred thousand of these, so equal descriptions are shared."""

    case: dict[str, Scalar]
    meaning: dict[str, Scalar]
    threads: list[list[NDArray[np.float64]]] = field(default_factory=list)


class Recorder:
    def __init__(self, job: JobColumns) -> None:
        self._job = job
        self._series: dict[tuple[str, str], _Series] = {}
        self._cases: dict[str, dict[str, Scalar]] = {}

    def __len__(self) -> int:
        return len(self._series)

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
        columns = self._cases.get(repr(case)) or self._case_columns(case)
        meaning = _metric_columns(metric, unit, better, bool(exact), timer)
        by_thread = _by_thread(values, metric)
        if all(np.isnan(samples).all() for samples in by_thread):
            return False
        self._cases[repr(case)] = columns
        series = self._series.setdefault((str(columns["case"]), metric), _Series(columns, meaning))
        if series.meaning != meaning:
            raise ValueError(
                f"{metric} was recorded before for this case, with another unit, timer or meaning"
            )
        series.threads += [[] for _ in range(len(by_thread) - len(series.threads))]
        for parts, samples in zip(series.threads, by_thread, strict=False):
            parts.append(samples)
        return True

    def write(self, folder: Path, provenance: Mapping[str, Scalar]) -> None:
        self._write_summary(folder / "results.parquet", {**self._job.values, **provenance})
        self._write_samples(folder / "samples.parquet")

    def _write_summary(self, path: Path, common: Mapping[str, Scalar]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        from runner.results.parquet import ARROW_TYPES, stamped

        fixed = {*schema.LEADING_COLUMNS, *schema.TRAILING_COLUMNS, *self._job.types}
        cases = self._cases.values()
        added = dict.fromkeys(name for case in cases for name in case if name not in fixed)
        own = {name: _common_type([case.get(name) for case in cases]) for name in added}
        types = {**schema.LEADING_COLUMNS, **own, **self._job.types, **schema.TRAILING_COLUMNS}
        layout = stamped(
            pa.schema({name: ARROW_TYPES[kind] for name, kind in types.items()}).empty_table()
        ).schema

        def column(name: str, rows: list[dict[str, Scalar]]) -> Any:
            kind, is_common = types[name], name in common
            cells = [common[name]] if is_common else [row.get(name) for row in rows]
            array = pa.array([None if cell is None else kind(cell) for cell in cells], ARROW_TYPES[kind])
            return pa.repeat(array[0], len(rows)) if is_common else array

        pending = iter(self._series.values())
        with pq.ParquetWriter(path, layout) as writer:
            while rows := [
                s.case | s.meaning | _statistics(s) for s in islice(pending, _SUMMARIES_PER_GROUP)
            ]:
                writer.write_batch(pa.record_batch([column(name, rows) for name in types], layout))

    def _write_samples(self, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        from runner.results.parquet import SAMPLE_SCHEMA

        def flush() -> None:
            cases, metrics, threads, iterations, values = zip(*pending, strict=True)
            piece = np.repeat(np.arange(len(pending), dtype=np.int32), list(map(len, values)))
            labels = [[self._job.values["job_id"]] * len(pending), cases, metrics]
            columns = [pa.array(texts, pa.string()).dictionary_encode().take(piece) for texts in labels]
            columns += [
                np.array(threads, np.int32)[piece],
                np.concatenate(iterations),
                np.concatenate(values),
            ]
            writer.write_batch(pa.record_batch(columns, SAMPLE_SCHEMA))
            pending.clear()

        # Plain tuples, since a simulation has a hundred thousand series of one sample each.
        pending: list[tuple[str, str, int, NDArray[np.intp], NDArray[np.float64]]] = []
        pending_rows = 0
        labelled = ["job_id", "case", "metric", "thread"]
        deltas = {"iteration": "DELTA_BINARY_PACKED"}
        with pq.ParquetWriter(path, SAMPLE_SCHEMA, use_dictionary=labelled, column_encoding=deltas) as writer:
            for (case, metric), series in self._series.items():
                for thread, parts in enumerate(series.threads):
                    samples = parts[0] if len(parts) == 1 else np.concatenate(parts)
                    for start in range(0, len(samples), _ROWS_PER_GROUP):
                        kept = start + np.flatnonzero(~np.isnan(samples[start : start + _ROWS_PER_GROUP]))
                        pending.append((case, metric, thread, kept, samples[kept]))
                        pending_rows += len(kept)
                        if pending_rows >= _ROWS_PER_GROUP or len(pending) >= _SUMMARIES_PER_GROUP:
                            flush()
                            pending_rows = 0
            if pending:
                flush()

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
def _metric_columns(
    metric: str, unit: str, better: str | None, exact: bool, timer: str | None
) -> dict[str, Scalar]:
    if not (isinstance(metric, str) and metric):
        raise ValueError(f"a metric needs a name, not {metric!r}")
    if unit not in schema.UNITS:
        raise ValueError(f"{metric} has the unit {unit!r}. Use one of {', '.join(schema.UNITS)}")
    if better not in (FROM_UNIT, "lower", "higher", None):
        raise ValueError(f"{metric} has better={better!r}. Use 'lower', 'higher' or None")
    if timer not in (FROM_UNIT, "native", "python", None):
        raise ValueError(f"{metric} has timer={timer!r}. Use 'native', 'python' or None")
    return {
        "metric": metric,
        "unit": unit,
        "better": schema.UNITS[unit] if better == FROM_UNIT else better,
        "exact": exact,
        "timer": ("python" if unit in _TIMED_UNITS else None) if timer == FROM_UNIT else timer,
    }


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


def _statistics(series: _Series) -> dict[str, Scalar]:
    samples = np.concatenate([part for parts in series.threads for part in parts])
    samples = samples[~np.isnan(samples)]
    mean, std = float(samples.mean()), float(samples.std(ddof=1)) if len(samples) > 1 else None
    quantiles = (
        [mean] * 5 if std is None else np.percentile(samples, _PERCENTS, overwrite_input=True).tolist()
    )
    named = dict(zip(("min", "p50", "p95", "p99", "max"), quantiles, strict=True))
    return {"count": len(samples), "mean": mean, "std": std, **named}


def _common_type(cells: list[Scalar]) -> type:
    kinds = {
        next(kind for kind in (bool, int, float, str) if isinstance(cell, kind))
        for cell in cells
        if cell is not None
    }
    return kinds.pop() if len(kinds) == 1 else float if kinds == {int, float} else str

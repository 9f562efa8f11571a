"""Versioned Parquet files that plain `pandas.read_parquet` opens with the right types."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from runner.errors import InputError
from runner.results.schema import FORMAT_VERSION, check_version

T = TypeVar("T")

ROWS_PER_GROUP = 1 << 14
VERSION_KEY = b"runner_format_version"
ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}

_LABEL = pa.dictionary(pa.int32(), pa.string())
SAMPLE_SCHEMA = pa.schema(
    {
        "job_id": _LABEL,
        "case": _LABEL,
        "metric": _LABEL,
        "thread": pa.int32(),
        "iteration": pa.int64(),
        "value": pa.float64(),
    },
    metadata={VERSION_KEY: str(FORMAT_VERSION)},
)

_NEVER_NULL = ("repeat", "count", "exact")
_NULLABLE_DTYPES = {pa.int64(): "Int64", pa.bool_(): "boolean"}


def stamped(layout: pa.Schema, extra: Mapping[bytes, str] | None = None) -> pa.Schema:
    """With the format version, and with the note that keeps pandas from making integers floats."""
    columns = [
        {"name": field.name, "field_name": field.name, "pandas_type": str(field.type), "numpy_type": dtype}
        | {"metadata": None}
        for field in layout
        if field.name not in _NEVER_NULL and (dtype := _NULLABLE_DTYPES.get(field.type))
    ]
    pandas_note = json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})
    return layout.with_metadata({VERSION_KEY: str(FORMAT_VERSION), b"pandas": pandas_note, **(extra or {})})


def summary_writer(path: Path, layout: pa.Schema) -> pq.ParquetWriter:
    """Each column's minimum and maximum would take a third of the time, and nothing here reads them."""
    return pq.ParquetWriter(path, layout, write_statistics=False, write_batch_size=ROWS_PER_GROUP)


def arrow_array(cells: Sequence[Any], kind: type, codes: ArrayLike) -> pa.Array:
    """`cells[code]` for each code. `pa.array` would import pandas, which takes longer than a small job."""
    places = np.asarray(codes)
    valid = np.array([cell is not None for cell in cells])[places]
    if kind is not str:
        return arrow_numbers(np.array([0 if cell is None else cell for cell in cells], kind)[places], valid)
    texts = [b"" if cell is None else str(cell).encode() for cell in cells]
    ends = np.append(0, np.array(list(map(len, texts)))[places]).cumsum(dtype=np.int32)
    buffers = _bits(valid), ends, b"".join(np.array(texts, object)[places].tolist())
    return pa.Array.from_buffers(pa.string(), len(places), list(map(pa.py_buffer, buffers)))


def arrow_numbers(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    data = _bits(values) if values.dtype == bool else values
    buffers = [None if valid is None else pa.py_buffer(_bits(valid)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _bits(flags: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return np.packbits(flags, bitorder="little")


def in_groups(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Consecutive items, until their sizes add up to `limit`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + size(item)) >= limit:
            yield group
            group, total = [], 0
    if group:
        yield group


@contextmanager
def opened(path: Path, remedy_for_damage: str = "") -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            check_version((file.metadata.metadata or {}).get(VERSION_KEY, b"").decode(), path)
            yield file
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError) as error:
        cause = str(error).rstrip(".")
        raise InputError(
            f"{path} is not a readable Parquet file: {cause}. {remedy_for_damage}".strip()
        ) from None


def read_table(path: Path, remedy_for_damage: str = "") -> pa.Table:
    with opened(path, remedy_for_damage) as file:
        return file.read(use_threads=False)


def read_parts(
    path: Path, columns: Collection[str] | None = None, remedy_for_damage: str = ""
) -> Iterator[pa.Table]:
    """A few thousand rows at a time, and those of `columns` that the file has. At least one table."""
    with opened(path, remedy_for_damage) as file:
        names = None if columns is None else [name for name in file.schema_arrow.names if name in columns]
        if file.metadata.num_rows <= ROWS_PER_GROUP:
            yield file.read(names, use_threads=False)
            return
        for batch in file.iter_batches(ROWS_PER_GROUP, columns=names, use_threads=False):
            yield pa.Table.from_batches([batch])

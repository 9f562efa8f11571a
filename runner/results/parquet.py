"""Versioned Parquet files that plain `pandas.read_parquet` opens with the right types."""

import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from runner.errors import InputError
from runner.results.schema import FORMAT_VERSION, check_version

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


def stamped(table: pa.Table, extra: Mapping[bytes, str] | None = None) -> pa.Table:
    """The table with its format version, and with the note that keeps pandas from making integers floats."""
    columns = [
        {"name": field.name, "field_name": field.name, "pandas_type": str(field.type), "numpy_type": dtype}
        | {"metadata": None}
        for field in table.schema
        if field.name not in _NEVER_NULL and (dtype := _NULLABLE_DTYPES.get(field.type))
    ]
    pandas_note = json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})
    return table.replace_schema_metadata(
        {VERSION_KEY: str(FORMAT_VERSION), b"pandas": pandas_note, **(extra or {})}
    )


def read_table(path: Path, remedy_for_damage: str = "") -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            table = file.read(use_threads=False)
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError) as error:
        cause = str(error).rstrip(".")
        raise InputError(
            f"{path} is not a readable Parquet file: {cause}. {remedy_for_damage}".strip()
        ) from None
    check_version((table.schema.metadata or {}).get(VERSION_KEY, b"").decode(), path)
    return table

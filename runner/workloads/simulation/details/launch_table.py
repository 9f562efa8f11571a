"""A Parquet file in the job's folder, which grows launch by launch in bounded memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

FORMAT_VERSION = 1
_ROWS_PER_GROUP = 1 << 15
_MOST_PENDING_LAUNCHES = 256


class LaunchTable:
    def __init__(self, path: Path, columns: Mapping[str, pa.DataType]) -> None:
        layout = {"kernel_id": pa.int64(), "kernel": pa.dictionary(pa.int32(), pa.string()), **columns}
        self._schema = pa.schema(layout, metadata={"runner_format_version": str(FORMAT_VERSION)})
        self._writer = pq.ParquetWriter(path, self._schema, compression="zstd")
        self._pending: list[pa.Table] = []

    def add(self, launch_id: int, kernel: str, columns: Mapping[str, Any]) -> None:
        rows = len(next(iter(columns.values())))
        names = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), rows), [kernel])
        launch = {"kernel_id": pa.repeat(launch_id, rows), "kernel": names}
        self._pending.append(pa.table({**launch, **columns}, self._schema))
        if len(self._pending) >= _MOST_PENDING_LAUNCHES or sum(map(len, self._pending)) >= _ROWS_PER_GROUP:
            self._flush()

    def close(self) -> None:
        with self._writer:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._writer.write_table(pa.concat_tables(self._pending).unify_dictionaries())
        self._pending = []

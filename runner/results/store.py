"""Reading a run's folder, and merging its jobs' rows into one table."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from runner.errors import InputError
from runner.files import locked, replacing
from runner.results import schema
from runner.results.parquet import ARROW_TYPES, SAMPLE_SCHEMA, read_table, stamped
from runner.results.status import job_folders

if TYPE_CHECKING:
    import pandas as pd

_SOURCES_KEY = b"runner_sources"
_TABLES_PER_BATCH = 128


def load(path: str | os.PathLike[str], samples: bool = False) -> "pd.DataFrame":
    """The summary rows or the raw samples of a run (finished or not), a job or a Parquet file."""
    frame: pd.DataFrame = load_table(Path(path).expanduser(), samples).to_pandas()
    return frame


def load_table(path: Path, samples: bool = False) -> pa.Table:
    name = "samples.parquet" if samples else "results.parquet"
    if path.is_file():
        table = read_table(path)
        return table if ("iteration" in table.column_names) == samples else load_table(path.parent, samples)
    if (path / "jobs").is_dir():
        files = _job_files(path, name)
        return _merge_samples(files) if samples else _current_merge(path, files) or _merge(files)
    if (path / name).is_file():
        return read_table(path / name)
    if not path.exists():
        raise InputError(f"There is no run at {path}: it does not exist.")
    raise InputError(f"{path} is not a run's folder: it has neither jobs/ nor {name}.")


def write_merged(run: Path) -> pa.Table:
    """Bring the run's results.parquet up to date with its jobs, and return it."""
    with locked(run / ".run.lock"):
        files = _job_files(run, "results.parquet")
        if (table := _current_merge(run, files)) is None:
            fingerprint = _fingerprint(files)
            table = stamped(_merge(files), {_SOURCES_KEY: fingerprint})
            with replacing(run / "results.parquet") as scratch:
                pq.write_table(table, scratch)
        return table


def _job_files(run: Path, name: str) -> list[Path]:
    return [folder / name for folder in job_folders(run) if (folder / name).exists()]


def _fingerprint(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with suppress(FileNotFoundError):
            found = file.stat()
            digest.update(f"{file.parent.name} {found.st_size} {found.st_mtime_ns}\n".encode())
    return digest.hexdigest()


def _current_merge(run: Path, files: list[Path]) -> pa.Table | None:
    """The merged file, if it was made from exactly these. The jobs' own files are the truth."""
    with suppress(FileNotFoundError, InputError):
        table = read_table(run / "results.parquet")
        if table.schema.metadata.get(_SOURCES_KEY, b"").decode() == _fingerprint(files):
            return table
    return None


def _read_each(files: list[Path]) -> Iterable[pa.Table]:
    for file in files:
        with suppress(FileNotFoundError):  # a running sweep is replacing a failed job
            yield read_table(file, f"Delete {file.parent}, and resuming runs that job again")


def _merge_samples(files: list[Path]) -> pa.Table:
    return pa.concat_tables([SAMPLE_SCHEMA.empty_table(), *_read_each(files)])


def _merge(files: list[Path]) -> pa.Table:
    alike: dict[tuple[str, pa.Schema], list[pa.Table]] = defaultdict(list)
    for count, table in enumerate(_read_each(files), 1):
        if table.num_rows:
            alike[table["workload"][0].as_py(), table.schema.remove_metadata()].append(table)
        if count % _TABLES_PER_BATCH == 0:  # thousands of tiny tables take far more memory than their rows
            for tables in alike.values():
                tables[:] = [pa.concat_tables(tables).combine_chunks()]
    fixed = schema.LEADING_COLUMNS | schema.TRAILING_COLUMNS
    empty = pa.schema({name: ARROW_TYPES[kind] for name, kind in fixed.items()}).empty_table()
    parts = _reconciled([(workload, pa.concat_tables(tables)) for (workload, _), tables in alike.items()])
    merged = pa.concat_tables([empty, *parts], promote_options="default")
    own = [name for name in merged.column_names if name not in fixed]
    merged = merged.select([*schema.LEADING_COLUMNS, *own, *schema.TRAILING_COLUMNS])
    if len(files) > 1:  # sorting copies, and one job may have a million rows
        merged = merged.sort_by([("started_at", "ascending"), ("job_id", "ascending")])
    return stamped(merged)


def _reconciled(parts: list[tuple[str, pa.Table]]) -> Iterable[pa.Table]:
    """Give a column one type within a workload, and qualify its name where workloads disagree."""
    seen: dict[str, dict[str, set[pa.DataType]]] = defaultdict(lambda: defaultdict(set))
    for workload, table in parts:
        for field in table.schema:
            seen[field.name][workload].add(field.type)
    types = {name: {workload: _widest(kinds) for workload, kinds in by.items()} for name, by in seen.items()}
    for workload, table in parts:
        columns = {}
        for name in table.column_names:
            agreed = len(set(types[name].values())) == 1
            columns[name if agreed else f"{workload}.{name}"] = table[name].cast(types[name][workload])
        yield pa.table(columns)


def _widest(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return next(iter(kinds))
    return pa.float64() if kinds == {pa.int64(), pa.float64()} else pa.string()

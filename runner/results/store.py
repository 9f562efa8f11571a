"""Reading a run's folder, and merging its jobs' rows into one table."""

import filecmp
import hashlib
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from runner.errors import InputError
from runner.files import locked, replacing
from runner.results import schema
from runner.results.parquet import (
    ARROW_TYPES,
    ROWS_PER_GROUP,
    SAMPLE_SCHEMA,
    in_groups,
    opened,
    read_parts,
    read_table,
    stamped,
    summary_writer,
)
from runner.results.status import job_folders

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
_Run = str | os.PathLike[str]

_SOURCES_KEY = b"runner_sources"


def load(path: _Run | Iterable[_Run], *more: _Run | bool, samples: bool = False) -> "pd.DataFrame":
    """The summary rows or the raw samples of a run (finished or not), a job or a Parquet file.

    Several, or a list of them, give one table whose column `run` has each one's path.
    """
    samples = samples or any(one is True for one in more)  # it may also be given by position
    others = [one for one in more if not isinstance(one, bool)]
    if isinstance(path, str | os.PathLike) and not others:
        frame: pd.DataFrame = pa.concat_tables(load_parts(Path(path).expanduser(), samples)).to_pandas()
        return frame
    import pandas

    if not (paths := [*([path] if isinstance(path, str | os.PathLike) else path), *others]):
        raise InputError("There is no run to load: the list is empty.")
    frames = [load(one, samples=samples).assign(run=os.fspath(one)) for one in paths]
    return pandas.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)


def load_parts(path: Path, samples: bool = False) -> Iterable[pa.Table]:
    """What `load` gives, as one or more tables of one schema, each read when it is asked for."""
    name = "samples.parquet" if samples else "results.parquet"
    if path.is_file():
        with opened(path) as file:
            is_wanted = ("iteration" in file.schema_arrow.names) == samples
        if not is_wanted:
            return load_parts(path.parent, samples)
    elif (path / "jobs").is_dir():
        files = _job_files(path, name)
        if samples:
            return [SAMPLE_SCHEMA.empty_table(), *_read_each(files, lambda *file: [read_table(*file)])]
        return read_parts(path / name) if _is_current(path, files) else _merged(files)
    elif (path / name).is_file():
        path /= name
    elif path.exists():
        raise InputError(f"{path} is not a run's folder: it has neither jobs/ nor {name}.")
    else:
        raise InputError(f"There is no run at {path}: it does not exist.")
    return [read_table(path)] if samples else read_parts(path)


def write_merged(run: Path) -> None:
    """Bring the run's results.parquet up to date with its jobs."""
    with locked(run / ".run.lock"):
        files = _job_files(run, "results.parquet")
        if _is_current(run, files):
            return
        fingerprint, tables = _fingerprint(files), _merged(files)
        layout = next(tables).schema
        with replacing(merged := run / "results.parquet") as scratch:
            # A copy would not notice damage, so it never replaces rows.
            if len(files) == 1 and not merged.exists() and layout == pq.read_schema(files[0]):
                shutil.copyfile(files[0], scratch)
                return
            with summary_writer(scratch, stamped(layout, {_SOURCES_KEY: fingerprint})) as writer:
                for table in tables:
                    writer.write_table(table)


def _job_files(run: Path, name: str) -> list[Path]:
    return [folder / name for folder in job_folders(run) if (folder / name).exists()]


def _fingerprint(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with suppress(FileNotFoundError):
            found = file.stat()
            digest.update(f"{file.parent.name} {found.st_size} {found.st_mtime_ns}\n".encode())
    return digest.hexdigest()


def _is_current(run: Path, files: list[Path]) -> bool:
    """Whether the merged file was made from exactly these jobs, whose own files are the truth."""
    with suppress(FileNotFoundError, InputError), opened(merged := run / "results.parquet") as file:
        if sources := file.metadata.metadata.get(_SOURCES_KEY):
            return bool(sources == _fingerprint(files).encode())
        return len(files) == 1 and filecmp.cmp(files[0], merged, shallow=False)
    return False


def _read_each(files: Iterable[Path], read: Callable[[Path, str], Iterable[T]]) -> Iterator[T]:
    for file in files:
        with suppress(FileNotFoundError):  # a running sweep is replacing a failed job
            yield from read(file, f"Delete {file.parent}, and resuming runs that job again")


def _merged(files: list[Path]) -> Iterator[pa.Table]:
    """An empty table with every column, and then the jobs' rows in the order in which they started."""
    jobs: dict[Path, tuple[str, str]] = {}
    layouts: dict[tuple[str, pa.Schema], None] = {}
    for path, workload, started_at, layout in _read_each(files, _heading):
        jobs[path], layouts[workload, layout] = (workload, started_at), None
    fields = _reconciled(layouts)
    fixed = {
        name: ARROW_TYPES[kind] for name, kind in (schema.LEADING_COLUMNS | schema.TRAILING_COLUMNS).items()
    }
    own = {field.name: field.type for field in fields.values() if field.name not in fixed}
    order = [*schema.LEADING_COLUMNS, *own, *schema.TRAILING_COLUMNS]
    if jobs and not any(name == "code_digest" for _, name in fields):  # as the first release merged them
        order.remove("code_digest")
    empty = pa.Table.from_batches([], stamped(pa.schema({name: (own | fixed)[name] for name in order})))
    yield empty

    @cache
    def target(workload: str, layout: pa.Schema) -> pa.Schema:
        return pa.schema(fields.get((workload, field.name), field) for field in layout)

    def conformed(path: Path, remedy: str) -> Iterator[pa.Table]:
        for table in read_parts(path, None, remedy):
            wanted = target(jobs[path][0], table.schema.remove_metadata())
            yield table if table.schema == wanted else table.rename_columns(wanted.names).cast(wanted)

    tables = _read_each(sorted(jobs, key=lambda path: jobs[path][1]), conformed)
    # A table of a few rows takes as much memory as one of a hundred.
    for group in in_groups(tables, lambda table: max(len(table), 128), ROWS_PER_GROUP):
        yield pa.concat_tables([empty, *group], promote_options="default").select(order).combine_chunks()


def _heading(path: Path, remedy: str) -> Iterator[tuple[Path, str, str, pa.Schema]]:
    with opened(path, remedy) as file:
        if file.metadata.num_rows:
            first = file.read_row_group(0, ["workload", "started_at"], use_threads=False)[:1].to_pylist()[0]
            yield path, first["workload"], first["started_at"] or "", file.schema_arrow.remove_metadata()


def _reconciled(layouts: Collection[tuple[str, pa.Schema]]) -> dict[tuple[str, str], pa.Field]:
    """Give a column one type within a workload, and qualify its name where workloads disagree."""
    seen: dict[tuple[str, str], set[pa.DataType]] = defaultdict(set)
    for workload, layout in layouts:
        for field in layout:
            seen[workload, field.name].add(field.type)
    types = {key: _widest(kinds) for key, kinds in seen.items()}
    variants = Counter(name for name, _ in {(name, kind) for (_, name), kind in types.items()})
    return {
        (workload, name): pa.field(name if variants[name] == 1 else f"{workload}.{name}", kind)
        for (workload, name), kind in types.items()
    }


def _widest(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return next(iter(kinds))
    return pa.float64() if kinds == {pa.int64(), pa.float64()} else pa.string()

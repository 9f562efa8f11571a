"""Storing an attempt at a job, unless the stored one is better."""

import ctypes
import shutil
from contextlib import suppress
from pathlib import Path

import yaml

from runner.errors import InputError
from runner.files import flush_to_disk
from runner.plugins.discovery import find_workload
from runner.results import classic_csv
from runner.results.parquet import read_parts
from runner.results.status import Status
from runner.sweep.spec import JobSpec, Run

DISCARDED_LOG = "discarded.log"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def store(run: Run, spec: JobSpec, status: Status) -> Status:
    """Move the finished folder into jobs/ with one rename."""
    staging, final = run.staging_folder(spec), run.job_folder(spec)
    for messages in (status.errors, status.warnings, status.notes, status.skipped):
        messages[:] = [message.replace(str(staging), str(final)) for message in messages]
    for entry in status.answer:
        entry["text"] = entry["text"].replace(str(staging), str(final))
    try:
        with (staging / "job.log").open("a", errors="backslashreplace") as log:
            log.writelines(f"FAILED: {error}\n" for error in status.errors)
        earlier = _row_names(final)
        if status.state != "done" and earlier and not earlier <= _row_names(staging):
            (staging / "job.log").replace(final / DISCARDED_LOG)
            status.state = "failed"
            status.errors = [*(status.errors or status.skipped), "The rows of an earlier attempt are kept."]
            return status
        (staging / "config.yaml").write_text(
            yaml.safe_dump(spec.config, sort_keys=False, default_flow_style=None)
        )
        (staging / "status.json").write_text(status.to_json())
        if run.csv:
            lines = classic_csv.lines_of(
                staging / "results.parquet", find_workload(spec.workload).api_metrics
            )
            classic_csv.owe(run.csv, [line for key, line in lines.items() if key not in earlier], staging)
            if lines.keys() & earlier:
                status.warnings.append(
                    f"{run.csv} gets each job once, so it keeps the figures of earlier attempts. "
                    "A new file would get the latest."
                )
        for path in [*staging.iterdir(), staging]:
            if path.is_file() or path == staging:
                flush_to_disk(path)
        _replace_folder(staging, final)
    except OSError as error:
        status.state = "failed"
        status.errors.append(f"The job could not be stored in {run.folder}: {error.strerror}.")
        return status
    try:
        if run.csv:
            classic_csv.append_owed(run.csv, final)
    except (OSError, InputError) as error:
        status.warnings.append(f"The job is stored, but was not appended to {run.csv}: {error}")
    return status


def restore(run: Run, spec: JobSpec) -> None:
    """Put back an attempt that was moved aside by a keeper that was then killed."""
    if not run.job_folder(spec).exists():
        with suppress(FileNotFoundError):
            run.staging_folder(spec).with_suffix(".old").rename(run.job_folder(spec))


def _row_names(folder: Path) -> set[tuple[str, str]]:
    """The case and metric of each row. A damaged file has none worth keeping."""
    with suppress(FileNotFoundError, InputError):
        parts = read_parts(folder / "results.parquet", ("case", "metric"))
        return {(row["case"], row["metric"]) for part in parts for row in part.to_pylist()}
    return set()


def _replace_folder(staging: Path, final: Path) -> None:
    discarded = staging.with_suffix(".old")
    shutil.rmtree(discarded, ignore_errors=True)
    if not _exchange(staging, final):
        with suppress(FileNotFoundError):
            final.rename(discarded)
        staging.rename(final)
    flush_to_disk(final.parent)
    shutil.rmtree(discarded, ignore_errors=True)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False if one is absent, or the file system cannot, as NFS."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return bool(rename and rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0)

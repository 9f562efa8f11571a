"""A job's status.json, and the run's record of the commands that wrote to it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

from runner.errors import InputError, located
from runner.files import locked, replacing
from runner.results.schema import FORMAT_VERSION, check_version


@dataclass
class Status:
    job_id: str
    workload: str
    label: str  # the overrides that tell this job from its sweep's others
    repeat: int
    state: Literal["done", "skipped", "failed"] = "failed"
    started_at: str | None = None
    seconds: float = 0.0
    errors: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    answer: list[dict[str, Any]] = field(default_factory=list)  # sentences, table rows and pictures
    config: dict[str, Any] = field(default_factory=dict)  # every value that shaped the job, by override key
    size_keys: list[str] = field(default_factory=list)  # those of `config` that are bytes
    implied_keys: list[str] = field(default_factory=list)  # and those that a group's `correct` has set
    environment: dict[str, Any] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)  # the parts of the rows' `code_digest`
    submitted_code: dict[str, str] | None = None  # of a cluster's job: those parts on the login node

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1)

    @classmethod
    def from_json(cls, text: str | bytes, source: object) -> Self:
        stored = _parse(text, source)
        try:
            return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})
        except TypeError:
            raise InputError(f"{source} is not the status of a job.") from None


def job_folders(run: Path) -> list[Path]:
    """The folders of the jobs that have ended, well or badly."""
    jobs = run / "jobs"
    return sorted(path for path in jobs.iterdir() if is_job_id(path.name)) if jobs.is_dir() else []


def is_job_id(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}", name))


def read_status(job_folder: Path) -> Status | None:
    path = job_folder / "status.json"
    try:
        return Status.from_json(path.read_bytes(), path)
    except FileNotFoundError:
        return None


def read_statuses(run: Path) -> list[Status]:
    return [status for folder in job_folders(run) if (status := read_status(folder))]


def readable_statuses(run: Path) -> Iterator[Status]:
    """One at a time, leaving out damaged ones."""
    for folder in job_folders(run):
        with suppress(InputError):
            if status := read_status(folder):
                yield status


def read_commands(run: Path) -> list[dict[str, Any]]:
    """The commands that wrote to this run, oldest first: `command`, `title`, `started_at`, `job_ids`.

    `slots` has a name for each job that reads files, which stays the same when their content changes.
    """
    path = run / "run.json"
    return list(_parse(path.read_bytes(), path).get("commands", [])) if path.exists() else []


def add_command(run: Path, entry: dict[str, Any]) -> None:
    with locked(run / ".run.lock"), replacing(run / "run.json") as scratch:
        others = []
        for earlier in read_commands(run):
            if earlier["command"] != entry["command"]:
                others.append(earlier)
            else:
                entry = entry | {"slots": earlier.get("slots", {}) | entry.get("slots", {})}
        scratch.write_text(json.dumps({"format_version": FORMAT_VERSION, "commands": [*others, entry]}))


def _parse(text: str | bytes, source: object) -> dict[str, Any]:
    with located(f"{source} is damaged"):
        stored = json.loads(text)
    check_version(stored.get("format_version") if isinstance(stored, dict) else None, source)
    return dict(stored)

"""What makes two jobs the same job. Changing any of this breaks resuming stored runs."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from runner.digests import file_digest
from runner.errors import InputError, failing_as
from runner.results.schema import Scalar


def job_id(identity: Mapping[str, Any], repeat: int) -> str:
    return hashlib.sha256(json.dumps([identity, repeat], sort_keys=True).encode()).hexdigest()[:16]


def normalised(value: Any) -> Any:
    """An option's value as JSON holds it."""
    if value is None or type(value) in (int, float, str, bool):  # most are
        return value
    if isinstance(value, list | tuple):
        return [normalised(item) for item in value]
    if isinstance(value, Enum | Path):
        return value.name if isinstance(value, Enum) else str(value)
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


def as_cell(value: Any) -> Scalar:
    """A normalised value as one cell of a table. A list becomes text."""
    if not isinstance(value, list):
        return value  # type: ignore[no-any-return]
    simple = all(not isinstance(item, list) and "," not in str(item) for item in value)
    return ",".join(map(str, value)) if simple and value else json.dumps(value)


@cache
def content_digest(path: str | Path) -> str:
    """Of a file's bytes, or of the names and bytes of the files in a folder, but hidden ones and runs."""
    if not isinstance(path, str):  # so that it is read once
        return content_digest(str(path))
    with failing_as(f"Cannot read {path}"):
        if os.path.isfile(path):
            return file_digest(path)
        if not os.path.isdir(path):
            raise InputError(f"{path} is not a regular file or a folder. Save the input to a file first.")
        digest, start = hashlib.sha256(), len(os.path.join(path, ""))
        for member in members(path):
            digest.update(os.fsencode(member[start:]) + b"\0" + content_digest(member).encode())
        return digest.hexdigest()


def members(path: str | Path) -> Iterator[str]:
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if _holds_input(Path(folder, name)))
        files = (os.path.join(folder, name) for name in sorted(names) if name[0] != ".")
        yield from filter(os.path.isfile, files)


def _holds_input(folder: Path) -> bool:
    """A run's results may land inside its own input folder."""
    is_run = (folder / "run.json").exists() and (folder / "jobs").is_dir()
    return not (is_run or folder.name.startswith((".", "__pycache__")))

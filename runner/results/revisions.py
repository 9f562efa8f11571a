"""The jobs of a run that a later edit of an input or of the code has left behind."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from runner.results.status import Status

_OF_ONE_JOB = "an input"  # the part of a digest that differs between jobs without any edit


def with_older_inputs(commands: Sequence[dict[str, Any]]) -> set[str]:
    """The jobs whose place a later command gave to another, as an input file had changed."""
    slots = {job: slot for command in commands for job, slot in command.get("slots", {}).items()}
    latest = {slots.get(job): job for command in commands for job in command.get("job_ids", ())}
    return {job for job, slot in slots.items() if latest.get(slot, job) != job}


def with_older_code(statuses: Iterable[Status]) -> list[tuple[Status, set[str]]]:
    """The jobs that ran other code than their workload's last one did, with the parts that differ."""
    newest_first = sorted(statuses, key=lambda status: status.started_at or "", reverse=True)
    parts: defaultdict[str, set[str]] = defaultdict(set)
    for status in newest_first:
        parts[status.workload] |= status.code.keys() - {_OF_ONE_JOB}
    latest: dict[tuple[str, ...], str | None] = {}
    found = []
    for status in newest_first:
        changed = set()
        for part in parts[status.workload]:
            # Jobs that chose another arch, or that set a variable themselves, are meant to differ.
            choice = str(status.config.get(part, status.config.get(f"env.{part}")))
            digest = status.code.get(part)
            if latest.setdefault((status.workload, part, choice), digest) != digest:
                changed.add(part)
        if changed:
            found.append((status, changed if status.code else {"the runner"}))
    return found[::-1]

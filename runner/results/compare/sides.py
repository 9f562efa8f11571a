"""One run as two, by the value of a key."""

from dataclasses import replace

import pandas as pd

from runner.errors import InputError, suggestion
from runner.results.compare.matching import equal
from runner.results.display import counted
from runner.results.run import Run, join_values
from runner.results.schema import SIZE_COLUMNS


def split(run: Run, by: str) -> tuple[dict[str, Run], list[str]]:
    """BASE and NEW by their names, and the keys in which their cases differ. `by` is KEY or KEY=BASE,NEW."""
    key, _, given = by.partition("=")
    name = "requested_bytes" if key == "sizes" and "requested_bytes" in run.columns else key
    if name not in run.columns or "repeat" not in run.rows:
        raise InputError(f"--by {key}: {run.path} has no such column. {suggestion(key, run.columns)}")
    column = run.column(name, run.rows)
    planned = {job: place for command in run.commands for place, job in enumerate(command.get("job_ids", ()))}
    in_order = run.rows["job_id"].astype(object).map(planned).sort_values(kind="stable").index
    present = ["null" if pd.isna(value) else str(value) for value in column[in_order].unique()]
    values = given.split(",") if given else present
    chosen = [equal(column, value) for value in values[:2]]
    if len(values) != 2 or not all(rows.any() for rows in chosen) or (chosen[0] & chosen[1]).any():
        remedy = f"Choose two, as in --by {key}={','.join(present[:2])}" if present[1:] else "Sweep it"
        if run.failed and len(present) < 2:
            first = run.failed[0]
            remedy = (
                f"{counted(len(run.failed), 'job')} failed, first {first.label}: {' '.join(first.errors)}"
            )
        raise InputError(
            f"--by {by} needs two values, and the run has {join_values(present)}. {remedy.rstrip('.')}."
        )
    sides = {
        f"{key}={value}": _only(run, run.rows[rows], name, value)
        for value, rows in zip(values, chosen, strict=True)
    }
    # Rows may name an option again in a column of their own, as `launch` does for `workload.launch`.
    keys = {key, key.removeprefix("workload."), *(SIZE_COLUMNS if name in SIZE_COLUMNS else ())}
    return sides, sorted(keys)


def _only(run: Run, rows: pd.DataFrame, key: str, value: str) -> Run:
    """A failed job has no rows, so it is placed by its config."""
    own, others = set(rows["job_id"]), set(run.rows["job_id"])
    statuses = [
        status
        for status in run.statuses
        if status.job_id in own
        or (status.job_id not in others and equal(pd.Series([status.config.get(key, value)]), value).all())
    ]
    left_out = {status.job_id for status in run.statuses} - {status.job_id for status in statuses}
    commands = [
        command | {"job_ids": [job for job in command.get("job_ids", ()) if job not in left_out]}
        for command in run.commands
    ]
    return replace(run, rows=rows, statuses=statuses, commands=commands)

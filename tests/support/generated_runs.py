"""Runs with known contents, written by the real recorder."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from runner.results.recorder import FROM_UNIT, JobColumns, Recorder
from runner.results.run import Run
from runner.results.schema import format_case
from runner.results.status import Status, add_command


def write_job(run, records, *, repeat=0, workload="toy", config=None, provenance=None, **status):
    """`records` holds (metric, samples, keywords of Job.record). Returns the job's id."""
    config = {"device": "cuda:0", **(config or {})}
    job_id = hashlib.sha256(repr((workload, config, repeat, provenance)).encode()).hexdigest()[:16]
    folder = run / "jobs" / job_id
    folder.mkdir(parents=True)
    given = {key: value for key, value in config.items() if value is not None}
    case = {"workload": workload, **given, "device": config["device"].partition(":")[0]}
    values = {"job_id": job_id, "repeat": repeat, "workload": workload, **config}
    types = {key: int if value is None else type(value) for key, value in values.items()}
    recorder = Recorder(JobColumns(values, types, case, None))
    for metric, samples, keywords in records:
        rest = dict(keywords)
        meaning = [rest.pop(*pair) for pair in (("unit", "us"), ("better", FROM_UNIT), ("exact", False))]
        timer = rest.pop("timer", "native" if meaning[0] == "us" else None)
        recorder.add(metric, samples, *meaning, timer, rest)
    machine = {"gpu_name": "Test GPU", "driver_version": "1.0", "had_company": False, **(provenance or {})}
    if records:
        recorder.write(folder, machine | {"started_at": f"2026-01-01T00:00:{repeat % 60:02}"})
    label = " ".join(f"{key}={value}" for key, value in config.items())
    stored = Status(job_id, workload, label, repeat, **{"state": "done", "config": config, **status})
    (folder / "status.json").write_text(stored.to_json())
    return job_id


def write_command(run, job_ids, command="python -m runner workload=toy", title=None):
    add_command(run, {"command": command, "title": title, "started_at": "2026-01-01", "job_ids": job_ids})


def write_timings(run, medians, *, repeats=5, noise=0.01, seed=0, metric="call", **job):
    """A job for each repeat, which times `metric` at each size of `medians`."""
    random = np.random.default_rng(seed)
    for repeat in range(repeats):
        records = [
            (
                metric,
                median * random.lognormal(0, noise) * random.lognormal(0, 0.002, 30),
                {"size_bytes": size},
            )
            for size, median in medians.items()
        ]
        write_job(run, records, repeat=repeat, **job)
    return run


def in_memory(values, unit="us", better="lower", exact=False, timer="native"):
    """A run with a case for each row of `values`, and a process for each column."""
    rows = [
        {"job_id": f"{number}-{repeat}", "case": format_case({"n": number}), "p50": float(value)}
        for number, case in enumerate(values)
        for repeat, value in enumerate(case)
    ]
    described = {"metric": "call", "unit": unit, "better": better, "exact": exact, "timer": timer}
    return Run(Path("generated"), pd.DataFrame(rows).assign(**described))


def noisy_medians(random, cases=20, repeats=10, noise=0.05):
    """Values for `in_memory`, with this much noise between processes."""
    typical = np.geomspace(0.5, 5000, cases)[:, None]
    return typical * (1 + noise * random.standard_normal((cases, repeats)))

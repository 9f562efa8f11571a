"""All that is in a stored run, trace and counters, as plain data. It also runs under release 0.1.0."""

import hashlib

import runner
from runner import traces


def digest(values):
    return hashlib.sha256(repr(list(values)).encode()).hexdigest()[:16]


def columns_of(run, samples):
    rows = runner.load(run, samples=samples)
    keys = ["job_id", "case", "metric", *(["thread", "iteration"] if samples else [])]
    rows = rows.astype(object).sort_values(keys)
    return {name: digest(map(str, rows[name].where(rows[name].notna(), None))) for name in rows.columns}


def contents(folder, counters):
    trace = traces.open_trace(folder / "trace")
    kernel = trace.kernel(launch := trace.launches[0])
    measured = counters.load(folder / "trace").of(launch.id, kernel.header)
    steps = next(kernel.blocks()).warps[0]
    return {
        "rows": columns_of(folder / "run", samples=False),
        "samples": columns_of(folder / "run", samples=True),
        "commands": {"all": [list(vars(command).values()) for command in trace.commands]},
        "device": vars(trace.device),
        "kernel": {name: str(value) for name, value in (vars(kernel.header) | vars(kernel.totals)).items()},
        "steps": {
            "first warp": digest((*one[:10], mask, event) for one, mask, event in steps),
            "all": digest(kernel.chunks()),
        },
        "counters": measured.metrics(),
    }

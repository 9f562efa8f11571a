"""Sweeps with `repeats=auto` and `paired`, on a made-up machine that drifts and has heavy tails."""

from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from runner.results.compare import compare_by, gate, verdicts
from runner.results.run import Run
from runner.stopping import Goal
from runner.sweep.repeats import Result, repeat_until_sure


@dataclass
class Job:
    config: dict
    repeats_goal: Goal
    repeat: int = 0
    label: str = ""

    def as_repeat(self, repeat):
        return replace(self, repeat=repeat)


class Machine:
    """Its speed has a trend and a random walk. Each process adds 2% of Student's t(3)."""

    def __init__(self, random, slowdown):
        self.random, self.slowdown, self.level, self.values = random, slowdown, 0.0, {}

    def run(self, build, repeat):
        self.level += 0.004 + self.random.normal(0, 0.005)
        noise = 0.02 * self.random.standard_t(3)
        self.values[build, repeat] = 100 * np.exp(self.level + noise) * (1 + self.slowdown * (build == "new"))


def comparisons(trials, slowdown, threshold, seed=0):
    """A row for each trial: whether its paired comparison `alarms`, and `passes` with --strict."""
    random, goal = np.random.default_rng(seed), Goal(0.03, 60 * trials)
    machines = [Machine(random, slowdown) for _ in range(trials)]

    def launch(jobs):
        for job in jobs:
            machines[job.config["trial"]].run(job.config["build"], job.repeat)
        return True

    def read(job):
        return Result(
            1, {("call", ""): machines[job.config["trial"]].values[job.config["build"], job.repeat]}
        )

    firsts = [
        Job({"trial": trial, "build": build}, goal) for trial in range(trials) for build in ("old", "new")
    ]
    launch(firsts)
    repeat_until_sure(firsts, "build", launch, read)
    rows = [
        (f"{trial}{build}{repeat}", build, f"build={build} trial={trial}", repeat, value)
        for trial, machine in enumerate(machines)
        for (build, repeat), value in machine.values.items()
    ]
    table = pd.DataFrame(rows, columns=["job_id", "build", "case", "repeat", "p50"])
    table = table.assign(metric="call", unit="us", better="lower", exact=False, timer="native")
    run = Run(Path("generated"), table, commands=[{"stopped_when_sure": True}])
    # One call judges them all, so the correction for its many rows is undone.
    with patch.object(verdicts, "FALSE_ALARM_RATE", verdicts.FALSE_ALARM_RATE * trials):
        judged = gate.gated(compare_by(run, "build", threshold=threshold).table)
    return judged.assign(
        alarms=judged.verdict.isin(["slower", "faster"]),
        passes=~judged.index.isin(gate.not_ruled_out(judged, threshold).index),
    )

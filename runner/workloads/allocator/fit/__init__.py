"""Fit: will a recorded PyTorch program run in this much memory? docs/fit.md describes it."""

import os

import runner
from runner.memory.caching.model import Model
from runner.memory.caching.settings import VARIABLES
from runner.workloads.allocator.fit.answer import give_answer
from runner.workloads.allocator.fit.caveats import tell_caveats
from runner.workloads.allocator.fit.question import read_history, settings_to_try
from runner.workloads.allocator.fit.trial import Trial, try_settings
from runner.workloads.allocator.limit import limit_of
from runner.workloads.allocator.options import Options


def run(options: Options, job: "runner.Job") -> None:
    from runner.workloads.allocator.fit.chart import timeline  # checking the options needs no matplotlib

    model = Model(read_history(options))
    limit = limit_of(options.capacity, model.history.recorded_capacity)
    candidates = settings_to_try(options, model.history)
    trials = []
    for done, (name, settings) in enumerate(candidates.items()):
        job.progress(done, len(candidates), name)
        trials.append(try_settings(model, name, settings, limit))
        _record(job, model, trials[-1], limit.size)
    for name in filter(os.environ.get, VARIABLES):
        job.warn(f"{name} is set here, but the model does not read it. Give its value as workload.settings.")
    tell_caveats(job, model, trials, limit)
    give_answer(job, model, trials, limit)
    title = "Live and reserved memory over time (modelled)"
    job.draw(title, "memory.svg", lambda: timeline(model.history, trials, limit.size))


def _record(job: "runner.Job", model: Model, trial: Trial, capacity: int | None) -> None:
    def record(metric: str, value: int, unit: str, better: str | None = "lower") -> None:
        case = {"settings": trial.name, "capacity_bytes": capacity, "basis": "modelled"}
        job.record(metric, value, unit=unit, better=better, exact=True, timer=None, **case)

    history, outcome, need = model.history, trial.outcome, trial.need
    record("out_of_memory", int(not outcome.fits), "count")
    if outcome.failed_row is not None:
        record("out_of_memory_event", trial.failed_event(history), "count", None)
    record("retries", outcome.retries, "count")
    record("peak_live_bytes", history.requests.peak_live_bytes, "B")
    record("peak_reserved_bytes", outcome.peak_reserved, "B")
    record("minimum_capacity_bytes", need.minimum, "B")
    record("lowest_fitting_capacity_bytes", need.lowest_fit, "B")
    record("all_capacities_tried", int(need.exhaustive), "count", None)

"""What the user came for: whether it fits, in how little, and with which settings."""

import shlex
from collections.abc import Sequence

import runner
from runner.memory.caching.history import History
from runner.memory.caching.model import Model
from runner.memory.caching.settings import VARIABLES
from runner.units import format_size
from runner.workloads.allocator.fit.failure import cause, failure, request
from runner.workloads.allocator.fit.holders import tabulate_holders
from runner.workloads.allocator.fit.trial import Trial
from runner.workloads.allocator.limit import Limit, context_bytes, limit_of

_WORTH_CHANGING = 0.99  # of the first settings' minimum


def give_answer(job: "runner.Job", model: Model, trials: Sequence[Trial], limit: Limit) -> None:
    history, first = model.history, trials[0]
    job.answer(_verdict(history, first, limit))
    if not first.outcome.fits:
        job.answer(cause(history, first.outcome, limit))
    elif history.recorded_capacity and (row := model.as_recorded.failed_row) is not None:
        recorded = limit_of(None, history.recorded_capacity)
        job.answer(f"The recording itself failed in {recorded} {request(history, row)}.")
        job.answer(cause(history, model.as_recorded, recorded))
    if history.ends_in_failure:
        job.answer(
            "The recording ends in a failed request. The rest of the program is unknown, and may need more."
        )
    job.answer(_need(history, first))
    if on_a_card := _on_a_card(first, limit):
        job.answer(on_a_card)
    if advice := _advice(history, trials, limit):
        job.answer(advice)
    job.answer("Modelled on PyTorch 2.11's allocator. Each kind of setting has matched real runs on an H100.")
    if history.recorded_peak not in (None, model.as_recorded.peak_reserved):
        job.answer("But the model does not reproduce this recording's own peak. See the warning.")
    for warning in history.log.warnings:  # another GPU may be the one that matters
        job.answer(warning)
    for trial in trials:
        job.tabulate("By settings (modelled)", _cells(trial), row=trial.name)
    tabulate_holders(job, history)


def _verdict(history: History, trial: Trial, limit: Limit) -> str:
    outcome = trial.outcome
    if not outcome.fits:
        return f"It does not fit in {limit} with {_named(trial)}. {failure(history, outcome)}"
    if limit.size is None:
        return (
            f"With {_named(trial)}, PyTorch reserves {format_size(outcome.peak_reserved)} at the peak, for "
            f"{format_size(history.requests.peak_live_bytes)} of live memory."
        )
    after = f", after {_retries(outcome.retries)}" if outcome.retries else ""
    luck = " That is luck: some larger capacities fail." if limit.size < trial.need.minimum else ""
    return f"{_subject(history)} fits in {limit} with {_named(trial)}{after}.{luck}"


def _need(history: History, trial: Trial) -> str:
    need = trial.need
    scope = "For the recorded part alone, the" if history.ends_in_failure else "The"
    sentence = f"{scope} smallest safe capacity with {_named(trial)} is {_minimum(trial)}."
    if _at_least(need.lowest_fit) == _at_least(need.minimum):
        return sentence
    return f"{sentence} Some down to {_at_least(need.lowest_fit)} run by luck, and others between fail."


def _on_a_card(trial: Trial, limit: Limit) -> str:
    """People who write 24g often mean a card of 24 GiB."""
    if limit.size is None or limit.origin or limit.size % (1 << 30) or not trial.outcome.fits:
        return ""
    if (left := limit.size - context_bytes(limit.size)) >= trial.need.minimum:
        return ""
    return (
        f"A card of {limit} leaves only about {format_size(left)} beside the CUDA context. That is not safe."
    )


def _advice(history: History, trials: Sequence[Trial], limit: Limit) -> str:
    first = trials[0]
    best = min(trials, key=lambda trial: (not trial.outcome.fits, trial.need.minimum))
    if first.outcome.fits and best.need.minimum > _WORTH_CHANGING * first.need.minimum:
        best = first
    if best is first and (first.settings == history.settings or not first.outcome.fits):
        much = "much " if any(trial.need.minimum < first.need.minimum for trial in trials) else ""
        return f"None of the other settings tried needs {much}less." if len(trials) > 1 else ""
    size = _minimum(best)
    if best is first:
        lead = "To run it so"
    elif not best.outcome.fits:
        lead = f"None of the settings tried fits. It needs least, {size}, with"
    elif limit.given and limit.size and limit.size < best.need.minimum:
        lead = f"{_subject(history)} fits by luck, and is safe from {size}, with"
    elif not first.outcome.fits:
        lead = f"{_subject(history)} fits, and needs {size}, with"
    else:
        lead = f"{_subject(history)} needs only {size} with"
    if best.settings.garbage_collection_threshold:
        lead = f"After torch.cuda.set_per_process_memory_fraction(), {lead[0].lower()}{lead[1:]}"
    if not best.settings.changed_keys:
        return f"{lead}: unset {' '.join(VARIABLES)}"
    return f"{lead}: export {VARIABLES[0]}={shlex.quote(best.name)}"


def _cells(trial: Trial) -> dict[str, str]:
    outcome, need = trial.outcome, trial.need
    peak = format_size(outcome.peak_reserved) + (f", {_retries(outcome.retries)}" if outcome.retries else "")
    return {
        "smallest safe capacity": _minimum(trial),
        "lowest that ran": _at_least(need.lowest_fit),
        "peak reserved": peak if outcome.fits else "out of memory",
    }


def _subject(history: History) -> str:
    return "The recorded part" if history.ends_in_failure else "It"


def _retries(count: int) -> str:
    return "1 retry" if count == 1 else f"{count:,} retries"


def _minimum(trial: Trial) -> str:
    return f"{'' if trial.need.exhaustive else 'about '}{_at_least(trial.need.minimum)}"


def _named(trial: Trial) -> str:
    return trial.name if trial.settings.changed_keys else "default settings"


def _at_least(size: int) -> str:
    """Rounded up, so that the figure is enough when it is typed back."""
    power, unit = (30, "GiB") if size >= 1 << 30 else (20, "MiB")
    return f"{-(-size * 100 >> power) / 100:.12g} {unit}"

"""The few lines and two tables that the user came for."""

import shlex
from collections.abc import Sequence

import runner
from runner.memory.caching.history import BLOCK, KIND, SIZE, History, Kind
from runner.memory.caching.model import Model
from runner.memory.caching.settings import VARIABLES
from runner.memory.caching.sites import holders_at_peak, last_site_before, site_of
from runner.units import format_size
from runner.workloads.allocator.fit.trial import Trial
from runner.workloads.allocator.limit import Limit

_MOST_HOLDERS = 8
_WORTH_CHANGING = 0.99  # of the first settings' minimum


def give_answer(job: "runner.Job", model: Model, trials: Sequence[Trial], limit: Limit) -> None:
    history, first = model.history, trials[0]
    job.answer(_verdict(history, first, limit))
    if not first.outcome.fits:
        job.answer(_cause(history, first, limit))
    if history.ends_in_failure:
        job.answer(
            "The recording ends in a failed request. The rest of the program is unknown, and may need more."
        )
    job.answer(_need(history, first))
    if advice := _advice(history, trials, limit):
        job.answer(advice)
    job.answer("Modelled on PyTorch 2.11's allocator. Each kind of setting has matched real runs on an H100.")
    if history.recorded_peak not in (None, model.as_recorded.peak_reserved):
        job.answer("But the model does not reproduce this recording's own peak. See the warning.")
    for warning in history.log.warnings:  # another GPU may be the one that matters
        job.answer(warning)
    for trial in trials:
        job.tabulate("By settings (modelled)", _cells(trial), row=trial.name)
    _tabulate_holders(job, history)


def _verdict(history: History, trial: Trial, limit: Limit) -> str:
    outcome = trial.outcome
    if not outcome.fits:
        return f"It does not fit in {limit} with {_named(trial)}. {_failure(history, trial)}"
    if limit.size is None:
        return (
            f"With {_named(trial)}, PyTorch reserves {format_size(outcome.peak_reserved)} at the peak, for "
            f"{format_size(history.log.peak_live_bytes)} of live memory."
        )
    luck = " That is luck: some larger capacities fail." if limit.size < trial.need.minimum else ""
    return f"{_subject(history)} fits in {limit} with {_named(trial)}{_after_retries(outcome.retries)}.{luck}"


def _failure(history: History, trial: Trial) -> str:
    event, row = trial.failed_event(history), trial.outcome.failed_row
    if not event or row is None:
        return "What it held when the recording began is already more."
    kind, block, size = history.events[row, [KIND, BLOCK, SIZE]].tolist()
    if site := site_of(history, block):
        source = f", from {site}"
    elif site := last_site_before(history, row):
        source = f" with no Python stack, as in a backward pass. The last request with one came from {site}"
    else:
        source = ""
    which = "as in the recording, " if kind == Kind.FATAL_REQUEST else ""
    return f"It fails {which}at event {event:,}, asking for {format_size(size)}{source}."


def _cause(history: History, trial: Trial, limit: Limit) -> str:
    outcome, row, peak = trial.outcome, trial.outcome.failed_row, history.peak_needed_bytes
    assert row is not None and limit.size is not None
    if peak > limit.size:
        return (
            f"The cause is live memory: its tensors alone need {format_size(peak)}, which no setting changes."
        )
    if not trial.failed_event(history):
        return f"The cause is fragmentation: its tensors alone never need more than {format_size(peak)}."
    live = int(history.needed_bytes[row] - history.events[row, SIZE])
    unusable = {
        "free in pieces that it can neither use nor release": (
            outcome.reserved - outcome.used - outcome.cached_in_private_pools
        ),
        "idle in graphs' private pools": outcome.cached_in_private_pools,
        "lost to rounding": outcome.used - live,
    }
    parts = [
        f"{format_size(size)} is {how}"
        for how, size in unusable.items()
        if 20 * size > outcome.reserved - live
    ]
    return f"The cause is fragmentation: {' and '.join([f'only {format_size(live)} is live then', *parts])}."


def _need(history: History, trial: Trial) -> str:
    need = trial.need
    scope = "For the recorded part alone, the" if history.ends_in_failure else "The"
    sentence = f"{scope} smallest safe capacity with {_named(trial)} is {_minimum(trial)}."
    if _at_least(need.lowest_fit) == _at_least(need.minimum):
        return sentence
    return f"{sentence} Some down to {_at_least(need.lowest_fit)} run by luck, and others between fail."


def _advice(history: History, trials: Sequence[Trial], limit: Limit) -> str:
    first = trials[0]
    best = min(trials, key=lambda trial: (not trial.outcome.fits, trial.need.minimum))
    if first.outcome.fits and best.need.minimum > _WORTH_CHANGING * first.need.minimum:
        best = first
    if best is first and (first.settings == history.settings or not first.outcome.fits):
        return "None of the other settings tried needs less." if len(trials) > 1 else ""
    size = _minimum(best)
    if best is first:
        lead = "To run it so"
    elif not best.outcome.fits:
        lead = f"None of the settings tried fits. It needs least, {size}, with"
    elif not first.outcome.fits:
        lead = f"{_subject(history)} fits, and needs {size}, with"
    else:
        lead = f"{_subject(history)} needs only {size} with"
    if not best.settings.changed_keys:
        return f"{lead}: unset {' '.join(VARIABLES)}"
    return f"{lead}: export {VARIABLES[0]}={shlex.quote(best.name)}"


def _cells(trial: Trial) -> dict[str, str]:
    outcome, need = trial.outcome, trial.need
    peak = f"{format_size(outcome.peak_reserved)}{_after_retries(outcome.retries)}"
    return {
        "smallest safe capacity": _minimum(trial),
        "lowest that ran": _at_least(need.lowest_fit),
        "peak reserved": peak if outcome.fits else "out of memory",
    }


def _tabulate_holders(job: "runner.Job", history: History) -> None:
    holders = holders_at_peak(history)
    if not any(holder.site for holder in holders):
        if history.log.recording is not None:
            job.note(
                "The snapshot has no Python stacks. To see source lines, record with the default context."
            )
        return
    total = sum(holder.size for holder in holders)
    rows = [(holder.label, holder.size, holder.blocks) for holder in holders]
    if len(rows) > _MOST_HOLDERS:
        rest = holders[_MOST_HOLDERS - 1 :]
        sums = sum(holder.size for holder in rest), sum(holder.blocks for holder in rest)
        rows[_MOST_HOLDERS - 1 :] = [(f"{len(rest):,} other lines", *sums)]
    for label, size, blocks in rows:
        cells = {"live": format_size(size), "share": f"{size / total:.0%}", "blocks": f"{blocks:,}"}
        job.tabulate(f"What holds the peak of {format_size(total)}", cells, row=label)
    if total > 1.01 * history.peak_needed_bytes:
        job.answer(
            f"Only {format_size(history.peak_needed_bytes)} must fit at once. The peak also holds freed "
            "blocks that another stream still uses, and PyTorch waits for those before it fails."
        )


def _subject(history: History) -> str:
    return "The recorded part" if history.ends_in_failure else "It"


def _after_retries(count: int) -> str:
    return {0: "", 1: ", after 1 retry"}.get(count, f", after {count:,} retries")


def _minimum(trial: Trial) -> str:
    return f"{'' if trial.need.exhaustive else 'about '}{_at_least(trial.need.minimum)}"


def _named(trial: Trial) -> str:
    return trial.name if trial.settings.changed_keys else "default settings"


def _at_least(size: int) -> str:
    """Rounded up, so that the figure is enough when it is typed back."""
    power, unit = (30, "GiB") if size >= 1 << 30 else (20, "MiB")
    return f"{-(-size * 100 >> power) / 100:.12g} {unit}"

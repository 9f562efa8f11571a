"""What makes the modelled figures doubtful, or easy to misread."""

from collections.abc import Sequence

import runner
from runner.memory.caching.history import Kind
from runner.memory.caching.model import Model
from runner.units import format_size
from runner.workloads.allocator.fit.trial import Trial
from runner.workloads.allocator.limit import Limit
from runner.workloads.allocator.log_notes import tell_about_log


def tell_caveats(job: "runner.Job", model: Model, trials: Sequence[Trial], limit: Limit) -> None:
    _about_the_log(job, model, trials, limit)
    if not trials[0].need.exhaustive:
        job.note(
            f"For {trials[0].name} there are too many capacities to try them all. "
            "One above the minimum may still fail, so leave a margin."
        )
    if any(trial.settings.garbage_collection_threshold for trial in trials):
        job.note(
            "garbage_collection_threshold is a share of the capacity. It does nothing with no limit, and in "
            "PyTorch nothing until torch.cuda.set_per_process_memory_fraction() sets one."
        )


def _about_the_log(job: "runner.Job", model: Model, trials: Sequence[Trial], limit: Limit) -> None:
    history, log = model.history, model.history.log
    tell_about_log(job, log, "They fail in the model too, and do not count against the fit.")
    for doubt in history.doubts:
        job.warn(doubt)
    if log.recording is None:
        job.note(
            "This log is not a snapshot, so it has no source lines, empty_cache() calls or graphs' pools."
        )
    if (recorded := history.recorded_peak) and (modelled := model.as_recorded.peak_reserved) != recorded:
        job.warn(
            f"The model does not reproduce this recording: its peak is {modelled:,} bytes, and PyTorch's was "
            f"{recorded:,} ({modelled / recorded - 1:+.2%}). Expect the other figures to be off by as much."
        )
    live = history.requests.peak_live_bytes
    if (waiting := live - history.peak_needed_bytes) > live / 50:
        job.note(
            f"Frees that wait for another stream add {format_size(waiting)} to the live peak. Their timing, "
            "and with it these figures, can differ from run to run."
        )
    if log.prelude and not all(model.starts_as_recorded(trial.settings) for trial in trials):
        which = "settings other than the recording's" if history.start else "the model"
        job.warn(
            f"Earlier fragmentation is unknown for {which}, so those figures may be too low. "
            "Record from the start of the program."
        )
    retried = history.count(Kind.RECORDED_RETRY) + history.count(Kind.RECORDED_RELEASE)
    if retried and not limit.given and limit.size is None:
        job.note(
            "The recorded run was short of memory and released its cache. Its own settings do so at the same "
            "places here. To see what they would take, add workload.capacity=unlimited."
        )

"""The table of what holds the peak."""

import runner
from runner.memory.caching.history import History
from runner.memory.caching.sites import holders_at_peak
from runner.units import format_size

_MOST_HOLDERS = 8


def tabulate_holders(job: "runner.Job", history: History) -> None:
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

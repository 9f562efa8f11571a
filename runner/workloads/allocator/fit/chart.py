"""Live and reserved memory over the program's events."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from runner.memory.caching.history import History
from runner.workloads.allocator.fit.trial import Trial

_MOST_POINTS = 600


def timeline(history: History, trials: Sequence[Trial], capacity: int | None) -> Figure:
    log = history.requests
    highest = max(log.peak_live_bytes, *(trial.outcome.peak_reserved for trial in trials))
    scale, unit = (1 << 30, "GiB") if highest >= 1 << 30 else (1 << 20, "MiB")
    figure = Figure(figsize=(8.6, 3.7))
    plot = figure.add_axes((0.07, 0.13, 0.57, 0.83))
    events, live = _peaks(np.arange(len(log) - log.prelude) + 1, log.live_bytes[log.prelude :])
    plot.fill_between(events, live / scale, step="post", color="#d5dae0", linewidth=0, label="live")
    for number, trial in enumerate(trials):
        color = f"C{number}"
        reserved = trial.outcome.samples[log.prelude :, 0]
        events, reserved = _peaks(history.numbers[log.prelude :][: len(reserved)], reserved)
        style: dict[str, Any] = {"linewidth": 1.8, "zorder": 3} if trial is trials[0] else {"linewidth": 1}
        name = trial.name if len(trial.name) <= 36 else f"{trial.name[:16]}…{trial.name[-19:]}"
        plot.step(events, reserved / scale, where="post", color=color, label=f"reserved: {name}", **style)
        if not trial.outcome.fits:
            plot.plot(
                trial.failed_event(history), trial.outcome.reserved / scale, "X", color=color, markersize=8
            )
    if not all(trial.outcome.fits for trial in trials):
        plot.plot([], [], "X", color="0.4", markersize=8, label="out of memory")
    if capacity is not None and capacity < 2 * highest:
        plot.axhline(capacity / scale, color="0.1", linestyle="--", linewidth=0.9, label="capacity")
    plot.set(xlabel="event (each allocation and free)", ylabel=unit, xlim=(0, None), ylim=(0, None))
    plot.grid(axis="y")
    plot.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=7.5)
    return figure


def _peaks(
    events: NDArray[np.int64], sizes: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Fewer points, each the highest of its stretch, so that no peak is lost."""
    if len(sizes) <= _MOST_POINTS:
        return events, sizes
    starts = np.arange(_MOST_POINTS) * len(sizes) // _MOST_POINTS
    return np.append(events[starts], events[-1]), np.append(np.maximum.reduceat(sizes, starts), sizes[-1])

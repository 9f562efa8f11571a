"""Axis limits and ticks that fall on round values of their unit."""

import math
from typing import Any

import numpy as np
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from runner.results.display import format_tick
from runner.results.report.charts import Values


def is_wide(values: Values, factor: float) -> bool:
    """Whether these values are positive, and further apart than a linear scale can show."""
    return bool(values.min() > 0 and values.max() > factor * values.min())


def set_scale(plot: Any, which: str, values: Values, unit: str, log: bool, headroom: float = 0.0) -> None:
    """`which` is x or y. A linear scale includes zero. `headroom` is a share of the range, for labels."""
    low, high = float(values.min()), float(values.max())
    if log:
        span = max(math.log(high / low), math.log(2.5))
        middle = math.sqrt(low * high)
        low, high = middle * math.exp(-0.57 * span), middle * math.exp((0.57 + headroom) * span)
        ticks = _log_ticks(low, high, unit, 8 if which == "y" and plot.figure.get_figheight() > 3.5 else 5)
    else:
        low, high = min(low, 0.0), max(high, 0.0) if low or high else 1.0
        low, high = (
            low - (high - low) * (0.06 + headroom) * (low < 0),
            high + (high - low) * (0.06 + headroom),
        )
        ticks = _linear_ticks(low, high, unit)
    plot.set(**{f"{which}scale": "log" if log else "linear", f"{which}lim": (low, high)})
    axis = getattr(plot, f"{which}axis")
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_tick(value, unit)))


def _log_ticks(low: float, high: float, unit: str, most: int) -> list[float]:
    base = 2.0 if unit == "B" else 10.0
    powers = range(math.floor(math.log(low, base)), math.ceil(math.log(high, base)) + 1)
    for multiples in [(1,)] if unit == "B" else [(1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)]:
        ticks = [m * base**power for power in powers for m in multiples if low <= m * base**power <= high]
        if len(ticks) <= most:
            break
    return ticks[:: math.ceil(len(ticks) / most) or 1]


def _linear_ticks(low: float, high: float, unit: str) -> list[float]:
    largest = max(abs(low), abs(high), 1.0)
    step = 1024 ** int(math.log(largest, 1024)) if unit == "B" else 1
    locator = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=unit in ("count", "cycles") and largest > 4)
    return [float(tick) for tick in np.asarray(locator.tick_values(low / step, high / step)) * step]

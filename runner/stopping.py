"""When a measurement is sure enough: the rule behind `iters=auto` and `repeats=auto`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

FEWEST_SAMPLES = 20
_Z = 1.96


@dataclass(frozen=True)
class Goal:
    precision: float  # half the width of a 95% interval, as a share of the value
    seconds: float

    def ending(self, samples: Sequence[Sequence[float]], elapsed: float) -> str | None:
        """Why sampling ends now, or None if it goes on. `samples` has a series for each median."""
        if all(
            len(series) >= FEWEST_SAMPLES and unsteadiness(series) <= self.precision for series in samples
        ):
            return f"iters=auto stopped when the median was steady within {self.precision * 100:g}%."
        if elapsed >= self.seconds:
            return (
                f"iters=auto stopped at its limit of {self.seconds:g} s, before the median was steady within "
                f"{self.precision * 100:g}%. Raise iters_seconds or iters_precision."
            )
        return None


def unsteadiness(samples: Sequence[float]) -> float:
    """How far the median may be off, as a share of it.

    The interval between order statistics holds for any tail, but not for a trend: so the halves must agree.
    """
    ordered, half = sorted(samples), len(samples) // 2
    rank = max(math.floor(half - _Z * math.sqrt(len(samples)) / 2), 0)
    width = max(ordered[-1 - rank] - ordered[rank], abs(median(samples[:half]) - median(samples[half:]))) / 2
    return width / abs(ordered[half]) if ordered[half] else math.inf if width else 0.0

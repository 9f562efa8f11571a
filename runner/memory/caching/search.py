"""How little memory a program needs.

More is not always enough: the capacity decides when the cache is emptied, and so where later blocks land.
A bisection would stop at any of many edges. But each replay tells the whole range of capacities that behave
alike, so the search can cover them range by range.
"""

from bisect import insort
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

from runner.memory.caching.model import UNLIMITED, Model, Outcome
from runner.memory.caching.settings import AllocatorSettings

# Counted in replays and not in seconds, so that the result is the same on every machine.
_FEWEST_REPLAYS, _MOST_REPLAYS, _EVENTS_PLAYED = 40, 500, 3_000_000


@dataclass(frozen=True)
class Need:
    minimum: int  # this runs, a byte less does not, and no larger capacity was found to fail
    lowest_fit: int  # the least found to run
    exhaustive: bool  # whether every capacity above `minimum` is known to run


def find_need(model: Model, settings: AllocatorSettings, known: Iterable[Outcome] = ()) -> Need:
    """The result agrees with the `known` outcomes."""
    search = _Search(model, settings)
    replays = min(_MOST_REPLAYS, max(_FEWEST_REPLAYS, _EVENTS_PLAYED // len(model.history.events)))
    search.spend(replays * 3 // 4, search.gaps_above_failures)
    search.spend(replays // 4, search.gaps_below_fits)
    for outcome in known:
        search.add(outcome)
    while (gaps := search.gaps_above_failures()) and gaps[0].start == search.minimum:
        search.try_middle(gaps[0])
    return Need(search.minimum, search.lowest_fit, not search.gaps_above_failures())


class _Search:
    def __init__(self, model: Model, settings: AllocatorSettings) -> None:
        self._model, self._settings = model, settings
        # Under a cap, an expandable segment's last page may reach past it.
        overshoot = settings.large_segment_size_mb << 20 if settings.expandable_segments else 0
        self.minimum = max(1, model.history.peak_needed_bytes - overshoot)
        self.lowest_fit = UNLIMITED
        self._floor = self.minimum
        self._known = [(0, 0)]
        self.add(model.play(settings))

    def add(self, outcome: Outcome) -> None:
        same = outcome.same_capacities
        insort(self._known, (same.start, same.stop))
        if outcome.fits:
            self.lowest_fit = min(self.lowest_fit, same.start)
        else:
            self.minimum = max(self.minimum, same.stop)

    def try_middle(self, gap: range) -> None:
        self.add(self._model.play(self._settings, gap[len(gap) // 2]))

    def spend(self, replays: int, candidates: Callable[[], list[range]]) -> None:
        for _ in range(replays):
            if not (gaps := candidates()):
                return
            # Surprises are likeliest near the edge.
            self.try_middle(
                max(gaps, key=lambda gap: len(gap) / (self._distance(gap) + self.minimum / 200) ** 2)
            )

    def gaps_above_failures(self) -> list[range]:
        return [gap for gap in self._gaps() if gap.start >= self.minimum]

    def gaps_below_fits(self) -> list[range]:
        return [gap for gap in self._gaps() if gap.stop <= self.lowest_fit]

    def _distance(self, gap: range) -> int:
        return gap.start - self.minimum if gap.start >= self.minimum else self.lowest_fit - gap.stop

    def _gaps(self) -> list[range]:
        return [
            range(max(stop, self._floor), start)
            for (_, stop), (start, _) in pairwise(self._known)
            if max(stop, self._floor) < start
        ]

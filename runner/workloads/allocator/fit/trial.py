"""One choice of settings, played under the limit and searched for the least that it needs."""

from dataclasses import dataclass

from runner.memory.caching.history import History
from runner.memory.caching.model import Model, Outcome
from runner.memory.caching.search import Need, find_need
from runner.memory.caching.settings import AllocatorSettings
from runner.workloads.allocator.limit import Limit


@dataclass(frozen=True)
class Trial:
    name: str
    settings: AllocatorSettings
    outcome: Outcome
    need: Need

    def failed_event(self, history: History) -> int:
        """From 1, or 0 if what was live before the first event is already too much."""
        assert self.outcome.failed_row is not None
        return history.event_number(self.outcome.failed_row)


def try_settings(model: Model, name: str, settings: AllocatorSettings, limit: Limit) -> Trial:
    outcome = model.play(settings, limit.size, sampled=True)
    need = find_need(model, settings, [outcome] if limit.given else [])
    if not limit.given and settings == model.history.settings and model.history.recorded_peak is not None:
        outcome = model.as_recorded
    return Trial(name, settings, outcome, need)

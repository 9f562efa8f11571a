"""What the options ask: of which history, under which limit, and with which settings."""

from dataclasses import dataclass

import runner
from runner.memory.caching.history import History
from runner.memory.caching.reading import history_of
from runner.memory.caching.settings import AllocatorSettings, parse_settings
from runner.memory.logs import read_log
from runner.units import format_size
from runner.workloads.allocator.options import Options

# Of a data sheet's memory: what the driver keeps, the CUDA context, and the kernels that libraries load.
_CONTEXT_BYTES, _CONTEXT_SHARE = 2 << 30, 8
USEFUL_SETTINGS = (
    "default",
    "expandable_segments:True",
    "max_split_size_mb:512",
    "roundup_power2_divisions:4",
    "garbage_collection_threshold:0.8",
)


@dataclass(frozen=True)
class Limit:
    size: int | None
    given: bool = True  # if not, the recording's own settings are played as they were recorded
    origin: str = ""

    def __str__(self) -> str:
        assert self.size is not None
        return f"{format_size(self.size)} ({self.origin})" if self.origin else format_size(self.size)


def read_history(options: Options) -> History:
    log = read_log(options.trace_path, options.gpu)
    try:
        return history_of(log)
    except ValueError as error:
        raise runner.InputError(f"{options.trace_path}: {error}") from None


def limit_of(options: Options, history: History) -> Limit:
    if options.capacity is None:
        return Limit(
            history.recorded_capacity, given=False, origin="what the recorded run was able to reserve"
        )
    if isinstance(options.capacity, int):
        return Limit(int(options.capacity))
    if options.capacity == "unlimited":
        return Limit(None)
    from runner.simulator.presets import load_arch

    memory = load_arch(options.capacity).dram.size
    context = min(_CONTEXT_BYTES, memory // _CONTEXT_SHARE)
    origin = f"the {options.capacity}'s {format_size(memory)} less {format_size(context)} for the context"
    return Limit(memory - context, origin=origin)


def settings_to_try(options: Options, history: History) -> dict[str, AllocatorSettings]:
    """By name. The answer is about the first, and offers the others."""
    if options.settings is not None:
        return options.named_settings()
    useful = {name: parse_settings(name) for name in USEFUL_SETTINGS}
    return {str(history.settings): history.settings} | useful

"""What the options ask: of which history, and with which settings."""

from runner.errors import located
from runner.memory.caching.history import History
from runner.memory.caching.reading import history_of
from runner.memory.caching.settings import AllocatorSettings, parse_settings
from runner.memory.logs import read_log
from runner.workloads.allocator.options import Options

USEFUL_SETTINGS = (
    "default",
    "expandable_segments:True",
    "max_split_size_mb:512",
    "roundup_power2_divisions:4",
    "garbage_collection_threshold:0.8",
)


def read_history(options: Options) -> History:
    log = read_log(options.trace_path, options.gpu)
    with located(options.trace_path):
        return history_of(log)


def settings_to_try(options: Options, history: History) -> dict[str, AllocatorSettings]:
    """By name. The answer is about the first, and offers the others."""
    if options.settings is not None:
        return options.named_settings()
    useful = {name: parse_settings(name) for name in USEFUL_SETTINGS}
    return {str(history.settings): history.settings} | useful

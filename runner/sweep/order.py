"""The order of a sweep's jobs within each round of repeats."""

from collections.abc import Iterable

from runner.errors import InputError, suggestion
from runner.sweep.command import Command
from runner.sweep.shared_keys import RunOptions
from runner.sweep.spec import JobSpec


def check_repeats(specs: list[JobSpec], options: RunOptions, command: Command) -> None:
    if (key := options.paired) and key not in command.varied:
        hint = suggestion(key, command.varied) if command.varied else f"Write {key}=A,B and add -m."
        raise InputError(f"paired={key} must name a key that is swept. {hint}")
    is_auto = any(spec.repeats_goal for spec in specs)
    if command.is_search and (is_auto or key):
        raise InputError("A sweeper runs one trial at a time, so it takes neither repeats=auto nor paired.")
    if is_auto and not options.wait:
        raise InputError("wait=false cannot be honoured: repeats=auto goes by the results so far.")


def partners(specs: Iterable[JobSpec], key: str | None) -> list[list[JobSpec]]:
    """The jobs, with those that differ only in `key` together."""
    groups: dict[object, list[JobSpec]] = {}
    for spec in specs:
        rest = key and sorted(item for item in spec.config.items() if not f"{item[0]}.".startswith(f"{key}."))
        groups.setdefault(repr(rest) if key else spec.id, []).append(spec)
    return list(groups.values())


def balanced(specs: list[JobSpec], repeat: int) -> list[JobSpec]:
    """Twice forwards, twice backwards, then in turn, so that of any two jobs each is first as often."""
    return specs[::-1] if repeat == 2 or (repeat > 2 and repeat % 2) else specs

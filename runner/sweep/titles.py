"""A study's title and description, while they are still true of what is run."""

import re
from pathlib import PurePath

from runner.results.schema import PROGRAMS
from runner.sweep.command import Command

_SHORTEST_WORD = 3
_SAYS_NOTHING = {"trace", "traces", "python", "app", "run", "program", "the", "and", "for"}


def study_text(command: Command, key: str) -> str | None:
    """None if the text names a program of the study's that the command line has replaced."""
    text = None if "experiment" in command.varied else command.main.composition.values.get(key)
    if not text:
        return None
    words = re.findall(r"[a-z0-9]+", re.sub(r"-(?=\d)", "", str(text).lower()))  # GPT-2 is gpt2
    return None if _replaced_names(command) & {*words} else str(text)


def _replaced_names(command: Command) -> set[str]:
    found = set()
    for key in command.given.keys() & {*PROGRAMS}:
        points = (point for grid in command.grids_in(command.main) for axis in grid.axes for point in axis)
        own = [command.main.composition.values.get(key), *(point.get(key) for point in points)]
        kept = {word for value in command.given[key] for word in _words(value)}
        found |= {word for value in own if value for word in _words(value)} - kept
    return found - _SAYS_NOTHING


def _words(program: object) -> list[str]:
    """Of a command or a path, without its folders."""
    names = " ".join(PurePath(part).name for part in str(program).lower().split())
    return re.findall(rf"[a-z][a-z0-9]{{{_SHORTEST_WORD - 1},}}", re.sub(r"-(?=\d)", "", names))

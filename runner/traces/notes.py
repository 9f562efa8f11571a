"""How a trace's notes name the launches that they are about."""

import re
from collections.abc import Iterable, Sequence

from runner.errors import InputError
from runner.traces.index import Trace
from runner.traces.model import Launch
from runner.traces.selection import Selection, parse_ranges

_LISTED = 12
_NAMED = re.compile(r"Launch(?:es)? (?P<spans>[-0-9, ]+)(?P<more>, \.\.\.)?: ")


def name_launches(ids: Iterable[int]) -> str:
    """`Launch 3`, or `Launches 0-2, 7`."""
    spans: list[list[int]] = []
    for number in sorted(ids):
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    texts = ["-".join(map(str, span)) for span in spans]
    listed = ", ".join(texts[:_LISTED]) + (", ..." if len(texts) > _LISTED else "")
    return f"Launch {listed}" if listed.isdigit() else f"Launches {listed}"


def notes_on(trace: Trace, selected: Sequence[Launch]) -> list[str]:
    """All but the notes that are surely about other launches. One about a lost launch stays."""
    stored = {launch.id for launch in trace.launches}

    def may_matter(note: str) -> bool:
        if not (named := _NAMED.match(note)):
            return True
        try:
            spans = parse_ranges(named["spans"], "notes")
        except InputError:  # a note is free text
            return True
        listed, next_unlisted = Selection(tuple(spans)), spans[-1][1] + 2
        return spans[0][0] not in stored or any(
            listed.includes(launch) or (named["more"] and launch.id >= next_unlisted) for launch in selected
        )

    return list(filter(may_matter, trace.notes))

"""How a trace's notes name the launches that they are about."""

import re
from collections.abc import Iterable, Sequence

from runner.traces.index import Trace
from runner.traces.model import Launch

_LISTED = 12
_SPAN = r"[0-9]{1,18}(?:-[0-9]{1,18})?"
_NAMED = re.compile(rf"Launch(?:es)? (?P<spans>{_SPAN}(?:, {_SPAN})*)(?P<more>, \.\.\.)?: ")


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
        ends = [span.split("-") for span in named["spans"].split(", ")]
        spans = [range(int(span[0]), int(span[-1]) + 1) for span in ends]
        return spans[0].start not in stored or any(
            any(launch.id in span for span in spans) or (named["more"] and launch.id > spans[-1].stop)
            for launch in selected
        )

    return list(filter(may_matter, trace.notes))

"""The measured and the predicted timeline, as a picture and as a trace that Perfetto opens."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from runner.prediction.predict import Prediction
from runner.prediction.replay import Schedule
from runner.results.display import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 1500  # bars that are closer than one of these are joined
_MOST_STREAMS = 6
_COLOURS = {"host": "C7", "kernel": "C0", "copy or memset": "C3"}


def write_perfetto(result: Prediction, path: Path) -> None:
    """In Chrome's trace event format: a process for each schedule, and a thread for each stream."""
    timeline = result.recording.timeline
    names = [
        result.labels[timeline.kernels[work.kernel].name] if work.kind == "kernel" else work.kind
        for work in timeline.work
    ]
    threads = {0: "host"} | {work.stream + 1: f"stream {work.stream}" for work in timeline.work}

    def events(process: int, title: str, schedule: Schedule) -> Iterator[dict[str, object]]:
        yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}}
        for thread, name in threads.items():
            yield {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": name}}
        following: dict[int, float] = {}
        for name, work, issue, start, end in reversed(
            list(zip(names, timeline.work, *schedule, strict=True))
        ):
            # Perfetto drops a slice that half overlaps the next, as a dependent launch does.
            length = max(0, min(end, following.get(work.stream, end)) - start)
            following[work.stream] = start
            place = {"name": name, "pid": process}
            yield place | {"ph": "X", "tid": work.stream + 1, "ts": start / 1e3, "dur": length / 1e3}
            yield place | {"ph": "i", "tid": 0, "ts": issue / 1e3}

    encoder = msgspec.json.Encoder()
    with path.open("wb") as file:
        opening = b'{"displayTimeUnit": "ns", "traceEvents": [\n'
        for process, (title, schedule) in enumerate(_schedules(result).items(), 1):
            for event in events(process, title, schedule):
                file.write(opening + encoder.encode(event))
                opening = b",\n"
        file.write(b"\n]}\n")


def figure_of(result: Prediction) -> "Figure":
    from matplotlib.figure import Figure

    schedules = _schedules(result)
    longest = max(schedule.step_time for schedule in schedules.values())
    unit, scale = ("s", 1e9) if longest > 2e9 else ("ms", 1e6) if longest > 2e6 else ("µs", 1e3)
    lanes = [_lanes(result, schedule) for schedule in schedules.values()]
    rows = list(dict.fromkeys(row for row, _ in lanes[0]))[: _MOST_STREAMS + 1]
    figure = Figure(figsize=(10, 0.7 + len(schedules) * (0.45 + 0.24 * len(rows))), layout="constrained")
    panels = figure.subplots(len(schedules), sharex=True, squeeze=False)[:, 0]
    for panel, title, bars in zip(panels, schedules, lanes, strict=True):
        for (row, kind), spans in bars.items():
            if row in rows:
                joined = [(start / scale, (end - start) / scale) for start, end in _joined(spans, longest)]
                panel.broken_barh(joined, (rows.index(row) - 0.4, 0.8), color=_COLOURS[kind], linewidth=0)
        panel.set_title(printable(title), loc="left")
        panel.set_yticks(range(len(rows)), rows)
        panel.set_ylim(len(rows) - 0.5, -0.5)
    panels[-1].set_xlim(0, longest / scale * 1.01)
    panels[-1].set_xlabel(f"{unit} from the first call. Kernels are blue, copies and memsets orange.")
    return figure


def _schedules(result: Prediction) -> dict[str, Schedule]:
    return {
        f"Measured on {result.recording.timeline.gpu.name}": result.measured,
        f"Predicted on {result.target.name}": result.predicted,
        f"Predicted on {result.target.name}, as a graph": result.as_graph,
    }


def _lanes(result: Prediction, schedule: Schedule) -> dict[tuple[str, str], list[tuple[float, float]]]:
    lanes = defaultdict(list)
    for work, issue, start, end in zip(result.recording.timeline.work, *schedule, strict=True):
        lanes["host's calls", "host"].append((issue, issue))
        lanes[f"stream {work.stream}", "kernel" if work.kind == "kernel" else "copy or memset"].append(
            (start, end)
        )
    return lanes


def _joined(spans: list[tuple[float, float]], longest: float) -> list[tuple[float, float]]:
    column, joined = longest / _COLUMNS, list[tuple[float, float]]()
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + column / 2:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, max(end, start + column / 2)))
    return joined

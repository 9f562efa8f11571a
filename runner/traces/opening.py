"""Opens a trace of any format."""

from pathlib import Path

from runner.traces.index import INDEX_NAME, Trace, parse_index, read_json


def open_trace(path: str | Path) -> Trace:
    index = Path(path) / INDEX_NAME if Path(path).is_dir() else Path(path)
    return parse_index(index, read_json(index))

"""RMM's allocation log, a CSV, as RMM writes it or as a spreadsheet saves it again."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from runner.memory.logs.model import AllocationLog, LogBuilder

HEADER = "Thread,Time,Action,Pointer,Size,Stream"
_NEEDED = ("action", "pointer", "size")
_TITLE_LINES = 50
_LONGEST_LINE = 1 << 16
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' \u00a0\u202f\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0+)?")
_TWO_READINGS = re.compile(r"[1-9]\d{0,2}[.,]000")
_WHOLE = re.compile(r"\+?(\d+)(?:[.,]0+)?")


def read_rmm_log(file: IO[str]) -> AllocationLog:
    lines = _lines(file)
    header_line, delimiter, header = _find_header(lines)
    action_at, pointer_at, size_at = map(header.index, _NEEDED)
    stream_at = header.index("stream") if "stream" in header else None
    width = max(action_at, pointer_at, size_at, stream_at or 0) + 1
    builder = LogBuilder()
    # 4,000 is four thousand, unless the whole column was saved with three decimals.
    may_have_decimals, doubtful = True, None
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            if not "".join(row).strip() or (len(row) < width and row[0].startswith("#")):
                continue
            if len(row) < width:
                raise ValueError(f"it has {len(row)} of the header's {width} fields. Is the file truncated?")
            if any(cell.strip() for cell in row[len(header) :]):
                raise ValueError("it has more fields than the header. Does a number hold an unquoted comma?")
            action = " ".join(row[action_at].lower().split())
            if action in ("allocate", "free"):
                stream = 0 if stream_at is None else _hexadecimal("Stream", row[stream_at])
                add = builder.allocate if action == "allocate" else builder.free
                add(_hexadecimal("Pointer", row[pointer_at]), _size(size := row[size_at].strip()), stream)
                if may_have_decimals:
                    may_have_decimals = size.endswith((".000", ",000"))
                    doubtful = size if _TWO_READINGS.fullmatch(size) else doubtful
            elif action == "allocate failure":
                builder.leave_out("requests that failed when it was recorded")
            elif action != "action":  # logs that were joined repeat the header
                raise ValueError(f"Action is {row[action_at][:40]!r}, not allocate, free or allocate failure")
    except (ValueError, csv.Error) as error:
        raise ValueError(f"line {header_line + rows.line_num}: {error}") from None
    if may_have_decimals and doubtful:
        raise ValueError(f"the Size {doubtful!r} has two readings. Save the column as plain whole numbers")
    return builder.finish()


def _lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        yield line.lstrip("\ufeff")


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    lacking = None
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        if "RMM LOG BEGIN" in line:
            raise ValueError(
                "this is RMM's debug log, which lists no allocations. "
                "Record one with rmm.reinitialize(logging=True, log_file_name=FILE)."
            )
        for delimiter in ",;\t|":
            names = [name.strip().strip("\"'").strip().lower() for name in line.split(delimiter)]
            missing = [name.title() for name in _NEEDED if name not in names]
            if len(missing) == 1:
                lacking = f"line {number}: the header has no {missing[0]} column. RMM writes {HEADER}"
            if not missing:
                if twice := [name for name in (*_NEEDED, "stream") if names.count(name) > 1]:
                    raise ValueError(f"line {number}: two columns are named {twice[0]}")
                return number, delimiter, names
    raise ValueError(
        lacking
        or f"this is not a PyTorch memory snapshot (a pickle), an RMM log (a CSV with the header {HEADER}) "
        "or a folder that the tracer wrote"
    )


def _hexadecimal(column: str, cell: str) -> int:
    try:
        return int(cell, 16)
    except ValueError:
        if cell.strip().lower() in ("(nil)", "nil"):
            return 0
        hint = "" if cell.strip() else ". Is the file truncated?"
        raise ValueError(f"{column} is {cell[:40]!r}, not a hexadecimal number{hint}") from None


def _size(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if grouped := _GROUPED.fullmatch(text):
        return int(re.split(r"[.,]", text.replace(grouped[1], ""))[0])
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    raise ValueError(f"Size is {text[:40]!r}, not a count of bytes. Save the column as plain whole numbers")

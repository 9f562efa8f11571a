"""RMM's allocation log, a CSV, as RMM writes it or as a spreadsheet saves it again."""

import re
from typing import IO

from runner.memory.logs.model import AllocationLog, LogBuilder
from runner.spreadsheets import NoHeader, read_table, was_rounded, whole_number

HEADER = "Thread,Time,Action,Pointer,Size,Stream"
_NEEDED = ("action", "pointer", "size")
_TWO_READINGS = re.compile(r"[1-9]\d{0,2}[.,]000")


def read_rmm_log(file: IO[str]) -> AllocationLog:
    try:
        _, header, rows = read_table(file, _NEEDED, optional=["stream"])
    except NoHeader as found:
        raise ValueError(_why_not_a_log(found)) from None
    action_at, pointer_at, size_at = map(header.index, _NEEDED)
    stream_at = header.index("stream") if "stream" in header else None
    last_at = max(action_at, pointer_at, size_at, stream_at or 0)
    builder = LogBuilder()
    # 4,000 is four thousand, unless the whole column was saved with three decimals.
    may_have_decimals, doubtful = True, None
    for line, row in rows:
        try:
            if row[0].startswith("#") and not row[last_at]:
                continue
            if "".join(row[len(header) :]).strip():
                raise ValueError("it has more fields than the header. Does a number hold an unquoted comma?")
            action = " ".join(row[action_at].lower().split())
            if action in ("allocate", "free", "allocate failure"):
                stream = 0 if stream_at is None else _hexadecimal("Stream", row[stream_at])
            if action in ("allocate", "free"):
                add = builder.allocate if action == "allocate" else builder.free
                add(_hexadecimal("Pointer", row[pointer_at]), _size(size := row[size_at].strip()), stream)
                if may_have_decimals:
                    may_have_decimals = size.endswith((".000", ",000"))
                    doubtful = size if _TWO_READINGS.fullmatch(size) else doubtful
            elif action == "allocate failure":
                builder.fail(_size(row[size_at].strip()), stream)
            elif action != "action":  # logs that were joined repeat the header
                raise ValueError(f"Action is {row[action_at][:40]!r}, not allocate, free or allocate failure")
        except ValueError as error:
            hint = "" if row[last_at].strip() else ". Is the file truncated?"
            raise ValueError(f"line {line}: {error}{hint}") from None
    if may_have_decimals and doubtful:
        raise ValueError(f"the Size {doubtful!r} has two readings. Save the column as plain whole numbers")
    return builder.finish()


def _why_not_a_log(found: NoHeader) -> str:
    if "RMM LOG BEGIN" in found.start:
        return (
            "this is RMM's debug log, which lists no allocations. "
            "Record one with rmm.reinitialize(logging=True, log_file_name=FILE)."
        )
    if len(found.missing) == 1:
        return f"line {found.line}: the header has no {found.missing[0].title()} column. RMM writes {HEADER}"
    return (
        f"this is not a PyTorch memory snapshot (a pickle), an RMM log (a CSV with the header {HEADER}) "
        "or a folder that the tracer wrote"
    )


def _hexadecimal(column: str, cell: str) -> int:
    try:
        return int(cell, 16)
    except ValueError:
        if cell.strip().lower() in ("(nil)", "nil"):
            return 0
        raise ValueError(f"{column} is {cell[:40]!r}, not a hexadecimal number") from None


def _size(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if (size := whole_number(text)) is None or was_rounded(size):
        raise ValueError(
            f"Size is {text[:40]!r}, not a count of bytes. Save the column as plain whole numbers"
        )
    return int(size)

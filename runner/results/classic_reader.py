"""Reading the classic VMM CSV, however a spreadsheet saved it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from runner.errors import InputError
from runner.files import as_text
from runner.results.display import shorten
from runner.results.schema import Scalar, format_case
from runner.spreadsheets import NoHeader, Table, column_names, read_table, readings, was_rounded, whole_number
from runner.units import MAX_SIZE, parse_size

COLUMNS = ("device", "size_bytes", "api", "avg_us", "p50_us", "p95_us")
MAX_BYTES = 64 << 20

_TIMES = {"avg_us": "mean", "p50_us": "p50", "p95_us": "p95"}

Row = tuple[int, dict[str, str]]


def read_classic_csv(path: Path) -> pd.DataFrame:
    """Rows in the result schema. The file has one line a process for each call and size."""
    delimiter, rows = _read(path)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    point = _decimal_point(rows, delimiter, path)
    records = []
    spellings: dict[str, str] = {}
    for line, cells in rows:
        where = f"{path}, line {line}"
        device, size = _device(cells["device"]), _size(cells["size_bytes"], where)
        case: dict[str, Scalar] = {"workload": "vmm", "device": device.partition(":")[0], "size_bytes": size}
        times = {name: _time(cells[column], point, f"{where}: {column}") for column, name in _TIMES.items()}
        labels = {"job_id": f"line {line}", "device": device, "case": format_case(case)}
        api = cells["api"].rstrip(".")
        records.append(case | labels | times | {"metric": spellings.setdefault(api.lower(), api)})
    frame = pd.DataFrame(records).assign(unit="us", better="lower", exact=False, timer=None)
    return frame.assign(**dict.fromkeys(("count", "p99"), math.nan))


def _read(path: Path) -> tuple[str, list[Row]]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB for a classic CSV.")
    with path.open("rb") as file:
        if file.peek(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
        try:
            table = read_table(as_text(file, table=True, sample=MAX_BYTES), COLUMNS)
            return table.delimiter, list(_measurements(table))
        except NoHeader as found:
            if len(found.missing) < len(COLUMNS) - 1:
                problem = f"not a classic VMM CSV: its header lacks {', '.join(found.missing)}"
            else:
                problem = f"neither a run nor a classic VMM CSV: it has no header line {','.join(COLUMNS)}"
            raise InputError(f"{path} is {problem}.") from None
        except ValueError as error:
            raise InputError(f"{path}, {error}.") from None


def _measurements(table: Table) -> Iterator[Row]:
    header = table.header
    for line, raw in table.rows:
        cells = [cell.strip().removeprefix("=").strip("\"'").strip() for cell in raw]
        if set(COLUMNS) <= set(names := column_names(cells)):
            header = names  # files that were joined repeat it
        elif named := _named(cells, header, f"line {line}"):
            yield line, named


def _named(cells: list[str], header: list[str], where: str) -> dict[str, str] | None:
    """None for a line that holds no measurement: a blank, a remark, units or a total."""
    named = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
    filled = [cell for cell in cells if cell]
    if not re.search(r"\d", "".join(filled)) or re.match(r"(?i)#|(grand |sub)?totals?\b|sum\b", filled[0]):
        return None
    if len(filled) == 1 and " " in filled[0] and not re.search(r"\d[,;\t|]", filled[0]):
        return None
    if any(cells[len(header) :]):
        raise ValueError(f"{where} has more cells than the header. Quote numbers that hold a comma")
    if empty := [name for name in COLUMNS if not named[name]]:
        raise ValueError(f"{where} has no {empty[0]}. Complete the line, or delete it")
    return named


def _decimal_point(rows: list[Row], delimiter: str, path: Path) -> str:
    """One file has one decimal mark. `1,234` fits either, so the other cells decide."""
    proof: dict[str, str] = {}
    undecided = ""
    for line, cells in rows:
        for column in _TIMES:
            fits = list(readings(cell := cells[column]))
            if len(fits) == 1:
                proof.setdefault(fits[0], f"{shorten(cell, 30)} on line {line}")
            elif fits and "," in cell:
                undecided = undecided or f"line {line}: {cell}"
    if len(proof) == 2:
        raise InputError(f"{path} mixes decimal marks: {' and '.join(proof.values())}. Use one.")
    if not proof and undecided and delimiter != ";":
        raise InputError(
            f"{path}, {undecided} has a decimal comma or a thousands separator. Save it with decimal points."
        )
    return next(iter(proof), "," if undecided else ".")


def _time(cell: str, point: str, where: str) -> float:
    if (number := readings(cell).get(point)) is None:
        raise InputError(f"{where} is {shorten(cell, 40)!r}, not a number of microseconds.")
    return float(number)


def _size(cell: str, where: str) -> int:
    whole = whole_number(cell)  # A size is no less than a page, so 4.000 can only be 4000.
    if whole and was_rounded(whole):
        raise InputError(
            f"{where}: size_bytes is {cell}, which a spreadsheet has rounded. "
            "Format that column as whole numbers, and save it again."
        )
    if whole and whole <= MAX_SIZE:
        return int(whole)
    try:
        if size := parse_size(cell):
            return size
    except InputError:
        pass
    raise InputError(f"{where}: size_bytes is {shorten(cell, 40)!r}, not a size in bytes.")


def _device(cell: str) -> str:
    if cell.lower() == "host":
        return "host"
    ordinal = re.fullmatch(r"(?:cuda:)?(\d{1,6})(?:[.,]0*)?", cell.lower())
    return f"cuda:{int(ordinal[1]) if ordinal else cell}"

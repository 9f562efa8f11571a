"""Reading the classic VMM CSV, however a spreadsheet saved it."""

import codecs
import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import pandas as pd

from runner.errors import InputError
from runner.results.display import shorten
from runner.results.schema import Scalar, format_case
from runner.units import MAX_SIZE, parse_size

COLUMNS = ("device", "size_bytes", "api", "avg_us", "p50_us", "p95_us")
MAX_BYTES = 64 << 20

_TIMES = {"avg_us": "mean", "p50_us": "p50", "p95_us": "p95"}
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_SPACING = re.compile(r"[\s'\u2019_]")
_GROUPED = r"(?:[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}|\d+)"
_NUMBERS = {
    point: re.compile(
        rf"\+?(?:{_GROUPED.format(re.escape(group))}(?:{re.escape(point)}\d*)?|{re.escape(point)}\d+)"
        r"(?:[eE][+-]?\d{1,2})?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}

Row = tuple[int, dict[str, str]]


def read_classic_csv(path: Path) -> pd.DataFrame:
    """Rows in the result schema. The file has one line a process for each call and size."""
    text = _decode(path)
    delimiter = _find_delimiter(text, path)
    rows = list(_rows(text, delimiter, path))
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


def _decode(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB for a classic CSV.")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif b"\0" in data[:2]:
        text = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    return re.sub("[\ufeff\u200b\x1a]", "", unicodedata.normalize("NFKC", text))


def _column_name(cell: str) -> str:
    """`Avg (µs)` is avg_us."""
    return "_".join(re.findall(r"[a-z0-9]+", cell.lower().replace("μ", "u")))


def _find_delimiter(text: str, path: Path) -> str:
    nearest: set[str] = set()
    for line in text[: 1 << 20].splitlines()[:_LINES_ABOVE_HEADER]:
        for delimiter in _DELIMITERS:
            found = {_column_name(cell) for cell in line.split(delimiter)} & set(COLUMNS)
            if len(found) == len(COLUMNS):
                return delimiter
            nearest = max(nearest, found, key=len)
    if len(nearest) > 1:
        missing = ", ".join(name for name in COLUMNS if name not in nearest)
        raise InputError(f"{path} is not a classic VMM CSV: its header lacks {missing}.")
    raise InputError(
        f"{path} is neither a run nor a classic VMM CSV: it has no header line {','.join(COLUMNS)}."
    )


def _rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    header: list[str] = []
    try:
        for raw in reader:
            cells = [cell.strip().removeprefix("=").strip("\"'").strip() for cell in raw]
            where = f"{path}, line {reader.line_num}"
            if set(COLUMNS) <= set(names := [_column_name(cell) for cell in cells]):
                if twice := [name for name in COLUMNS if names.count(name) > 1]:
                    raise InputError(f"{where}: the column {twice[0]} appears twice. Keep one.")
                header = names  # files that were joined repeat it
            elif header and (named := _named(cells, header, where)):
                yield reader.line_num, named
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _named(cells: list[str], header: list[str], where: str) -> dict[str, str] | None:
    """None for a line that holds no measurement: a blank, a remark, units or a total."""
    named = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
    filled = [cell for cell in cells if cell]
    if not re.search(r"\d", "".join(filled)) or re.match(r"(?i)#|(grand |sub)?totals?\b|sum\b", filled[0]):
        return None
    if len(filled) == 1 and " " in filled[0] and not re.search(r"\d[,;\t|]", filled[0]):
        return None
    if any(cells[len(header) :]):
        raise InputError(f"{where} has more cells than the header. Quote numbers that hold a comma.")
    if empty := [name for name in COLUMNS if not named[name]]:
        raise InputError(f"{where} has no {empty[0]}. Complete the line, or delete it.")
    return named


def _decimal_point(rows: list[Row], delimiter: str, path: Path) -> str:
    """One file has one decimal mark. `1,234` fits either, so the other cells decide."""
    proof: dict[str, str] = {}
    undecided = ""
    for line, cells in rows:
        for column in _TIMES:
            cell = _SPACING.sub("", cells[column])
            fits = [point for point, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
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


def _number(cell: str, point: str) -> Decimal | None:
    text = _SPACING.sub("", cell)
    if len(text) > 60 or not _NUMBERS[point].fullmatch(text):
        return None
    return Decimal(text.replace("," if point == "." else ".", "").replace(",", "."))


def _time(cell: str, point: str, where: str) -> float:
    if (number := _number(cell, point)) is None:
        raise InputError(f"{where} is {shorten(cell, 40)!r}, not a number of microseconds.")
    return float(number)


def _size(cell: str, where: str) -> int:
    # A size is whole and no less than a page, so 4.096 and 4,096 can only be 4096.
    numbers = [number for point in _NUMBERS if (number := _number(cell, point)) is not None]
    whole = [number for number in numbers if number == int(number) and 0 < number <= MAX_SIZE]
    if whole and int(max(whole).as_tuple().exponent) > 0:
        raise InputError(
            f"{where}: size_bytes is {cell}, which a spreadsheet has rounded. "
            "Format that column as whole numbers, and save it again."
        )
    if whole:
        return int(max(whole))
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

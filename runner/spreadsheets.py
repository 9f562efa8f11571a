"""CSV files and their numbers, however a spreadsheet saved them."""

import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import IO, NamedTuple

from runner.files import line_batches

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_LONGEST_LINE = 1 << 16
_LINES_AT_ONCE = 20_000
_CHARACTERS_AT_ONCE = 1 << 21
_SPARE_COLUMNS = 200
_SPARE_BLANK_ROWS = 1 << 20  # a whole sheet
# pandas would end a cell at a NUL, and so turn damage into a smaller number.
_INVISIBLE = str.maketrans("\0", "\ufffd", "\ufeff\u200b\x1a")
_SPACING = re.compile(r"[\s'\u2019_]")
_NUMBERS = {
    point: re.compile(
        rf"\+?(?:(?:[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}|\d+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?:[eE][+-]?\d{1,2})?",
        re.ASCII,
    )
    for point, group in (".,", ",.")
}


class NoHeader(ValueError):
    """`line` comes nearest to being the header, but lacks `missing`. `start` is the text searched."""

    def __init__(self, line: int, missing: list[str], start: str) -> None:
        self.line, self.missing, self.start = line, missing, start


class Table(NamedTuple):
    delimiter: str
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]  # line and cells, never fewer than the header's; no blank rows


def read_table(file: IO[str], needed: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """The table under the first line that names the `needed` columns. Raises ValueError with the cause."""
    lines = iter(lambda: file.readline(_LONGEST_LINE), "")
    nearest, start = (0, list(needed)), ""
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        start += line
        for delimiter in _DELIMITERS:
            names = column_names(_plain(line).split(delimiter))
            if not (missing := [name for name in needed if name not in names]):
                if twice := [name for name in (*needed, *optional) if names.count(name) > 1]:
                    raise ValueError(f"line {number}: two columns are named {twice[0]}. Keep one")
                header = column_names(_cells([line], delimiter, len(names))[0])
                return Table(delimiter, header, _rows(file, number, delimiter, len(header)))
            nearest = min(nearest, (number, missing), key=lambda candidate: len(candidate[1]))
    raise NoHeader(*nearest, start)


def column_names(cells: Sequence[str]) -> list[str]:
    """`Avg (µs)` is avg_us."""
    return ["_".join(re.findall(r"[a-z0-9%]+", cell.lower().replace("μ", "u"))) for cell in cells]


def readings(cell: str) -> dict[str, Decimal]:
    """A cell's value under each decimal mark that fits it. `1,234` has two."""
    text = _SPACING.sub("", cell)
    return {
        point: Decimal(text.replace("," if point == "." else ".", "").replace(",", "."))
        for point, pattern in _NUMBERS.items()
        if len(text) <= 60 and pattern.fullmatch(text)
    }


def whole_number(cell: str) -> Decimal | None:
    """4.096 and 4,096 are 4096."""
    return max((number for number in readings(cell).values() if number == int(number)), default=None)


def was_rounded(number: Decimal) -> bool:
    """As 1.07E+09 was."""
    return int(number.as_tuple().exponent) > 0


def _batches(file: IO[str], line: int) -> Iterator[list[str]]:
    batch: list[str] = []
    size = quotes = 0
    try:
        for text in chain.from_iterable(line_batches(file, _LONGEST_LINE)):
            batch.append(text + "\n")
            line, size, quotes = line + 1, size + len(text), quotes + text.count('"')
            room = 1 + quotes % 2  # a quoted cell may go on in the next line
            if len(batch) >= room * _LINES_AT_ONCE or size >= room * _CHARACTERS_AT_ONCE:
                yield batch
                batch, size, quotes = [], 0, 0
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None
    if batch:
        yield batch


def _rows(file: IO[str], line: int, delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """`line` is the number of the last one read."""
    blanks_left = _SPARE_BLANK_ROWS
    for batch in _batches(file, line):
        try:
            rows = _cells(batch, delimiter, width)
        except ValueError as error:
            raise ValueError(f"after line {line}, a quote is open or a row too long ({error})") from None
        for cells in rows:
            content = "".join(cells)
            line += 1 + content.count("\n")
            if content.strip():
                blanks_left += 1
                yield line, cells
            elif (blanks_left := blanks_left - 1) < 0:
                raise ValueError(
                    f"line {line}: it has over {_SPARE_BLANK_ROWS:,} more blank rows than others"
                )


def _cells(lines: list[str], delimiter: str, width: int) -> list[list[str]]:
    import pandas as pd

    widest = min(max(width, *(line.count(delimiter) + 1 for line in lines)), width + _SPARE_COLUMNS)
    first_row = delimiter * (widest - 1) + "\n"  # pandas pads the others to its width
    text = io.StringIO(first_row + _plain("".join(lines)))
    frame = pd.read_csv(
        text,
        sep=delimiter,
        header=None,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return list(frame.to_numpy()[1:].tolist())


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_INVISIBLE)

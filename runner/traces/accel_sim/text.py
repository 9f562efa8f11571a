"""Lines and numbers, within limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO

from runner.files import line_batches
from runner.traces import fields
from runner.traces.blocks import ADDRESS_MASK
from runner.traces.foreign import open_text
from runner.traces.model import Dim3

MAX_LINE = 8 << 20  # a bulk copy lists every element's address
SPARE_EMPTY_LINES = 100_000
EMPTY_FOR_EACH_OTHER = 10


class Lines:
    """Whoever takes from `numbered` keeps `number` up to date."""

    def __init__(self, file: IO[str], spare: int = SPARE_EMPTY_LINES) -> None:
        self.numbered = enumerate(chain.from_iterable(line_batches(file, MAX_LINE)), 1)
        self.number = 0
        self._spare = spare
        self._empty = 0

    def __iter__(self) -> Iterator[str]:
        """Stripped, without blank lines and comments."""
        for self.number, line in self.numbered:  # noqa: B020
            text = line.strip()
            if text and (text[0] != "#" or text in ("#BEGIN_TB", "#END_TB")):
                yield text
            else:
                self.count_empty(line)

    def count_empty(self, line: str) -> None:
        self._empty += 1
        self._spare -= len(line) // 100  # a long one counts as many
        if self._empty > self._spare + EMPTY_FOR_EACH_OTHER * (self.number - self._empty):
            raise ValueError(f"blank lines and comments are over {EMPTY_FOR_EACH_OTHER} times the others")


@contextmanager
def lines_after(skipped: int, path: Path) -> Iterator[Lines]:
    """A ValueError in the block gets the number of the line that was read last."""
    with open_text(path) as file:
        lines = Lines(file)
        try:
            for lines.number, _ in islice(lines.numbered, skipped):  # noqa: B020
                pass
            yield lines
        except ValueError as error:
            raise ValueError(f"line {lines.number}: {error}") from None


def number(name: str, word: str | None, base: int = 10, high: int = ADDRESS_MASK) -> int:
    try:
        value = int(word or "", base)
    except ValueError:
        value = -1
    if not 0 <= value <= ADDRESS_MASK:
        raise fields.wrong(name, word, "a hex number" if base == 16 else "a whole number")
    return value if value <= high else fields.integer(name, value, high=high)


def triple(name: str, words: str | None, low: int) -> Dim3:
    if words is None:
        raise fields.wrong(name, None, "x,y,z")
    return fields.dim3(name, [number(name, word) for word in words.strip("() \t\n").split(",", 3)], low)

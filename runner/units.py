"""Sizes, shares and units as people type them, and the option types that mark sizes and input files."""

import re
from fractions import Fraction
from pathlib import PosixPath
from typing import Self

from runner.errors import InputError

MAX_SIZE = 1 << 50
_POWERS = {"": 0, "k": 10, "m": 20, "g": 30, "t": 40}
_SIZE = re.compile(
    r"(?P<number>[+-]?(?:\d[\d_]{0,40}\.?\d{0,40}|\.\d{1,40})(?:e[+-]?\d{1,2})?)"
    r"\s*(?:(?P<prefix>[kmgt])(?:i?b|i)?|b|bytes?)?",
    re.ASCII,
)
# 1,536 or 1,024k, but not 4096,512 or 1m,512.
_MAYBE_GROUPED = re.compile(r"(?<!\d)\d{1,3},(?:0\d\d(?!\d)|\d{3}(?![\d.]|\s*[kmgt]))", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:[.,]\d{3})+")
_DECIMAL = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BYTES = _DECIMAL | {f"{prefix.upper()}i": float(1 << power) for prefix, power in _POWERS.items() if power}
# What a unit is stored as, and how many of that it is.
BASE_UNITS = {
    **{
        unit: ("us", scale)
        for unit, scale in (("ns", 1e-3), ("µs", 1.0), ("μs", 1.0), ("ms", 1e3), ("s", 1e6))
    },
    **{f"{prefix}{base}": (base, scale) for base in ("B", "B/s") for prefix, scale in _BYTES.items()},
    **{
        f"{prefix}{unit}": (base, scale)
        for unit, base in (("FLOP/s", "FLOP/s"), ("FLOPS", "FLOP/s"), ("Hz", "1/s"), ("/s", "1/s"))
        for prefix, scale in _DECIMAL.items()
    },
    "%": ("ratio", 0.01),
}


def parse_share(text: str) -> float:
    """0.05, from `5%`, `0.05` or `5`. Nobody means 500% by 5, so only a bare number below 1 is a fraction."""
    match = re.fullmatch(r"\s*(\d{1,6}(?:\.\d*)?|\.\d+)\s*(%?)\s*", text)
    if not match:
        raise InputError(f"{text!r} is not a change. Write a percentage, as in 5%")
    value = float(match[1])
    return value / 100 if match[2] or value >= 1 else value


def refuse_thousands(text: str) -> None:
    """For whole numbers, where `1.000` is as likely a thousand as one."""
    if _THOUSANDS.fullmatch(text.strip()):
        digits = re.sub("[.,]", "", text.strip())
        raise InputError(
            f"{text} may mean {digits}. Write a whole number, and leave out thousands separators."
        )


def parse_size(value: object) -> int:
    """Bytes, from `4096`, `64m`, `64 MiB` or `1.5g`. Prefixes are powers of 1024. Zero is allowed."""
    text = str(int(value)) if isinstance(value, Size) else str(value).strip().lower()
    match = _SIZE.fullmatch(text)
    if not match:
        raise InputError(f"{value!r} is not a size. Write bytes, or a number with k, m, g or t, as in 64m.")
    if not match["prefix"]:
        refuse_thousands(match["number"])
    exact = Fraction(match["number"].replace("_", "")) * (1 << _POWERS[match["prefix"] or ""])
    if exact < 0:
        raise InputError(f"{value} is negative, and a size cannot be.")
    if exact > MAX_SIZE:
        raise InputError(f"{value} is past the largest size, {format_size(MAX_SIZE)}.")
    if exact.denominator != 1 and not match["prefix"]:
        raise InputError(f"{value} is not a whole number of bytes. Did you leave out k, m or g?")
    return -(-exact.numerator // exact.denominator)


def parse_sizes(value: object) -> list[int]:
    """Sizes from one size, a list, `1m,8m`, or a doubling range such as `2m..1g`."""
    if isinstance(value, list | tuple):
        return [size for item in value for size in parse_sizes(item)]
    if isinstance(value, str) and _MAYBE_GROUPED.search(value):
        raise InputError(f"{value!r} may be one number or several. Leave out thousands separators.")
    if isinstance(value, str) and "," in value:
        return parse_sizes(value.split(","))
    if not (isinstance(value, str) and ".." in value):
        return [parse_size(value)]
    first, last = (parse_size(end) for end in value.split("..", 1))
    if not 0 < first <= last:
        raise InputError(f"{value} is an empty range. Write the smaller size first, as in 2m..1g.")
    return [first << step for step in range((last // first).bit_length())]


def format_size(size: float) -> str:
    """`2 MiB`, `1.5 GiB`, `100 B`: for people, rounded to four digits."""
    for prefix, power in reversed(_POWERS.items()):
        if power and abs(size) >= 1 << power:
            return f"{size / (1 << power):.4g} {prefix.upper()}iB"
    return f"{size:.4g} B"


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Size(int):
    """An option that holds bytes. `Size("2m") == 2097152`."""

    def __new__(cls, value: object = 0) -> Self:
        return super().__new__(cls, parse_size(value))


class InputPath(PosixPath):
    """An option that names an existing file or folder. Its content is part of the job's identity."""


class WritablePath(PosixPath):
    """One of a workload's `inputs` that its jobs may write to, so that a change is no error."""

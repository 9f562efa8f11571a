"""The `-key = value` lines with which every kind of kernel file starts."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from runner.errors import check_not_newer
from runner.traces import fields
from runner.traces.accel_sim.text import Lines, number, triple
from runner.traces.foreign import Windows, open_text
from runner.traces.model import Kernel

NEWEST_VERSION = 6
MAX_KEYS = 100
MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class Header:
    kernel: Kernel
    id: int
    stream: int
    windows: Windows
    version: int
    has_line_numbers: bool
    layout: Literal["grouped", "raw", "tracez"]
    length: int  # in lines, or for a .tracez in bytes


def read_header(path: Path) -> Header:
    if path.suffix == ".tracez":
        with path.open("rb") as packed:
            text, end, _ = packed.read(MAX_BYTES).partition(b"\0")
        values, *_ = _read_values(io.StringIO(text.decode(errors="replace")))
        if not end:
            raise ValueError("its header has no end: the file is truncated, or is not a .tracez")
        return _header(values, "tracez", len(text) + 1)
    with open_text(path) as file:
        values, length, following = _read_values(file)
    return _header(values, "raw" if following[:1].isdigit() else "grouped", length)


def _read_values(file: IO[str]) -> tuple[dict[str, str], int, str]:
    """Also the number of lines that they take, and the line after them."""
    values: dict[str, str] = {}
    lines, following, size = Lines(file), "", 0
    try:
        for keys, line in enumerate(lines, 1):
            if not line.startswith("-"):
                following = line
                break
            if keys > MAX_KEYS or (size := size + len(line)) > MAX_BYTES:
                raise ValueError(f"the header is past the limit of {MAX_KEYS} keys or {MAX_BYTES >> 20} MiB")
            key, _, value = line[1:].partition("=")
            values[" ".join(key.lower().split())] = value.strip()
    except ValueError as error:
        raise ValueError(f"line {lines.number}: {error}") from None
    if not values:
        raise ValueError("this is not an Accel-Sim kernel file: it does not start with -kernel name = ...")
    return values, lines.number - bool(following), following


def _header(values: dict[str, str], layout: Literal["grouped", "raw", "tracez"], length: int) -> Header:
    def value(key: str, default: str | None = None, base: int = 10) -> int:
        return number(f"the header's -{key}", values.get(key, default), base)

    version = 0 if "." in values.get("accelsim tracer version", "") else value("accelsim tracer version", "0")
    check_not_newer(version, NEWEST_VERSION, "Accel-Sim tracer")
    name = fields.text("the header's -kernel name", values.get("kernel name"))
    kernel = fields.kernel_from(
        {
            "name": name,
            "mangled_name": name,
            "grid": triple("the header's -grid dim", values.get("grid dim"), 1),
            "block": triple("the header's -block dim", values.get("block dim"), 1),
            "registers": value("nregs"),
            "shared_bytes": value("shmem"),
            "compute_capability": value("binary version", "0"),
        }
    )
    return Header(
        kernel,
        value("kernel id", "1"),
        value("cuda stream id", "0"),
        Windows(value("shmem base_addr", "0", 16), value("local mem base_addr", "0", 16)),
        version,
        bool(value("enable lineinfo", "0")),
        layout,
        length,
    )

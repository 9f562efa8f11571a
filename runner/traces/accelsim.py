"""Accel-Sim's trace folders: kernelslist.g, and a text file for each launch."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import IO, NamedTuple

from runner.errors import located
from runner.traces import fields
from runner.traces.blocks import ADDRESS_MASK, WarpEncoder, encode_block
from runner.traces.foreign import (
    ForeignKernel,
    ForeignTrace,
    Progress,
    StaticTable,
    Windows,
    kernel_path,
    linear_id,
    open_text,
    within,
)
from runner.traces.kernel_file import KernelWriter
from runner.traces.model import ALL_LANES, Access, Allocate, Copy, Dim3, Free, Kernel, Space

INDEX_NAME = "kernelslist.g"

_LIST, _STRIDE, _DIFFERENCES = range(3)
_NEWEST_VERSION = 5
_MAX_HEADER_LINE = 2**20
_MAX_REMEMBERED_LINES = 200_000
_CALL = re.compile(r"[A-Za-z]\w*\s*,")


@dataclass(frozen=True)
class _Header:
    kernel: Kernel
    id: int
    stream: int
    windows: Windows
    leading_fields: int  # before the pc
    has_immediate: bool
    lines: int


def read_index(path: Path) -> ForeignTrace:
    trace = ForeignTrace()
    ignored: Counter[str] = Counter()
    with located(path), open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, _MAX_HEADER_LINE), ""), 1):
            with located(f"{path}: line {number}"):
                entry = line.strip()
                if not entry or entry.startswith("#"):
                    continue
                if re.search(r"\.traceg(\.xz|\.gz)?$", entry):
                    _add_launch(trace, kernel_path(path.parent, entry, (".xz", ".gz")))
                elif re.search(r"\.trace(\.xz)?$", entry):
                    raise ValueError(f"{entry} is raw; run Accel-Sim's post-traces-processing on it first")
                elif _CALL.match(entry):
                    name, *arguments = (part.strip() for part in entry.rstrip(",").split(","))
                    if not _add_call(trace, name, arguments):
                        ignored[name] += 1
                elif not trace.commands:
                    raise ValueError(
                        f"this is not a trace's index; name a {INDEX_NAME}, a commands.json or their folder"
                    )
                else:
                    raise fields.wrong("the line", entry, "MemcpyHtoD,ADDRESS,BYTES or a .traceg file's name")
    trace.notes += [f"{path.name}: ignored {count} {name} line(s)" for name, count in ignored.items()]
    return trace


def _add_launch(trace: ForeignTrace, source: Path) -> None:
    with located(source), open_text(source) as file:
        header = _read_header(file)
    kernel = ForeignKernel(source, header.kernel, partial(_convert, source, header))
    trace.add_launch(header.id, header.stream, kernel)


def _add_call(trace: ForeignTrace, name: str, arguments: list[str]) -> bool:
    name = name.lower()
    if name == "cudafree" and arguments:
        trace.commands.append(Free(_number("the address", arguments[0], 16)))
    elif name in ("memcpyhtod", "cudamalloc"):
        address, size = fields.sequence("what follows the name", arguments, 2)
        address, size = _number("the address", address, 16), _number("the size", size)
        is_copy = name == "memcpyhtod"
        trace.commands.append(
            Copy("host_to_device", address, 0, size) if is_copy else Allocate(address, size)
        )
    else:
        return False
    return True


def _number(name: str, word: str | None, base: int = 10) -> int:
    try:
        number = int(word or "", base)
    except ValueError:
        number = -1
    if not 0 <= number <= ADDRESS_MASK:
        raise fields.wrong(name, word, "a hex number" if base == 16 else "a whole number")
    return number


def _triple(name: str, words: str | None, low: int) -> Dim3:
    if words is None:
        raise fields.wrong(name, None, "x,y,z")
    return fields.dim3(name, [_number(name, word) for word in words.strip("() \t\n").split(",")], low)


def _read_header(file: IO[str]) -> _Header:
    values: dict[str, str] = {}
    lines = 0
    while line := file.readline(_MAX_HEADER_LINE):
        if (line := line.strip()).startswith("-"):
            key, _, value = line[1:].partition("=")
            values[" ".join(key.lower().split())] = value.strip()
        elif line == "#BEGIN_TB" or (line and not line.startswith("#")):
            break
        lines += 1
    if not values:
        raise ValueError("this is not an Accel-Sim kernel file: it does not start with -kernel name = ...")

    def number(key: str, default: str | None = None, base: int = 10) -> int:
        return _number(f"the header's -{key}", values.get(key, default), base)

    version = (
        number("accelsim tracer version", "0") if "." not in values.get("accelsim tracer version", "") else 0
    )
    if version > _NEWEST_VERSION:
        raise ValueError(
            f"Accel-Sim tracer version {version} is newer than this release reads ({_NEWEST_VERSION})"
        )
    name = fields.text("the header's -kernel name", values.get("kernel name"))
    kernel = fields.kernel_from(
        {
            "name": name,
            "mangled_name": name,
            "grid": _triple("the header's -grid dim", values.get("grid dim"), 1),
            "block": _triple("the header's -block dim", values.get("block dim"), 1),
            "registers": number("nregs"),
            "shared_bytes": number("shmem"),
            "compute_capability": number("binary version", "0"),
        }
    )
    return _Header(
        kernel,
        number("kernel id", "1"),
        number("cuda stream id", "0"),
        Windows(number("shmem base_addr", "0", 16), number("local mem base_addr", "0", 16)),
        leading_fields=4 * (version < 3) + bool(number("enable lineinfo", "0")),
        has_immediate=version >= 5,
        lines=lines,
    )


def _convert(source: Path, header: _Header, destination: Path, progress: Progress) -> None:
    with located(source), open_text(source) as file:
        parser = _Parser(header, file)
        with KernelWriter(destination, header.kernel, parser.table.instructions) as writer:
            try:
                for block in parser.blocks():
                    writer.add_blocks(block)
                    progress(1)
            except ValueError as error:
                raise ValueError(f"line {parser.line_number}: {error}") from None


class _Form(NamedTuple):
    """What a line says besides its mask and addresses."""

    instruction: int
    mode: int | None
    space: Space


class _Parser:
    def __init__(self, header: _Header, file: IO[str]) -> None:
        self.table = StaticTable()
        self.line_number = header.lines
        self._header = header
        self._lines = islice(file, header.lines, None)
        # Most lines recur, whole or up to their addresses, so each is parsed once.
        self._plain: dict[str, tuple[int, int]] = {}
        self._forms: dict[tuple[str, str], _Form] = {}
        self._masks: dict[str, int] = {}

    def blocks(self) -> Iterator[bytes]:
        grid = self._header.kernel.grid
        seen: set[int] = set()
        while (line := self._next_line()) is not None:
            if line != "#BEGIN_TB":
                raise fields.wrong("the line", line, "#BEGIN_TB")
            position = _triple("thread block", _value_of("thread block", self._next_line()), 0)
            if (number := linear_id(position, grid)) in seen:
                raise ValueError(f"block {position} appears twice")
            seen.add(number)
            yield encode_block(position, self._read_warps())
        if len(seen) < math.prod(grid):
            raise ValueError(f"the file ends early, after {len(seen)} of the grid's {math.prod(grid)} blocks")

    def _next_line(self) -> str | None:
        for line in self._lines:
            self.line_number += 1
            line = line.strip()
            if line and (not line.startswith("#") or line in ("#BEGIN_TB", "#END_TB")):
                return line
        return None

    def _read_warps(self) -> list[WarpEncoder]:
        warps = [WarpEncoder() for _ in range(self._header.kernel.warps_per_block)]
        while (line := self._next_line()) != "#END_TB":
            index = fields.integer("warp", _number("warp", _value_of("warp", line)), high=len(warps) - 1)
            if warps[index].runs:
                raise ValueError(f"warp {index} appears twice in its block")
            self._read_warp(warps[index], _number("insts", _value_of("insts", self._next_line())))
            for remembered in (self._plain, self._forms, self._masks):
                if len(remembered) > _MAX_REMEMBERED_LINES:
                    remembered.clear()
        return warps

    def _read_warp(self, warp: WarpEncoder, remaining: int) -> None:
        plain, execute = self._plain, warp.execute
        while remaining:
            before = self.line_number
            for self.line_number, line in enumerate(islice(self._lines, min(remaining, 2**31)), before + 1):  # noqa: B020
                if known := plain.get(line):
                    execute(*known)
                elif line.isspace():
                    remaining += 1
                else:
                    self._read_instruction(warp, line)
            if self.line_number == before:
                raise ValueError(f"the file ends early: its last warp lacks {remaining} instructions")
            remaining -= self.line_number - before

    def _read_instruction(self, warp: WarpEncoder, line: str) -> None:
        try:
            pc, mask_word, rest = line.split(None, self._header.leading_fields + 2)[
                self._header.leading_fields :
            ]
        except ValueError:
            raise self._not_an_instruction(line) from None
        text, _, addresses = rest.partition(" 0x")
        if form := self._forms.get((pc, text)):
            words = addresses.split()
        else:
            try:
                form, words = self._parse_form(pc, rest.split())
            except IndexError:
                raise self._not_an_instruction(line) from None
            if form.mode is None or len(words) == len(addresses.split()):
                self._forms[pc, text] = form
        if (mask := self._masks.get(mask_word)) is None:
            mask = fields.integer("the mask", _number("the mask", mask_word, 16), high=ALL_LANES)
            self._masks[mask_word] = mask
        index, mode, space = form
        warp.execute(index, mask)
        if mode is None or not mask:
            self._plain[line] = index, mask
        else:
            self._read_addresses(warp, index, mask, mode, space, words)

    @staticmethod
    def _not_an_instruction(line: str) -> ValueError:
        if line.lstrip().startswith(("warp", "#")):
            return ValueError("the warp has fewer instructions than its insts line says")
        return fields.wrong("the line", line.strip(), "a whole instruction")

    def _parse_form(self, pc_word: str, words: list[str]) -> tuple[_Form, list[str]]:
        """`words` follow the mask. Also returns those from the first address on."""
        if pc_word == "warp":
            raise IndexError
        pc = _number("the pc", pc_word, 16)
        opcode_at = 1 + _number("the number of destinations", words[0])
        width_at = opcode_at + 2 + _number("the number of sources", words[opcode_at + 1])
        opcode, width = words[opcode_at], _number("the width", words[width_at])
        mode = (
            fields.integer("the address mode", _number("the address mode", words[width_at + 1]), high=2)
            if width
            else None
        )
        rest = words[width_at + 1 + bool(width) :]
        if mode is None and len(rest) > self._header.has_immediate:
            raise fields.wrong("what follows the instruction", " ".join(rest), "the end of the line")
        # This immediate is how many groups of async copies may stay pending.
        immediates = (0, _number("the immediate", rest[0])) if rest and opcode.startswith("DEPBAR") else ()
        index = self.table.index(
            pc, opcode, words[1:opcode_at], words[opcode_at + 2 : width_at], width, immediates=immediates
        )
        return _Form(index, mode, self.table.instructions[index].space), rest

    def _read_addresses(
        self, warp: WarpEncoder, index: int, mask: int, mode: int, space: Space, words: list[str]
    ) -> None:
        lanes = mask.bit_count()
        needed = 2 if mode == _STRIDE else lanes
        if not needed <= len(words) <= needed + self._header.has_immediate:
            raise ValueError(
                f"address mode {mode} with {lanes} lanes takes {needed} numbers, not {len(words)}"
            )
        base = _number("the address", words[0], 16)
        space = self._header.windows.space_of(space, base)
        try:
            if mode == _STRIDE or lanes == 1:
                stride = int(words[1]) if mode == _STRIDE else 0
                is_contiguous = not mask & (mask + (mask & -mask))
                if is_contiguous and -(2**31) <= stride < 2**31:
                    warp.add_strided(index, space, within(space, base), stride)
                    return
                addresses = [base + lane * stride for lane in range(lanes)]
            elif mode == _DIFFERENCES:
                addresses = list(accumulate(map(int, words[1:lanes]), initial=base))
            else:
                addresses = [int(word, 16) for word in words[:lanes]]
        except ValueError:
            raise fields.wrong("the address list", " ".join(words), "numbers") from None
        if space != Space.GLOBAL or min(addresses) < 0 or max(addresses) > ADDRESS_MASK:
            addresses = [within(space, address & ADDRESS_MASK) for address in addresses]
        warp.add(index, mask, Access(space, tuple(addresses)))


def _value_of(key: str, line: str | None) -> str:
    if line is None:
        raise ValueError("the file ends early, inside a block")
    name, _, value = line.partition("=")
    if name.split() != key.split():
        raise fields.wrong("the line", line, f"{key} = ...")
    return value

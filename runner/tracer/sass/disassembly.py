"""Runs nvdisasm on the functions that ran, and parses what it prints."""

import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.errors import InputError
from runner.tracer.sass.cubin import Cubin
from runner.tracer.tools import find_nvdisasm
from runner.traces import Control
from runner.traces.model import Location
from runner.traces.opcodes import Kind, kind_of

INSTRUCTION_BYTES = 16

_SECTION = re.compile(r"\s*\.section\s+\.text\.([^,\s]+),")
_LABEL = re.compile(r"([^\s:]+):\s*$")
_INSTRUCTION = re.compile(
    r"\s*/\*[0-9a-f]{4,}\*/\s+(?:@(\S+)\s+)?([A-Z][\w.]*)(.*?);\s*/\* 0x[0-9a-f]{16} \*/"
)
_UPPER_HALF = re.compile(r"\s*/\* 0x([0-9a-f]{16}) \*/")
_LOCATION = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_TOOLKIT_HEADER = re.compile(r"/(bin/\.\.|cuda[-\d.]*|cu\d+|targets/[^/]+|usr)/+include/")
_TARGET = re.compile(r"`\(([^)]+)\)")
_ANNOTATION = re.compile(r'\(\*"(?:BRANCH_TARGETS ([^"]*)|[^"]*)"\*\)')


class Line(NamedTuple):
    """One machine instruction."""

    guard: str  # such as !P0, or empty
    opcode: str
    operands: tuple[str, ...]
    targets: tuple[str, ...]  # labels and function names
    control: Control
    location: Location | None = None

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def kind(self) -> Kind:
        return kind_of(self.opcode)


@dataclass
class Function:
    """One code section: a kernel or a separately compiled function, with the subroutines private to it."""

    name: str
    lines: list[Line] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)


def disassemble(cubin: Cubin, names: Iterable[str]) -> dict[str, Function]:
    symbols = ",".join(str(cubin.symbol_of(name)) for name in names)
    options = ["--print-code", "--print-instruction-encoding", "--cuda-function-index", symbols]
    options += ["--print-line-info-inline"] * cubin.has_source_lines
    done = subprocess.run(
        [find_nvdisasm(), *options, cubin.path.absolute()], capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise InputError(f"nvdisasm could not read {cubin.path}: {done.stderr.strip()[:500]}")
    return parse_listing(done.stdout)


def parse_listing(listing: str) -> dict[str, Function]:
    functions: dict[str, Function] = {}
    function, lower_half = Function(""), None
    location, callers = None, []
    for text in listing.splitlines():
        if lower_half and (match := _UPPER_HALF.match(text)):
            if callers:
                location, callers = _users_own(callers), []
            function.lines.append(_line(lower_half, int(match[1], 16), location))
            lower_half = None
        elif match := _INSTRUCTION.match(text):
            lower_half = match
        elif match := _LOCATION.match(text):
            callers.append(Location(match[1], int(match[2])))
        elif match := _LABEL.match(text):
            function.labels[match[1]] = len(function.lines)
            if not match[1].startswith("."):  # The compiler's own subroutines have no source.
                location = None
        elif match := _SECTION.match(text):
            function = functions[match[1]] = Function(match[1])
    return functions


def _users_own(callers: list[Location]) -> Location:
    """Of an inlined line and its callers, the first outside CUDA's headers: the user's call of `__ldg`."""
    return next((one for one in callers if not _TOOLKIT_HEADER.search(one.file)), callers[-1])


def _line(match: re.Match[str], upper_half: int, location: Location | None) -> Line:
    guard, opcode, rest = match.groups("")
    table = [label.strip() for labels in _ANNOTATION.findall(rest) if labels for label in labels.split(",")]
    rest = _ANNOTATION.sub("", rest)
    operands = tuple(filter(None, (operand.strip() for operand in _TARGET.sub("", rest).split(","))))
    targets = tuple(table or _TARGET.findall(rest))
    return Line(guard, opcode, operands, targets, _control(upper_half >> 41), location)


def _control(bits: int) -> Control:
    return Control(
        stall=bits & 15,
        yield_bit=bits >> 4 & 1,
        write_barrier=bits >> 5 & 7,
        read_barrier=bits >> 8 & 7,
        wait_mask=bits >> 11 & 63,
        reuse_mask=bits >> 17 & 15,
    )

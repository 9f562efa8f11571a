"""What an opcode's name says about its memory access, for formats that do not store it."""

import re

from runner.traces.model import Space

_SPACES = {
    name: space
    for space, names in {
        Space.GLOBAL: "LDG STG ATOMG RED REDG LDGSTS",
        Space.SHARED: "LDS STS ATOMS LDSM STSM",
        Space.LOCAL: "LDL STL",
        Space.CONSTANT: "LDC",
        Space.GENERIC: "LD ST ATOM",
        Space.TEXTURE: "TEX TEXS TLD TLDS TLD4 TLD4S TXD SULD SUST SUATOM SURED",
    }.items()
    for name in names.split()
}
_BITS = re.compile(r"[USF]?(8|16|32|64|128|256)(?:x([248]))?|BF(16)(?:x([248]))?")
_MATRIX_ROW_BYTES = 16


def space_of(opcode: str) -> Space:
    return _SPACES.get(opcode.partition(".")[0], Space.NONE)


def width_of(opcode: str, default: int = 4) -> int:
    """Bytes for each lane, by the opcode's suffix."""
    name, *suffixes = opcode.split(".")
    if name in ("LDSM", "STSM"):
        return _MATRIX_ROW_BYTES
    for suffix in suffixes:
        if match := _BITS.fullmatch(suffix):
            return int(match[1] or match[3]) // 8 * int(match[2] or match[4] or 1)
    return default

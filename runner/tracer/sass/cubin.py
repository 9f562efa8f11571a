"""What a cubin's ELF tables say about its functions."""

import struct
from pathlib import Path
from typing import NamedTuple

from runner.errors import InputError

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_ATTRIBUTE = struct.Struct("<BBH")
_SYMBOL_TABLE, _FUNCTION, _SIZED_ATTRIBUTE = 2, 2, 4
_FRAME_SIZE, _REGISTER_COUNT = 0x11, 0x2F
# From Hopper on, a kernel's shared section includes what the driver reserves in each block.
_RESERVED_SHARED_BYTES = 1024


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int
    info: int


class Resources(NamedTuple):
    registers: int
    static_shared_bytes: int
    local_bytes: int


class Cubin:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._read(path.read_bytes())
        except (OSError, ValueError, IndexError, StopIteration, struct.error):
            raise InputError(
                f"{path} is missing or is not a whole cubin. Record the program again."
            ) from None

    def symbol_of(self, function: str) -> int:
        if function not in self._functions:
            raise InputError(f"{self.path} has no function {function}. Record the program again.")
        return self._functions[function]

    def resources(self, kernel: str) -> Resources:
        symbol = self.symbol_of(kernel)
        text, shared = (self._sections.get(f"{prefix}.{kernel}") for prefix in (".text", ".nv.shared"))
        shared_bytes = shared.size if shared else 0
        if self.compute_capability >= 90 and shared_bytes >= _RESERVED_SHARED_BYTES:
            shared_bytes -= _RESERVED_SHARED_BYTES
        registers = self._attributes.get((_REGISTER_COUNT, symbol), text.info >> 24 if text else 0)
        return Resources(registers, shared_bytes, self._attributes.get((_FRAME_SIZE, symbol), 0))

    def _read(self, data: bytes) -> None:
        if not data.startswith(b"\x7fELF\x02"):
            raise ValueError("not a 64-bit ELF file")
        table, flags, _, _, _, _, count, names_index = struct.unpack_from("<QI6H", data, 0x28)
        abi_version = data[8]
        self.compute_capability: int = (flags >> 8 if abi_version >= 8 else flags) & 0xFF
        rows = list(_SECTION.iter_unpack(data[table : table + count * _SECTION.size]))
        sections = [_Section(row[1], *row[4:8]) for row in rows]

        def name_at(strings: _Section, offset: int) -> str:
            start = strings.offset + offset
            return data[start : data.index(0, start)].decode(errors="replace")

        def content(section: _Section) -> bytes:
            return data[section.offset : section.offset + section.size]

        names = [name_at(sections[names_index], row[0]) for row in rows]
        self._sections = dict(zip(names, sections, strict=True))
        symbols = next(section for section in sections if section.kind == _SYMBOL_TABLE)
        self._functions = {
            name_at(sections[symbols.link], name): index
            for index, (name, info, _, section, _, _) in enumerate(_SYMBOL.iter_unpack(content(symbols)))
            if info & 15 == _FUNCTION and section
        }
        info = self._sections.get(".nv.info")
        self._attributes = _function_attributes(content(info) if info else b"")


def _function_attributes(data: bytes) -> dict[tuple[int, int], int]:
    """The values in .nv.info, by attribute and symbol."""
    values, offset = {}, 0
    while offset < len(data):
        form, attribute, size = _ATTRIBUTE.unpack_from(data, offset)
        offset += _ATTRIBUTE.size
        if form == _SIZED_ATTRIBUTE:
            if size == 8:
                symbol, value = struct.unpack_from("<II", data, offset)
                values[attribute, symbol] = value
            offset += size
    return values

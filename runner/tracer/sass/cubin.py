"""What a cubin's ELF tables say about its functions."""

import struct
from pathlib import Path
from typing import Any, NamedTuple

from runner.errors import InputError

_SYMBOL = struct.Struct("<IBBHQQ")
_ATTRIBUTE = struct.Struct("<BBH")
_FUNCTION, _SIZED_ATTRIBUTE = 2, 4
_FRAME_SIZE, _REGISTER_COUNT = 0x11, 0x2F
# From Hopper on, a kernel's shared section includes what the driver reserves in each block.
_RESERVED_SHARED_BYTES = 1024


class Resources(NamedTuple):
    registers: int
    static_shared_bytes: int
    local_bytes: int


class Cubin:
    def __init__(self, path: Path) -> None:
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        self.path = path
        try:
            with path.open("rb") as file:
                elf = ELFFile(file)
                self._sections = {section.name: section for section in elf.iter_sections()}
                self._functions = _functions(self._sections[".symtab"])
                info = self._sections.get(".nv.info")
                self._attributes = _function_attributes(info.data() if info else b"")
        except (OSError, KeyError, ValueError, OverflowError, ELFError, struct.error):
            raise InputError(
                f"{path} is missing or is not a whole cubin. Record the program again."
            ) from None
        flags, abi_version = elf["e_flags"], elf["e_ident"]["EI_ABIVERSION"]
        self.compute_capability: int = (flags >> 8 if abi_version >= 8 else flags) & 0xFF
        self.has_source_lines = ".debug_line" in self._sections

    def symbol_of(self, function: str) -> int:
        if function not in self._functions:
            raise InputError(f"{self.path} has no function {function}. Record the program again.")
        return self._functions[function]

    def resources(self, kernel: str) -> Resources:
        symbol = self.symbol_of(kernel)
        shared = self._sections.get(f".nv.shared.{kernel}")
        shared_bytes = shared["sh_size"] if shared else 0
        if self.compute_capability >= 90 and shared_bytes >= _RESERVED_SHARED_BYTES:
            shared_bytes -= _RESERVED_SHARED_BYTES
        code = self._sections.get(f".text.{kernel}")
        registers = self._attributes.get((_REGISTER_COUNT, symbol), code["sh_info"] >> 24 if code else 0)
        return Resources(registers, shared_bytes, self._attributes.get((_FRAME_SIZE, symbol), 0))


def _functions(symbols: Any) -> dict[str, int]:
    """Each one's index. cuBLAS's cubins do not repeat it in the code section's header, as nvcc's do."""
    names = symbols.stringtable.data()
    return {
        names[name : names.index(0, name)].decode(errors="replace"): index
        for index, (name, info, _, section, _, _) in enumerate(_SYMBOL.iter_unpack(symbols.data()))
        if info & 15 == _FUNCTION and section
    }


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

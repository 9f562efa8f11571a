"""What a cubin's ELF tables say about its functions."""

import struct
from pathlib import Path
from typing import NamedTuple

from runner.errors import InputError

_ATTRIBUTE = struct.Struct("<BBH")
_SIZED_ATTRIBUTE = 4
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
                info = self._sections.get(".nv.info")
                self._attributes = _function_attributes(info.data() if info else b"")
        except (OSError, ValueError, OverflowError, ELFError, struct.error):
            raise InputError(
                f"{path} is missing or is not a whole cubin. Record the program again."
            ) from None
        flags, abi_version = elf["e_flags"], elf["e_ident"]["EI_ABIVERSION"]
        self.compute_capability: int = (flags >> 8 if abi_version >= 8 else flags) & 0xFF

    def symbol_of(self, function: str) -> int:
        return self._code_info(function) & 0xFFFFFF

    def resources(self, kernel: str) -> Resources:
        symbol = self.symbol_of(kernel)
        shared = self._sections.get(f".nv.shared.{kernel}")
        shared_bytes = shared["sh_size"] if shared else 0
        if self.compute_capability >= 90 and shared_bytes >= _RESERVED_SHARED_BYTES:
            shared_bytes -= _RESERVED_SHARED_BYTES
        registers = self._attributes.get((_REGISTER_COUNT, symbol), self._code_info(kernel) >> 24)
        return Resources(registers, shared_bytes, self._attributes.get((_FRAME_SIZE, symbol), 0))

    def _code_info(self, function: str) -> int:
        """A byte of register count above the symbol's index, which saves reading a large symbol table."""
        if (code := self._sections.get(f".text.{function}")) is None:
            raise InputError(f"{self.path} has no function {function}. Record the program again.")
        return int(code["sh_info"])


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

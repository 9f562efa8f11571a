"""The memory that a kernel touches, for `Simulator.warm`."""

from functools import lru_cache

from runner import _engine
from runner._engine import Footprint
from runner.errors import InputError
from runner.simulator.arch import LINE_BYTES, Arch
from runner.simulator.program import lower
from runner.traces import Instruction, KernelFile

__all__ = ["Footprint", "find_footprint"]


def find_footprint(kernel: KernelFile, arch: Arch, wave: int, most_bytes: int) -> Footprint:
    """The last `most_bytes` that it touches, if `wave` blocks run at a time."""
    program, warps = _program(kernel.instructions, arch), kernel.header.warps_per_block
    try:
        return Footprint(program, warps, wave, most_bytes // LINE_BYTES, kernel.chunks())
    except _engine.EngineError as error:
        raise InputError(f"{kernel.origin}: a block is corrupt: {error}") from None


@lru_cache(maxsize=256)
def _program(instructions: tuple[Instruction, ...], arch: Arch) -> _engine.Program:
    return _engine.Program(lower(instructions, arch, memory_only=False, complete=True))

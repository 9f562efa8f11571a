"""The memory that a kernel touches, for `Simulator.warm`."""

from runner._engine import EngineError, Footprint
from runner.errors import InputError
from runner.simulator.arch import LINE_BYTES, Arch
from runner.simulator.simulator import prepared
from runner.traces import KernelFile


def find_footprint(kernel: KernelFile, arch: Arch, wave: int, most_bytes: int) -> Footprint:
    """The last `most_bytes` that it touches, if `wave` blocks run at a time."""
    program = prepared(arch, False, kernel.instructions, True).program
    warps = kernel.header.warps_per_block
    try:
        with kernel.packed_chunks() as chunks:
            return Footprint(program, warps, wave, most_bytes // LINE_BYTES, chunks)
    except EngineError as error:
        raise InputError(f"{kernel.origin}: a block is corrupt: {error}") from None

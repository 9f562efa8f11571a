"""How much an allocator may take."""

from dataclasses import dataclass

import runner
from runner.units import format_size

# Of a data sheet's memory: what the driver keeps, the CUDA context, and the kernels that libraries load.
_CONTEXT_BYTES, _CONTEXT_SHARE = 2 << 30, 8


@dataclass(frozen=True)
class Limit:
    size: int | None
    given: bool = True  # if not, the recording's own settings are played as they were recorded
    origin: str = ""  # empty for a size that the user gave

    def __str__(self) -> str:
        assert self.size is not None
        return f"{format_size(self.size)} ({self.origin})" if self.origin else format_size(self.size)


def context_bytes(card_memory: int) -> int:
    return min(_CONTEXT_BYTES, card_memory // _CONTEXT_SHARE)


def limit_of(capacity: runner.Size | str | None, recorded: int | None = None) -> Limit:
    """`recorded` is what a recording that ran out of memory is known to have been allowed."""
    if capacity is None:
        return Limit(recorded, given=False, origin="what the recorded run was able to reserve")
    if isinstance(capacity, int):
        return Limit(int(capacity))
    if capacity == "unlimited":
        return Limit(None)
    from runner.simulator.presets import load_arch

    memory = load_arch(capacity).dram.size
    context = context_bytes(memory)
    origin = f"the {capacity}'s {format_size(memory)} less {format_size(context)} for the context"
    return Limit(memory - context, origin=origin)

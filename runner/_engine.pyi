from collections.abc import Callable, Iterator
from enum import Enum

from runner.simulator.occupancy import Residency
from runner.simulator.program import Row
from runner.simulator.simulator import Conditions

STALLS: list[str]
COUNTS: list[str]

Chunks = Iterator[tuple[int, bytes | Callable[[], bytes]]]  # blocks, and their bytes or what unpacks them
Declared = dict[str, tuple[float, float, float]]  # each parameter's default, least and most

def schedulers() -> dict[str, Declared]: ...
def replacements() -> dict[str, Declared]: ...
def prefetchers() -> dict[str, Declared]: ...

class EngineError(Exception): ...

class CopyKind(Enum):
    FROM_HOST = ...
    WRITE = ...
    WRITE_THROUGH = ...
    READ = ...

class Program:
    def __init__(self, rows: list[Row], /) -> None: ...

class Footprint:
    def __init__(
        self, program: Program, warps: int, wave: int, most_lines: int, chunks: Chunks, /
    ) -> None: ...
    @property
    def lines(self) -> int: ...
    @property
    def sharing(self) -> float: ...

class Gpu:
    def __init__(
        self, numbers: dict[str, float], names: dict[str, str], threads: int, run_ahead: int, /
    ) -> None: ...
    def allocate(self, address: int, size: int, /) -> int: ...
    def copy(self, address: int, size: int, kind: CopyKind, /) -> int:
        """The bytes that DRAM moves for it."""
    def warm(self, footprint: Footprint, last_lines: int, /) -> None: ...
    def flush(self) -> None: ...
    def run(
        self,
        program: Program,
        shape: Residency,
        conditions: Conditions,
        chunks: Chunks,
        progress: Callable[[int], object],
        prepare: Callable[[], bool],  # a later kernel, on a spare thread; whether there are more
        /,
    ) -> tuple[
        dict[str, int],  # the counters
        dict[int, dict[str, int]],  # the traffic by allocation; 0 is all other memory
        list[int],  # each instruction's executions
        dict[str, float],  # FLOPs by unit
        dict[str, int],  # the policies' counters
        list[tuple[int, dict[str, tuple[float, float]]]],  # the activity up to a cycle; the last is the end
        list[dict[str, int]],  # each instruction's counters, if asked for
    ]: ...

from collections.abc import Callable, Iterable, Iterator
from enum import Enum

from runner.simulator.occupancy import Residency
from runner.simulator.program import Row

class EngineError(Exception): ...

class CopyKind(Enum):
    FROM_HOST = ...
    WRITE = ...
    READ = ...

class Program:
    def __init__(self, rows: Iterable[Row], /) -> None: ...

class Footprint:
    def __init__(
        self, program: Program, warps: int, wave: int, most_lines: int, chunks: Iterator[tuple[int, bytes]], /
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
    def copy(self, address: int, size: int, kind: CopyKind, /) -> None: ...
    def warm(self, footprint: Footprint, last_lines: int, /) -> None: ...
    def flush(self) -> None: ...
    def run(
        self,
        program: Program,
        shape: Residency,
        blocks: int,
        cold: bool,
        chunks: Iterator[tuple[int, bytes]],
        progress: Callable[[int], object],
        /,
    ) -> tuple[dict[str, int], dict[int, dict[str, int]], list[int]]:
        """The counters, the traffic by allocation (0 is all other memory), and each instruction's count."""

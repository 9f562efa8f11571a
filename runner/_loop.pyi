import numpy as np
from numpy.typing import NDArray

NOTHING: int

class Failure:
    cause: int
    call: int
    thread: int
    iteration: int
    status: int
    error_number: int

class Outcome:
    wall_microseconds: float
    failure: Failure | None

def run(
    steps: NDArray[np.uint64],
    body_begin: int,
    body_end: int,
    calls: NDArray[np.uint64],
    operands: NDArray[np.uint64],
    slots: NDArray[np.uint64],
    microseconds: NDArray[np.float64],
    warmup: int,
    cpus: list[int],
    /,
) -> Outcome: ...

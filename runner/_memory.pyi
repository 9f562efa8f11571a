from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

UNLIMITED: int

class Settings:
    def __init__(
        self,
        expandable: bool,
        max_split: int,
        max_unsplit_slack: int,
        large_segment: int,
        collection_threshold: float,
        divisions: Sequence[int],
        oldest_segment_first: bool,
    ) -> None: ...

class Outcome:
    failed: bool
    failed_at: int
    retries: int
    peak_reserved: int
    reserved: int
    used: int
    cached_in_private_pools: int
    same_from: int
    same_to: int

def replay(
    events: NDArray[np.int64],
    start: NDArray[np.int64],
    block_count: int,
    settings: Settings,
    capacity: int,
    as_recorded: bool,
    samples: NDArray[np.int64],
    /,
) -> Outcome: ...

class Copier:
    def __init__(
        self, itemsize: int, context: int = ..., stream: int = ..., calls: Sequence[int] = ..., /
    ) -> None: ...
    def from_array(self, array: object, address: int, size: int, offset: object, /) -> int: ...
    def to_array(self, array: object, address: int, size: int, offset: object, /) -> int: ...

class PickleCheck:
    def __init__(self, most_objects: int, /) -> None: ...
    def feed(self, chunk: bytes, /) -> bool: ...

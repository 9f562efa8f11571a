"""What a replay plays: the recorded events, the request that failed, and frees that it waits for."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from runner.memory.logs.model import AllocationLog

_MOST_EDITED_EVENTS = 100_000_000  # in all, when the waits are worked out in advance


@dataclass(frozen=True)
class Replay:
    recorded: AllocationLog
    log: AllocationLog  # the same events, with some frees brought forward
    delayed: NDArray[np.int64]  # a DelayedFree in each row

    @classmethod
    def of(cls, log: AllocationLog, capacity: int | None) -> "Replay":
        """It already waits wherever more than the capacity would be live, since every allocator must."""
        delayed = np.array(log.recording.delayed_frees if log.recording else [], np.int64).reshape(-1, 2)
        log = replace(log.with_fatal_request(), recording=None)
        replay = cls(log, log, delayed)
        if capacity is None:
            return replay
        for _ in range(_MOST_EDITED_EVENTS // len(log)):
            excess = np.flatnonzero(replay.log.live_bytes > capacity)
            if not (len(excess) and (waited := replay.waiting_before(int(excess[0])))):
                break
            replay = waited
        return replay

    def recorded_event(self, request: int) -> int:
        return int(np.argmax(self.recorded.blocks == self.log.blocks[request]))

    def waiting_before(self, request: int) -> "Replay | None":
        """With the frees that are still delayed at this event ending just before it, as they do when PyTorch
        runs short. None if there are none."""
        log, (positions, blocks) = self.log, self.delayed.T
        dropped = blocks[positions <= self.recorded_event(request) - log.prelude]
        moved = request + np.flatnonzero(~log.allocates[request:] & np.isin(log.blocks[request:], dropped))
        never_freed = np.flatnonzero(np.isin(log.blocks, np.setdiff1d(dropped, log.blocks[~log.allocates])))
        freed = np.concatenate([moved, never_freed])
        if not len(freed):
            return None
        rows = np.insert(np.delete(np.arange(len(log)), moved), request, freed)
        allocates = log.allocates[rows]
        allocates[request : request + len(freed)] = False
        columns = {name: getattr(log, name)[rows] for name in ("blocks", "sizes", "streams")}
        return replace(self, log=replace(log, allocates=allocates, **columns))

"""The line of the user's own code that made a request."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from runner.memory.caching.history import BLOCK, KIND, History, Kind
from runner.memory.logs.recording import Stack

_DEEPEST = 1000  # frames
_LOOK_BACK = 20_000  # requests
_PYTHON = re.compile(r"\.py$|^<(stdin|string|ipython-input.*|python-input.*)>$")
_PYTORCH = re.compile(r"(^|(site|dist)-packages/)(torch|triton)/|/pytorch/torch/|/torchinductor_")
_INSTALLED = re.compile(r"(^|/)(site|dist)-packages/|/lib/python\d")


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} ({self.function})"


class Holder(NamedTuple):
    site: Frame | None
    size: int
    blocks: int
    failed: bool = False

    @property
    def label(self) -> str:
        if self.failed:
            return f"the failed request, from {self.site}" if self.site else "the failed request"
        return str(self.site or "no Python stack (a backward pass, or older than the recording)")


def frames_of(stack: Stack) -> list[Frame]:
    frames = []
    for frame in stack[:_DEEPEST]:
        match frame:
            case {"filename": str(file), "line": int(line), "name": str(function)}:
                frames.append(Frame(file[-200:], line, function[:80]))
    return frames


def site_of(history: History, block: int) -> Frame | None:
    """The innermost frame outside installed packages; failing that, outside PyTorch; failing that, in it."""
    frames = frames_of(history.stacks[block]) if history.stacks else []
    return min((frame for frame in frames if _PYTHON.search(frame.file)), key=_foreignness, default=None)


def last_site_before(history: History, row: int) -> Frame | None:
    earlier = history.events[history.log.prelude : row]
    blocks = earlier[earlier[:, KIND] == Kind.ALLOCATE, BLOCK][-_LOOK_BACK:].tolist()
    return next(filter(None, (site_of(history, block) for block in reversed(blocks))), None)


def holders_at_peak(history: History) -> list[Holder]:
    """The largest first. A request that ended the recording counts, as if it had been served."""
    log, fatal_block = history.requests, history.log.block_count
    stop, failed = max(log.prelude, int(log.live_bytes.argmax()) + 1), []
    if log.blocks[stop - 1] == fatal_block:
        stop -= 1
        failed = [Holder(site_of(history, fatal_block), int(log.sizes[stop]), 1, True)]
    blocks, allocates = log.blocks[:stop], log.allocates[:stop]
    live = allocates & ~np.isin(blocks, blocks[~allocates])
    sizes: Counter[Frame | None] = Counter()
    counts: Counter[Frame | None] = Counter()
    for block, size in zip(blocks[live].tolist(), log.sizes[:stop][live].tolist(), strict=True):
        site = site_of(history, block)
        sizes[site] += size
        counts[site] += 1
    holders = [*(Holder(site, size, counts[site]) for site, size in sizes.items()), *failed]
    return sorted(holders, key=lambda holder: -holder.size)


@lru_cache(4096)
def _foreignness(frame: Frame) -> int:
    file = frame.file.replace("\\", "/")
    return 2 if _PYTORCH.search(file) else 1 if _INSTALLED.search(file) else 0

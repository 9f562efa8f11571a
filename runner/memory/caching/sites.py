"""The line of the user's own code that made a request."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from runner.memory.caching.history import BLOCK, SIZE, History
from runner.memory.logs.recording import Stack

_DEEPEST = 1000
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


def holders_after(history: History, row: int) -> list[Holder]:
    """What is live then, the largest first."""
    sizes: Counter[Frame | None] = Counter()
    counts: Counter[Frame | None] = Counter()
    for block, size in history.live_after(row)[:, [BLOCK, SIZE]].tolist():
        site = site_of(history, block)
        sizes[site] += size
        counts[site] += 1
    return [Holder(site, size, counts[site]) for site, size in sizes.most_common()]


@lru_cache(4096)
def _foreignness(frame: Frame) -> int:
    file = frame.file.replace("\\", "/")
    return 2 if _PYTORCH.search(file) else 1 if _INSTALLED.search(file) else 0

"""How often each instruction ran, from a second run of the program under Nsight Compute."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner.errors import InputError
from runner.tracer.ncu.profiler import profile, read_rows
from runner.tracer.recording.journal import Journal, RecordedLaunch

_METRICS = ("inst_executed", "thread_inst_executed")
_OPTIONS = ("--cache-control", "none", "--print-metric-instances", "details", "--kernel-name-base", "mangled")
_INSTANCE = re.compile(r"(0x[0-9a-f]+): ([^;)]+)")
_MAX_FILTER_LENGTH = 100_000  # Linux takes 128 KiB in one argument.


class Counts(NamedTuple):
    """For each instruction that a launch ran, in order of address, its executions by warps and by lanes."""

    addresses: NDArray[np.uint64]
    warps: NDArray[np.uint64]
    lanes: NDArray[np.uint64]


class CountedLaunch(NamedTuple):
    mangled_name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    counts: Counts


def measure_counts(
    command: Sequence[str],
    journal: Journal,
    wanted: Sequence[RecordedLaunch],
    environment: Mapping[str, str],
    stdin: int,
) -> dict[int, Counts]:
    """The counts of those `wanted` launches that the second run repeats, by id."""
    names = {launch.mangled_name for launch in wanted}
    pattern = f"regex:^({'|'.join(map(re.escape, sorted(names)))})$"
    filters = ["--kernel-name", pattern] if len(pattern) < _MAX_FILTER_LENGTH else []
    profiled = [
        launch
        for _, launch in sorted(journal.launches.items())
        if launch.mangled_name in names or not filters
    ]
    if len({launch.process for launch in journal.launches.values()}) == 1:
        first, last = profiled.index(wanted[0]), profiled.index(wanted[-1])
        filters += ["--launch-skip", str(first), "--launch-count", str(last - first + 1)]
        profiled = profiled[first : last + 1]
    options = [*_OPTIONS, *filters]
    with profile(command, _METRICS, options, environment, stdin, scratch_in=journal.folder) as run:
        found = match_launches(profiled, read_counts(run.lines))
    if not found:
        raise run.failure or InputError("The second run did not launch the same kernels.")
    return found


def read_counts(lines: Iterable[str]) -> Iterator[CountedLaunch]:
    for name, grid, block, cells in read_rows(lines):
        warps, lanes = (_instances(cells.get(metric, "")) for metric in _METRICS)
        if warps and warps.keys() == lanes.keys():
            addresses = sorted(warps)
            columns = (addresses, [warps[at] for at in addresses], [lanes[at] for at in addresses])
            counts = Counts(*(np.array(column, np.uint64) for column in columns))
            yield CountedLaunch(name, grid, block, counts)


def match_launches(recorded: Sequence[RecordedLaunch], counted: Iterable[CountedLaunch]) -> dict[int, Counts]:
    """Pairs launches of one kernel in order. Threads may have raced, so the geometry must agree too."""
    waiting: dict[str, list[RecordedLaunch]] = {}
    for launch in recorded:
        waiting.setdefault(launch.mangled_name, []).append(launch)
    found = {}
    for name, grid, block, counts in counted:
        candidates = waiting.get(name, [])
        for place, launch in enumerate(candidates):
            if not launch.selected or (launch.grid, launch.block) == (grid, block):
                found[candidates.pop(place).id] = counts
                break
    return found


def rewound_stdin(position: int | None) -> int:
    """The second run reads the same input if that is a file, and nothing otherwise."""
    if position is None:
        return subprocess.DEVNULL
    os.lseek(0, position, os.SEEK_SET)
    return 0


def stdin_position() -> int | None:
    try:
        return None if os.isatty(0) else os.lseek(0, 0, os.SEEK_CUR)
    except OSError:
        return None


def _instances(text: str) -> dict[int, int]:
    """ncu groups digits as the locale does, and the program's locale is not ours to change."""
    counts = {int(address, 16): re.sub(r"[^0-9]", "", count) for address, count in _INSTANCE.findall(text)}
    return {address: int(digits) for address, digits in counts.items() if digits}

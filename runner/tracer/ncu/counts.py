"""How often each instruction ran, from a second run of the program under Nsight Compute."""

import csv
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runner.errors import InputError
from runner.tracer.ncu.counters import find_ncu
from runner.tracer.recording.journal import Journal, RecordedLaunch

_METRICS = ("inst_executed", "thread_inst_executed")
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
    with tempfile.TemporaryDirectory(dir=journal.folder) as scratch:
        log = Path(scratch, "counts.csv").absolute()
        arguments = [
            *(str(find_ncu()), "--config-file", "off", "--clock-control", "none", "--cache-control", "none"),
            *("--target-processes", "all", "--disable-profiler-start-stop", "--kernel-name-base", "mangled"),
            *(*filters, "--metrics", ",".join(_METRICS), "--csv", "--page", "raw", "--print-units", "base"),
            *(
                "--print-metric-instances",
                "details",
                "--print-kernel-base",
                "mangled",
                "--log-file",
                str(log),
            ),
            *command,
        ]
        subprocess.run(
            arguments, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
        )
        log.touch()
        with log.open(errors="replace") as file:
            found = match_launches(profiled, read_counts(file))
        if not found:
            raise InputError(_why_nothing(log))
    return found


def read_counts(file: IO[str]) -> Iterator[CountedLaunch]:
    csv.field_size_limit(sys.maxsize)
    for row in csv.DictReader(line for line in file if line.startswith('"')):
        warps, lanes = (_instances(row.get(metric) or "") for metric in _METRICS)
        if warps and warps.keys() == lanes.keys():
            addresses = sorted(warps)
            columns = (addresses, [warps[at] for at in addresses], [lanes[at] for at in addresses])
            grid, block = (
                tuple(map(int, re.findall(r"\d+", row[key]))) for key in ("Grid Size", "Block Size")
            )
            counts = Counts(*(np.array(column, np.uint64) for column in columns))
            yield CountedLaunch(row["Kernel Name"], grid, block, counts)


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


def _why_nothing(log: Path) -> str:
    with log.open(errors="replace") as file:
        errors = [line.removeprefix("==ERROR==").strip() for line in file if line.startswith("==ERROR==")]
    if any("ERR_NVGPUCTRPERM" in error for error in errors):
        return "This user may not read the GPU's counters (ERR_NVGPUCTRPERM)."
    if errors:
        return f"Nsight Compute failed: {errors[0]}"
    return "The second run did not launch the same kernels."

"""Runs a program under the tracer, and sees to it that no earlier trace is lost."""

import os
import shlex
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from runner.errors import InputError, failing_as
from runner.tracer import build, tools
from runner.tracer.build import Report
from runner.tracer.ncu.counters import find_ncu
from runner.tracer.ncu.counts import Counts, measure_counts, rewound_stdin, stdin_position
from runner.tracer.program import NothingRecorded, check_program, injection, run_program
from runner.tracer.rebuild.assemble import CountSource, assemble
from runner.tracer.recording.journal import Journal, RecordedLaunch, read_journal
from runner.tracer.recording.plan import Pick, write_plan
from runner.traces import Trace, short_name
from runner.traces.notes import name_launches

DEFAULT_MAX_BYTES = 20 << 30
RECORDING = "recording"
_STAGING = "replacement"
_TRACE_FILES = (
    "commands.json",
    "allocations.json",
    "kernel-*.msgpack",
    "counters.json",
    "counters-flushed.json",
)
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGHUP)
_LAST_LAUNCH = 2**63


@dataclass(frozen=True)
class Selection:
    """The launches to record: those that pass all the filters. Launches are numbered from 0."""

    kernels: tuple[str, ...] = ()  # any part of the name, with shell wildcards
    launches: tuple[tuple[int, int | None], ...] = ()  # first and last; None leaves a range open
    count: int | None = None
    region: bool = False  # only between cudaProfilerStart and Stop
    range: str | None = None  # only within the NVTX ranges of this name

    def __post_init__(self) -> None:
        if self.range == "":
            raise InputError("The name of the NVTX range is empty.")
        if self.region and self.range:
            raise InputError("Choose the profiler's region or an NVTX range, not both.")


@dataclass(frozen=True)
class Recorded:
    trace: Trace
    status: int  # the program's, as a shell gives it
    problems: tuple[str, ...] = ()  # those of the trace's notes that are about the run, not about a kernel


def _to_stderr(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # in one piece, as two builds may report at once


_EVERYTHING = Selection()


def record(
    command: Sequence[str],
    folder: Path,
    *,
    selection: Selection = _EVERYTHING,
    counts: bool = True,
    overwrite: bool = False,
    max_bytes: int = DEFAULT_MAX_BYTES,
    env: Mapping[str, str] | None = None,
    report: Report = _to_stderr,
    plan: Sequence[Pick] = (),
) -> Recorded:
    """Run `command` and write its trace to `folder`. With `counts`, it may be run a second time.

    A `plan` is for predictions: it names the launches within the region, and how much of each to record.
    """
    environment = dict(os.environ if env is None else env)
    check_program(command, environment)
    _check_folder(folder, overwrite)
    capabilities = tools.supported_gpus()
    _check_tools()
    with ThreadPoolExecutor() as pool:
        rebuilder = pool.submit(build.rebuilder_library, report)
        library = build.recorder_library(capabilities, report)
        rebuilder.result()
    with _workspace(folder) as workspace:
        position = stdin_position()
        settings = _settings(workspace, selection, max_bytes) | injection(library, selection.range)
        if plan:
            settings |= write_plan(plan, workspace / RECORDING)
        ending = run_program(command, environment | settings)
        status = 128 - ending if ending < 0 else ending
        if -ending in _STOP_SIGNALS:
            refusal = "The program was stopped, so it was not run a second time."
        else:
            refusal = "" if counts else "The second run was turned off."
        journal = read_journal(workspace / RECORDING)
        count = _count_source(command, journal, environment, position, refusal, report)
        trace = _complete(journal, command, count, status, report)
    return Recorded(replace(trace, folder=folder), status, tuple(_problems(journal, status)))


def job_environment(
    folder: Path,
    *,
    selection: Selection = _EVERYTHING,
    max_bytes: int = DEFAULT_MAX_BYTES,
    report: Report = _to_stderr,
) -> dict[str, str]:
    """The variables under which any program leaves a raw recording in `folder`, for `finish`."""
    _check_folder(folder, overwrite=False)
    _check_tools()
    # A login node cannot know which GPU the job will get.
    capabilities = tools.supported_gpus() if tools.gpu_capabilities() else build.nvcc_capabilities()
    library = str(build.recorder_library(capabilities, report))
    if set(library) & set(" :"):
        raise InputError(
            f"LD_PRELOAD cannot name {library}. Set RUNNER_CACHE to a path without spaces or colons."
        )
    preloaded = [path for path in os.environ.get("LD_PRELOAD", "").split(":") if path and path != library]
    settings = _settings(folder, selection, max_bytes) | injection(Path(library), selection.range)
    del settings["CUDA_INJECTION64_PATH"]  # the preloaded library sets it
    return settings | {"LD_PRELOAD": ":".join([*preloaded, library])}


def finish(folder: Path, command: Sequence[str] = (), *, report: Report = _to_stderr) -> Trace:
    """Turn the raw recording in `folder` into its trace. `command` is run if counts are needed."""
    if (folder / "commands.json").exists():
        raise InputError(f"{folder} holds a finished trace already.")
    if not (folder / RECORDING).is_dir():
        raise InputError(f"{folder} holds no recording. Did the program use CUDA, with TRACES_DIR set to it?")
    environment = {name: value for name, value in os.environ.items() if "_INJECTION64_" not in name}
    preloaded = [path for path in environment.pop("LD_PRELOAD", "").split(":") if "librecorder" not in path]
    if any(preloaded):
        environment["LD_PRELOAD"] = ":".join(preloaded)
    if command:
        check_program(command, environment)
    tools.find_nvdisasm()
    journal = read_journal(folder / RECORDING)
    refusal = "" if command else "Name the program after --finish to have it counted."
    count = _count_source(command, journal, environment, stdin_position(), refusal, report)
    return _complete(journal, command, count, 0, report)


def _check_tools() -> None:
    if missing := tools.missing_tools():
        raise InputError("\n".join(missing))


def _trace_files(folder: Path) -> list[Path]:
    return [path for pattern in _TRACE_FILES for path in folder.glob(pattern)]


def _check_folder(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a trace needs a folder.")
    if not overwrite and _trace_files(folder) and not _is_recording(folder / RECORDING):
        raise InputError(f"{folder} holds a trace already. Name another folder, or pass --overwrite.")
    for unfinished in (folder / RECORDING, folder / _STAGING):
        if unfinished.exists() and not _is_recording(unfinished):
            raise InputError(f"{unfinished} is in the way: the tracer needs that name. Name another folder.")
        if unfinished.exists() and not overwrite:
            raise InputError(
                f"{folder} holds an unfinished recording. Complete it with --finish, discard it with "
                "--overwrite, or name another folder."
            )


def _is_recording(folder: Path) -> bool:
    inner = folder / RECORDING if folder.name == _STAGING else folder
    return inner.is_dir() and ((inner / "counters").exists() or not any(inner.iterdir()))


@contextmanager
def _workspace(folder: Path) -> Iterator[Path]:
    """Where to record. An earlier trace gives way only once the new one is whole."""
    earlier, is_new = _trace_files(folder), not folder.exists()
    workspace = folder / _STAGING if earlier else folder
    with failing_as(f"Cannot write to {folder}"):
        for unfinished in (folder / RECORDING, folder / _STAGING):
            shutil.rmtree(unfinished, ignore_errors=True)
        (workspace / RECORDING).mkdir(parents=True)
    try:
        yield workspace
    except NothingRecorded:
        shutil.rmtree(workspace if earlier or is_new else workspace / RECORDING)
        raise
    if earlier:
        for path in earlier:
            path.unlink()
        for path in reversed(_trace_files(workspace)):  # commands.json comes last
            path.replace(folder / path.name)
        shutil.rmtree(workspace)


def _settings(folder: Path, selection: Selection, max_bytes: int) -> dict[str, str]:
    ranges = [
        f"{first} {_LAST_LAUNCH if last is None else min(last, _LAST_LAUNCH)}"
        for first, last in selection.launches
    ]
    return {
        "TRACES_DIR": str(folder.absolute()),
        "RUNNER_TRACE_KERNELS": "\n".join(selection.kernels),
        "RUNNER_TRACE_LAUNCHES": " ".join(ranges),
        "RUNNER_TRACE_COUNT": "" if selection.count is None else str(selection.count),
        "RUNNER_TRACE_MAX_BYTES": str(max_bytes),
        "RUNNER_REGION": "profiler" if selection.region else "all",
    }


def _count_source(
    command: Sequence[str],
    journal: Journal,
    environment: Mapping[str, str],
    position: int | None,
    refusal: str,
    report: Report,
) -> CountSource:
    def count(launches: Sequence[RecordedLaunch]) -> Mapping[int, Counts]:
        if refusal:
            raise InputError(refusal)
        find_ncu()
        report(
            f"{name_launches(launch.id for launch in launches)}: the events leave the path open. Running the "
            "program a second time, with its output hidden, to count instructions. "
            "--no-counts turns this off."
        )
        return measure_counts(command, journal, launches, environment, rewound_stdin(position))

    return count


def _problems(journal: Journal, status: int) -> list[str]:
    notes = [f"The tracer {problem}." for problem in journal.problems]
    if status:
        notes.append(f"The program ended with status {status}.")
    if journal.stopped:
        notes.append(f"Recording stopped early because {journal.stopped}.")
    if lost := [launch.id for launch in journal.launches.values() if launch.selected and not launch.finished]:
        notes.append(f"{name_launches(lost)}: not recorded to the end, and left out.")
    return notes


def _complete(
    journal: Journal, command: Sequence[str], count: CountSource, status: int, report: Report
) -> Trace:
    notes = _problems(journal, status)
    if not journal.finished:
        raise NothingRecorded(_why_nothing(journal, command), status, notes)
    if len({launch.process for launch in journal.finished}) > 1:
        notes.append("Several processes launched kernels. The trace holds them one after another.")
    if len({launch.device for launch in journal.finished}) > 1:
        notes.append("The kernels ran on several GPUs. The trace holds them as if they had run on one.")
    trace = assemble(journal, journal.folder.parent, count, command, notes, report)
    shutil.rmtree(journal.folder)
    return trace


def _why_nothing(journal: Journal, command: Sequence[str]) -> str:
    program = shlex.join(command) or "The program"
    if not journal.launches:
        detail = "" if journal.processes else " (it never started CUDA)"
        return f"{program} launched no kernel{detail}, so there is no trace."
    if any(launch.selected for launch in journal.launches.values()):
        return "No kernel was recorded to its end, so there is no trace."
    names = Counter(short_name(launch.name) for launch in journal.launches.values())
    return (
        f"The selection matches none of the {len(journal.launches)} launches, so there is no trace. "
        f"The program launched: {', '.join(name for name, _ in names.most_common(10))}."
    )

"""Runs a program under tracer/recording/native/timeline.cpp, and reads the journals that this leaves."""

import json
import os
import shlex
import signal
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from runner.errors import InputError
from runner.prediction.clocks import Readings, clock_under_load, watching_clocks
from runner.prediction.timeline import Call, Timeline, Work
from runner.tracer.build import Report, timeline_library
from runner.tracer.program import injection, run_program
from runner.traces import Device, Kernel

MAX_ENTRIES = 2_000_000  # calls and pieces of work: about a million launches
MARK_A_REGION = (
    "Put one warm step between cudaProfilerStart and Stop (torch.cuda.profiler.start() and stop()), "
    "or name an NVTX range with workload.range."
)
_WORK_KINDS = ("kernel", "upload", "download", "device_copy", "memset")
_BLOCKING_STREAM, _LEGACY_STREAM = 1, 3  # CUpti_ActivityStreamFlag

Entries = defaultdict[str, list[dict[str, Any]]]  # one process's journal, by `op`


def measure(command: Sequence[str], nvtx_range: str | None, report: Report) -> tuple[Timeline, list[str]]:
    """The timeline, and a sentence for each thing that it lacks."""
    with TemporaryDirectory() as scratch:
        environment = os.environ | journal_variables(scratch, nvtx_range, report)
        with watching_clocks() as clocks:
            ending = run_program(command, environment)
        if ending:
            how = f"crashed ({signal.strsignal(-ending)})" if ending < 0 else f"exited with status {ending}"
            raise InputError(f"{shlex.join(command)} {how}, so there is nothing to predict from.")
        return read_journals(Path(scratch), nvtx_range, clocks)


def journal_variables(folder: str, nvtx_range: str | None, report: Report) -> dict[str, str]:
    limits = {"RUNNER_TIMELINE": folder, "RUNNER_TIMELINE_ENTRIES": str(MAX_ENTRIES), "RUNNER_REGION": "auto"}
    return limits | injection(timeline_library(report), nvtx_range)


def read_journals(folder: Path, nvtx_range: str | None, clocks: Readings) -> tuple[Timeline, list[str]]:
    processes = [_entries(path) for path in sorted(folder.glob("timeline-*.jsonl"))]
    processes = [entries for entries in processes if _is_marked(entries)] or processes
    if any(entries["flushed"][-1]["entries"] > MAX_ENTRIES for entries in processes if entries["flushed"]):
        raise InputError(f"The region has more than {MAX_ENTRIES:,} calls and launches. {MARK_A_REGION}")
    busy = Counter[tuple[int, int]]()
    for number, entries in enumerate(processes):
        for kernel in filter(_has_run, entries["kernel"]):
            busy[number, kernel["device"]] += kernel["end"] - kernel["start"]
    if not busy:
        raise InputError(_why_no_kernel(processes, nvtx_range))
    (process, device), time = busy.most_common(1)[0]
    entries = processes[process]
    if not entries["flushed"]:
        raise InputError(_NEVER_FLUSHED)
    notes = [f"CUPTI {problem['text']}, so the timeline may lack work." for problem in entries["problem"]]
    if len(busy) > 1:
        notes.append(
            "Several GPUs or processes launched kernels, which is not modelled. This is about the "
            f"busiest, with {time / busy.total():.0%} of the kernels' time."
        )
    if unfinished := sum(not _has_run(kernel) for kernel in entries["kernel"]):
        notes.append(f"{unfinished:,} launches had not finished when the program ended, and are left out.")
    return _timeline(entries, device, clocks), notes


_NEVER_FLUSHED = (
    "The process that used CUDA ended without running its exit handlers, as under os._exit, so its timeline "
    "was lost. Call cudaProfilerStart and Stop around the part to predict."
)


def _entries(path: Path) -> Entries:
    entries: Entries = defaultdict(list)
    with path.open(encoding="utf-8", errors="replace") as file:
        for entry in (json.loads(line) for line in file if line.endswith("\n")):
            entries[entry["op"]].append(entry)
    return entries


def _is_marked(entries: Entries) -> bool:
    return any(span["marked"] for span in entries["span"])


def _has_run(work: dict[str, Any]) -> bool:
    return bool(0 < work["start"] < work["end"])


def _why_no_kernel(processes: Sequence[Entries], nvtx_range: str | None) -> str:
    if not processes:
        return "The program never started CUDA, so there is nothing to predict."
    if problems := [problem["text"] for entries in processes for problem in entries["problem"]]:
        return f"CUPTI {problems[0]}. It cannot work beside another profiler, such as nsys, ncu or PyTorch's."
    if not any(entries["flushed"] for entries in processes):
        return _NEVER_FLUSHED
    if nvtx_range and not any(map(_is_marked, processes)):
        names = sorted({seen["name"] for entries in processes for seen in entries["range"]})
        has = f"Its ranges include: {', '.join(names)}." if names else "It has no NVTX ranges."
        return f"workload.range={nvtx_range}: the program never entered a range of that name. {has}"
    if any(call["kind"] == "launch" for entries in processes for call in entries["call"]):
        return (
            "The program launched kernels, but none was seen to finish. Synchronise before it ends, and turn "
            "off any profiler of its own, such as torch.profiler."
        )
    if nvtx_range:
        return f"The program launched no kernel within the NVTX range {nvtx_range}."
    where = " between cudaProfilerStart and Stop" if any(map(_is_marked, processes)) else ""
    return f"The program launched no kernel{where}, so there is nothing to predict."


def _timeline(entries: Entries, device: int, clocks: Readings) -> Timeline:
    gpu = next(entry for entry in entries["device"] if entry["ordinal"] == device)
    card = _card(gpu)
    rows = [row for kind in _WORK_KINDS for row in entries[kind] if row["device"] == device and _has_run(row)]
    raw_calls = {call["id"]: call for call in entries["call"]}
    for row in rows:  # The GPU itself, or a call that is not watched, issued these.
        unseen = {"kind": "launch", "start": row["start"], "end": row["start"], "stream": 0, "event": 0}
        raw_calls.setdefault(row["call"], unseen)
    order = sorted(raw_calls, key=lambda call: raw_calls[call]["start"])
    place, origin = {call: number for number, call in enumerate(order)}, raw_calls[order[0]]["start"]
    later_spans = [span["start"] for span in entries["span"][1:]]
    events: dict[int, int] = {0: 0}
    calls = [
        Call(
            call["kind"],
            call["start"] - origin,
            call["end"] - origin,
            bisect_right(later_spans, call["start"]),
            call["stream"],
            events.setdefault(call["event"], len(events)),
        )
        for call in map(raw_calls.__getitem__, order)
    ]
    kernels: dict[Kernel, int] = {}
    work = [
        Work(
            row["op"],
            place[row["call"]],
            row["stream"],
            row["start"] - origin,
            row["end"] - origin,
            kernels.setdefault(_kernel(row, entries, card), len(kernels)) if row["op"] == "kernel" else 0,
            row.get("bytes", 0),
            bool(row.get("pageable")),
        )
        for row in sorted(rows, key=lambda row: (place[row["call"]], row["start"]))
    ]
    last = entries["flushed"][-1]
    legacy, blocking = (
        [stream["id"] for stream in entries["stream"] if stream["flag"] == flag]
        for flag in (_LEGACY_STREAM, _BLOCKING_STREAM)
    )
    marked, warmed = _is_marked(entries), bool(last["launches_before"])
    timeline = Timeline(
        card, list(kernels), calls, work, marked, warmed, last["peak_bytes"], 0, legacy, blocking
    )
    clock = clock_under_load(clocks.get(gpu["uuid"], []), lambda time: timeline.is_busy(time - origin))
    return replace(timeline, clock_mhz=clock)


def _card(entry: dict[str, Any]) -> Device:
    # Data moves on both edges of the memory clock.
    gb_per_second = round(entry["memory_clock_khz"] * 2 * entry["bus_bits"] / 8e6)
    capability = 10 * entry["major"] + entry["minor"]
    clock_mhz = entry["clock_khz"] // 1000
    return Device(entry["name"], capability, entry["sm_count"], clock_mhz, entry["l2_bytes"], gb_per_second)


def _kernel(row: dict[str, Any], entries: Entries, card: Device) -> Kernel:
    names = entries["name"][row["name"]]
    x, y, z = (max(1, extent) for extent in row["cluster"])
    return Kernel(
        name=names["name"],
        mangled_name=names["mangled"],
        grid=tuple(row["grid"]),
        block=tuple(row["block"]),
        cluster=(x, y, z),
        registers=row["registers"],
        shared_bytes=row["shared_bytes"],
        compute_capability=card.compute_capability,
    )

"""Turns a raw recording into a trace: a kernel file for each launch, then the index."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner.errors import InputError
from runner.tracer.build import Report, rebuilder_library
from runner.tracer.ncu.counts import Counts
from runner.tracer.rebuild.rebuilder import Rebuilder, Rebuilt, Source
from runner.tracer.recording.journal import Journal, RecordedLaunch
from runner.tracer.sass.code import Code
from runner.tracer.sass.cubin import Cubin
from runner.tracer.sass.disassembly import Function, disassemble
from runner.traces import Device, Kernel, Launch, Trace, write_index
from runner.traces.notes import name_launches

# Gives the counts of some launches, by id, or raises an InputError that says why it cannot.
CountSource = Callable[[Sequence[RecordedLaunch]], Mapping[int, Counts]]

_WORKERS = min(16, len(os.sched_getaffinity(0)))
_TOLERANCE = 0.02


def assemble(
    journal: Journal,
    folder: Path,
    count: CountSource,
    program: Sequence[str],
    notes: Sequence[str],
    report: Report,
) -> Trace:
    rebuilder = Rebuilder(rebuilder_library(report))
    launches = journal.finished
    findings: dict[str, list[int]] = defaultdict(list)  # the launches that each applies to
    by_cubin = defaultdict(list)
    for launch in launches:
        by_cubin[launch.cubin].append(launch)
    with ThreadPoolExecutor(_WORKERS) as pool:
        try:
            # Submitted first, so that a rebuild never waits for one that has no thread.
            sources = {cubin: pool.submit(_sources, journal, group) for cubin, group in by_cubin.items()}

            def rebuild(
                launch: RecordedLaunch, counts: Counts | None, first: bool
            ) -> Rebuilt | InputError | None:
                try:
                    source = sources[launch.cubin].result()[launch.id]
                    return rebuilder.rebuild(source, folder / Launch(launch.id).file_name, counts, first)
                except InputError as error:
                    return error

            results = dict(pool.map(lambda launch: (launch.id, rebuild(launch, None, True)), launches))
            deferred = [launch for launch in launches if results[launch.id] is None]
            counts, why_not = _counts_of(deferred, count)
            results.update(pool.map(lambda one: (one.id, rebuild(one, counts.get(one.id), False)), deferred))
        finally:
            rebuilder.cancelled.set()
            pool.shutdown(cancel_futures=True)

    for launch_id, result in results.items():
        for finding in _findings(result, why_not):
            findings[finding].append(launch_id)
    rebuilt = {launch_id for launch_id, result in results.items() if isinstance(result, Rebuilt)}
    if not rebuilt:
        raise InputError(str(results[launches[0].id]))
    commands = [item for item in journal.commands if not isinstance(item, Launch) or item.id in rebuilt]
    device = journal.devices.get(launches[0].device, Device())
    notes = [*notes, *(f"{name_launches(ids)}: {finding}" for finding, ids in findings.items())]
    return write_index(folder, commands, device, program, notes)


def _counts_of(launches: Sequence[RecordedLaunch], count: CountSource) -> tuple[Mapping[int, Counts], str]:
    """The counts, and why any launch that lacks them does."""
    try:
        return count(launches) if launches else {}, "The second run did not repeat the launch."
    except InputError as error:
        return {}, str(error)


def _findings(result: Rebuilt | InputError | None, why_no_counts: str) -> list[str]:
    if not isinstance(result, Rebuilt):
        return [f"left out. {result}"]
    findings = [f"the kernel {gap}." for gap in result.gaps]
    if result.wants_counts and not result.was_counted:
        findings.append(
            "where the events leave the path open, the shortest was taken, so a loop without memory accesses "
            f"may be far too short. There are no execution counts to go by. {why_no_counts}"
        )
    elif abs(result.excess) > _TOLERANCE:
        findings.append(
            f"the trace's warp instructions differ from the second run's by {result.excess:+.0%}. Its path "
            "depends on timing or on data that changed, or it could not be inferred closely."
        )
    return findings


def _sources(journal: Journal, launches: Sequence[RecordedLaunch]) -> dict[int, Source]:
    """For launches from one module. Library modules are large, so each function is disassembled once."""
    addresses = journal.functions.get(launches[0].cubin, {})
    names = list(dict.fromkeys(launch.mangled_name for launch in launches))
    cubin = Cubin(journal.folder / launches[0].cubin)
    functions = disassemble(cubin, names)
    codes = {name: Code(_with_callees(name, functions, cubin, addresses)) for name in names}
    return {
        launch.id: Source(
            _header(launch, cubin),
            codes[launch.mangled_name],
            addresses | {launch.mangled_name: launch.pc},
            journal.events_of(launch),
            launch.blocks,
            journal.variables_of(launch),
        )
        for launch in launches
    }


def _with_callees(
    kernel: str, functions: dict[str, Function], cubin: Cubin, loaded: Mapping[str, int]
) -> list[Function]:
    """The kernel and what it may call. `functions` gains those that had to be disassembled."""
    names = [kernel]
    for name in names:
        if name not in functions:
            functions |= disassemble(cubin, [other for other in names if other not in functions])
        if name not in functions:
            raise InputError(f"nvdisasm shows no code for {name} in {cubin.path}.")
        for line in functions[name].lines:
            if line.name == "CALL":
                callees = loaded if line.operands else line.targets  # A register may hold any function.
                names += [callee for callee in callees if callee in loaded and callee not in names]
    return [functions[name] for name in names]


def _header(launch: RecordedLaunch, cubin: Cubin) -> Kernel:
    resources = cubin.resources(launch.mangled_name)
    return Kernel(
        name=launch.name,
        mangled_name=launch.mangled_name,
        grid=launch.grid,
        block=launch.block,
        cluster=launch.cluster,
        registers=resources.registers,
        shared_bytes=resources.static_shared_bytes + launch.dynamic_shared_bytes,
        local_bytes=resources.local_bytes,
        compute_capability=cubin.compute_capability,
        ran_before=launch.ran_before,
    )

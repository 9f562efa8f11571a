"""`workload=simulation`: replays a trace on a model of a GPU. See docs/simulation.md."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import runner
from runner.simulator import METRICS, Arch, KernelResult, Simulator
from runner.simulator.presets import corrections
from runner.traces import Copy, KernelFile, Launch, Memset, Trace
from runner.workloads.simulation import details, planning, validation
from runner.workloads.simulation.caveats import KernelCaveats, describe_setup
from runner.workloads.simulation.options import Options
from runner.workloads.simulation.totals import ProgramTotals

_HEADLINE = (
    "program_time",
    "program_cycles",
    "cycles",
    "hardware_cycles",
    "cycles_error",
    "kernel_time",
    "warp_instructions",
    "ipc",
    "occupancy",
    "l1_hit_rate",
    "l2_hit_rate",
    "dram_read_bytes",
)
_BY_ALLOCATION = (
    "l1_read_sectors",
    "l1_read_hits",
    "l2_read_sectors",
    "l2_read_hits",
    "l2_write_sectors",
    "dram_read_bytes",
    "dram_write_bytes",
)


@runner.register(
    "simulation",
    Options,
    uses=["threads"],
    needs_gpu=planning.needs_gpu,
    exclusive=False,
    check=planning.check,
    groups={
        "arch": runner.ConfigGroup(Arch, default="auto", choose=planning.choose_arch, correct=corrections)
    },
    inputs=planning.input_files,
    device_label="simulated",
    ignores=lambda options: ["workload.counts"] if options.app is None else [],
    headline=_HEADLINE,
    selectors=["workload.validate"],
)
def simulation(options: Options, job: runner.Job) -> None:
    """Replay a program's trace on a cycle-level model of a GPU."""
    app = options.program
    if app:
        job.progress(0, 1, "tracing")
    path = app.trace(report=partial(_tracing, job)) if app else options.stored_trace
    assert path is not None
    trace, launches = planning.open_selected(path, options.selection)
    describe_setup(job, options, job.groups["arch"], trace, launches)
    hardware = validation.hardware_counters(options, trace, job) if options.validate else None

    caveats = KernelCaveats(job.groups["arch"], trace)
    totals = ProgramTotals(planning.labels_of(trace, launches))
    try:
        counts = planning.survey_of(path, options.selection).instructions  # known since the job was planned
        sizes = {launch.id: counts.get(launch.id, 0) for launch in launches}
        with details.asked_for(options, job) as extras:
            for launch, kernel, result, microseconds in _replay(trace, sizes, options, job, totals):
                case: dict[str, Any] = {"kernel_id": launch.id, "kernel": kernel.header.name}
                case["approximate"] = True if options.run_ahead else None
                _record(job, result, not options.run_ahead, case)
                job.record("exact_share", kernel.totals.exact_share, unit="ratio", exact=True, **case)
                job.record("simulation_time", microseconds, unit="us", better=None, **case)
                metrics = result.metrics
                if hardware:
                    measured = hardware.of(launch.id, kernel.header)
                    validation.record_hardware(job, measured, metrics["cycles"], case)
                    metrics = metrics | {"hardware_cycles": measured.metrics()["cycles"]}
                totals.add(launch.id, kernel.header.name, metrics, result.verdict.sentence)
                caveats.add(launch, kernel, result)
                for extra in extras:
                    extra.add(launch.id, kernel, result)
    except runner.InputError as error:
        job.fail(str(error))  # Unlike raising, this keeps the kernels that finished.
    else:
        totals.report(job, is_selection=bool(options.kernels), approximate=bool(options.run_ahead))
        for extra in extras:
            extra.report(totals.labels())
    caveats.report(job)


def _replay(
    trace: Trace, sizes: dict[int, int], options: Options, job: runner.Job, totals: ProgramTotals
) -> Iterator[tuple[Launch, KernelFile, KernelResult, float]]:
    """Each launch in `sizes`, with its result and the microseconds that the host took for it."""
    simulator = Simulator(job.groups["arch"], job.threads, options.run_ahead, options.memory_only)
    run = partial(simulator.run, by_instruction=options.by_instruction, over_time=options.over_time)
    done, total = 0, sum(sizes.values())
    launches = [launch for launch in trace.launches if launch.id in sizes]
    kernels = simulator.expect(trace, launches)
    for command in trace.commands[: trace.commands.index(launches[-1]) + 1 if options.kernels else None]:
        if not isinstance(command, Launch):
            microseconds = simulator.apply(command, write_back=options.copies_write_back)
            if isinstance(command, Copy | Memset) and not options.kernels:
                totals.add_copy(command, microseconds)
        elif command.id in sizes:
            if options.flush_caches:
                simulator.flush()
            started = time.perf_counter()
            kernel = next(kernels)
            result = run(kernel, _progress(job, command, done, sizes[command.id], total))
            yield command, kernel, result, (time.perf_counter() - started) * 1e6
            done += sizes[command.id]


def _record(job: runner.Job, result: KernelResult, exact: bool, case: dict[str, Any]) -> None:
    for name, value in result.metrics.items():
        unit, better = METRICS[name]
        job.record(name, value, unit=unit, better=better, exact=exact, timer=None, **case)
    for name, count in (result.policy_counts or {}).items():
        job.record(name, count, unit="count", exact=exact, **case)
    limit, share, verdict = result.verdict
    job.record("limit_of_peak", share, unit="ratio", exact=exact, limit=limit, verdict=verdict, **case)
    # Under other names, so that summing a metric over a run counts nothing twice.
    for allocation, traffic in sorted(result.allocations.items()):
        for name in _BY_ALLOCATION:
            job.record(
                f"allocation_{name}",
                traffic[name],
                unit=METRICS[name][0],
                exact=exact,
                allocation=allocation,
                **case,
            )


def _progress(
    job: runner.Job, launch: Launch, done: int, size: int, total: int
) -> Callable[[int, int], None]:
    def report(blocks: int, all_blocks: int) -> None:
        job.progress(done + size * blocks / max(all_blocks, 1), total, f"kernel {launch.id}")

    report(0, 1)
    return report


def _tracing(job: runner.Job, message: str) -> None:
    job.note(message.replace("--no-counts", "workload.counts=false"))

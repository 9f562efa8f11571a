"""The VMM workload. life_cycle.py has the calls and their order; this file has what is recorded."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

import runner
from runner.device import Device, nvrtc_version
from runner.timing import CallError, CallProgram, nothing
from runner.units import format_size, round_up
from runner.workloads.vmm.conditions import allow_many_open_files, create_context, hold_mappings, kept_busy
from runner.workloads.vmm.life_cycle import GPU_CALLS, HOST_CALLS, LifeCycle, Range, Script, life_cycle_on

MAX_CHUNKS = 65_536
MAX_LIVE_MAPPINGS = 100_000
MAX_CHUNK_SAMPLES = 100_000_000
MEANINGS = {"clock_overhead": ("us", None), "throughput": ("1/s", "higher")}


@dataclass
class Options:
    chunk: runner.Size | None = None  # build each size from allocations of this many bytes
    live_mappings: int = 0  # hold this many other mappings meanwhile
    context_per_thread: bool = False
    busy: bool = False  # keep a kernel running meanwhile


def check(options: Options, settings: runner.Settings) -> None:
    if settings.gpu and not settings.gpu.has_vmm:
        raise runner.InputError(
            f"{settings.gpu.name} has no virtual memory management. Choose another device."
        )
    if settings.device == "host" and (options.busy or options.context_per_thread):
        raise runner.InputError(
            "workload.busy and workload.context_per_thread need a GPU; this runs on the host."
        )
    if not 0 <= options.live_mappings <= MAX_LIVE_MAPPINGS:
        raise runner.InputError(
            f"workload.live_mappings={options.live_mappings}: use 0 to {MAX_LIVE_MAPPINGS:,}."
        )
    if options.chunk == 0:
        raise runner.InputError("workload.chunk=0: give a size above 0, or null for one allocation.")
    counts = [-(-size // options.chunk) for size in settings.sizes] if options.chunk else [1]
    if (
        max(counts) > MAX_CHUNKS
        or sum(counts) * (settings.iters or 1) * (settings.threads or 1) > MAX_CHUNK_SAMPLES
    ):
        raise runner.InputError(
            f"workload.chunk={options.chunk} makes up to {max(counts):,} chunks. The limits are "
            f"{MAX_CHUNKS:,} for a size, and {MAX_CHUNK_SAMPLES:,} over all iterations. "
            "Use larger chunks or fewer iters."
        )
    if options.busy and settings.gpu:
        nvrtc_version()


@runner.register("vmm", Options, check=check, api_metrics=GPU_CALLS + HOST_CALLS)
def vmm(options: Options, job: runner.Job) -> None:
    """Latency of CUDA's virtual memory calls, or of the operating system's on the host."""
    granularity = job.device.granularity(job.granularity)
    life_cycle = life_cycle_on(job.device, job.granularity)
    allow_many_open_files()
    for done, requested in enumerate(job.sizes):
        job.progress(done, len(job.sizes), format_size(requested))
        size = round_up(requested, granularity)
        chunk = min(size, round_up(options.chunk or size, granularity))
        try:
            measured = measure(life_cycle, size, chunk, options, job)
            verify(life_cycle, size, chunk, job.device)
        except CallError as error:
            job.fail(f"At size {format_size(size)} ({size} bytes), {error}.")
            continue
        case: dict[str, Any] = {
            "size_bytes": size,
            "requested_bytes": requested,
            "chunk_bytes": options.chunk and chunk,
        }
        for metric, samples in measured.items():
            unit, better = MEANINGS.get(metric, ("us", "lower"))
            job.record(metric, samples, unit=unit, better=better, timer="native", **case)


def measure(
    life_cycle: LifeCycle, size: int, chunk: int, options: Options, job: runner.Job
) -> dict[str, Any]:
    program = CallProgram(job.device)
    if options.context_per_thread:
        create_context(program, job.gpu)
    hold_mappings(program, life_cycle, options.live_mappings, job)

    memory, script = Range(program, size, chunk), Script(program, timed=True)
    program.call(nothing()(), timed="clock_overhead")
    life_cycle.query(script, program.slot())
    build_begins = len(script.timers)
    life_cycle.build(script, memory)
    build_ends = len(script.timers)
    life_cycle.tear_down(script, memory)
    with kept_busy(job.gpu) if options.busy else nullcontext():
        timings = job.time(program)

    measured: dict[str, Any] = {}
    for api in dict.fromkeys(api for api, _ in script.timers):
        calls = [timings[timer] for name, timer in script.timers if name == api]
        measured[api] = calls[0] if len(calls) == 1 else np.stack(calls, axis=-1).reshape(job.threads, -1)
    if options.chunk:
        measured["build"] = sum(timings[timer] for _, timer in script.timers[build_begins:build_ends])
        measured["tear_down"] = sum(timings[timer] for _, timer in script.timers[build_ends:])
    measured["clock_overhead"] = timings["clock_overhead"]
    measured["throughput"] = job.threads * job.iters / timings.wall_microseconds * 1e6
    return measured


def verify(life_cycle: LifeCycle, size: int, chunk: int, device: Device) -> None:
    """Write a different word at each end of each chunk, then read them all back."""
    program = CallProgram(device)
    memory = Range(program, size, chunk)
    places = [chunk.start + offset for chunk in memory.chunks for offset in (0, chunk.length - 8)]
    written = np.random.default_rng().integers(1, 1 << 63, (len(places), 1), np.uint64)
    read = np.zeros_like(written)
    life_cycle.build(Script(program), memory)
    for place, word in zip(places, written, strict=True):
        program.call(life_cycle.write(place, word, word.nbytes))
    for place, word in zip(places, read, strict=True):
        program.call(life_cycle.read(word, place, word.nbytes))
    program.run()
    if not np.array_equal(read, written):
        raise RuntimeError(f"mapped memory of {format_size(size)} did not read back what was written to it")

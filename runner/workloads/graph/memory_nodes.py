"""The memory_nodes scenario: one computation with three stream-ordered allocations, run in six ways."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner import Job
from runner.device import Gpu, call, cu
from runner.timing import CallProgram, PerThread, Timings, driver
from runner.workloads.graph.kernels import launch_kernel
from runner.workloads.graph.options import Options, Variant, chosen
from runner.workloads.graph.resources import Resources
from runner.workloads.graph.squares import (
    Squares,
    build_freeing_graph,
    build_graph,
    describe_pool,
    submit_to_streams,
)
from runner.workloads.graph.steps import DOT_FLAGS, begin_capture, launch, synchronize

_NEVER_RELEASE = (1 << 64) - 1
_PEAKS = {"peak_used_bytes": "USED_MEM_HIGH", "peak_reserved_bytes": "RESERVED_MEM_HIGH"}


def run(options: Options, job: Job) -> None:
    variants = chosen(options.variant, Variant)
    random = np.random.default_rng()  # unseeded, so that no earlier run can have left the right answer
    for done, variant in enumerate(variants):
        job.progress(done, len(variants), variant)
        with Resources(job.gpu, job.threads) as resources:
            measure(options, job, resources, variant, random)


def measure(
    options: Options, job: Job, resources: Resources, variant: str, random: np.random.Generator
) -> None:
    reset_graph_memory(job.gpu)
    resources.callback(cu.cuDeviceGraphMemTrim, job.gpu.handle)
    pool = create_pool(resources, options.keep_pool_memory)
    stream = resources.streams()
    outlives = variant.startswith("free_")
    threads = [Squares(resources, options.elements, outlives) for _ in range(job.threads)]

    program = CallProgram(job.gpu)
    with program.span("end_to_end"):
        if variant == "streams":
            with program.span("launch"):
                submit_to_streams(program, resources, threads, stream, pool)
        else:
            if variant == "captured":
                graphs = capture(resources, threads, stream, pool)
            else:
                graphs = [build_graph(resources, thread) for thread in threads]
            if options.dot:
                call(
                    cu.cuGraphDebugDotPrint, graphs[0], os.fsencode(job.folder / f"{variant}.dot"), DOT_FLAGS
                )
            if outlives:
                launch_check_and_free(program, resources, threads, graphs, stream, variant)
            else:
                launch(program, instantiate(resources, graphs), stream, timed="launch")
        synchronize(program, stream)

    def run_and_verify(iters: int, warmup: int) -> Timings:
        for thread in threads:
            thread.prepare(random)
        times = program.run(iters, warmup, job.threads, job.cpus)
        for thread in threads:
            thread.verify(variant, warmup + iters)
        return times

    first, times = run_and_verify(1, 0), run_and_verify(job.iters, job.warmup)
    run_and_verify(1, 0)  # the timed launches share one input, which would hide a race between them

    case: dict[str, Any] = {"variant": variant}
    if variant == "streams":
        case["keep_pool_memory"] = options.keep_pool_memory
    for metric, values in {**times, "first_end_to_end": first["end_to_end"]}.items():
        job.record(metric, values, unit="us", **case)
    reused = [[thread.result.item() == thread.input.item()] for thread in threads]
    job.record("address_reused", reused, unit="ratio", **case)
    for metric, attribute in _PEAKS.items():
        peak = pool_peak(pool, attribute) if variant == "streams" else graph_peak(job.gpu, attribute)
        job.record(metric, peak, unit="B", better="lower", **case)


def launch_check_and_free(
    program: CallProgram,
    resources: Resources,
    threads: Sequence[Squares],
    graphs: Sequence[Any],
    stream: PerThread,
    variant: str,
) -> None:
    """The launch leaves the result allocated. A kernel checks it, and the variant says how it is freed."""
    result = program.slot(PerThread(thread.result.item() for thread in threads))
    launch_graph = driver("cuGraphLaunch")(instantiate(resources, graphs), stream)
    program.acquire(result, launch_graph, release=driver("cuMemFreeAsync")(result, stream), timed="launch")
    launch_kernel(program, [thread.compare for thread in threads], stream)
    if variant == "free_sync":
        synchronize(program, stream)  # cuMemFree does not wait for stream-ordered memory
        program.release(result, driver("cuMemFree")(result), timed="free")
    elif variant == "free_async":
        program.release(result, timed="free")
    else:
        freeing = instantiate(resources, [build_freeing_graph(resources, thread) for thread in threads])
        program.release(result, driver("cuGraphLaunch")(freeing, stream), timed="free")


def capture(resources: Resources, threads: Sequence[Squares], stream: PerThread, pool: Any) -> list[Any]:
    program = CallProgram(resources.gpu)
    graph = program.slot()
    begin_capture(program, stream)
    submit_to_streams(program, resources, threads, stream, pool)
    program.call(driver("cuStreamEndCapture")(stream, graph.out))
    outcome = program.run(threads=len(threads))
    handles = [cu.CUgraph(outcome.value(graph, thread)) for thread in range(len(threads))]
    return [resources.own(handle, cu.cuGraphDestroy) for handle in handles]


def instantiate(resources: Resources, graphs: Sequence[Any]) -> PerThread:
    return PerThread(
        resources.own(call(cu.cuGraphInstantiate, graph, 0), cu.cuGraphExecDestroy) for graph in graphs
    )


def create_pool(resources: Resources, keep_memory: bool) -> Any:
    """A private pool leaves the device's default one as it was."""
    properties = describe_pool(cu.CUmemPoolProps(), resources.gpu.ordinal)
    pool = resources.own(call(cu.cuMemPoolCreate, properties), cu.cuMemPoolDestroy)
    threshold = cu.cuuint64_t(_NEVER_RELEASE if keep_memory else 0)
    call(cu.cuMemPoolSetAttribute, pool, cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, threshold)
    return pool


def reset_graph_memory(gpu: Gpu) -> None:
    call(cu.cuDeviceGraphMemTrim, gpu.handle)
    for attribute in _PEAKS.values():
        call(cu.cuDeviceSetGraphMemAttribute, gpu.handle, _graph_attribute(attribute), cu.cuuint64_t(0))


def graph_peak(gpu: Gpu, attribute: str) -> int:
    return int(call(cu.cuDeviceGetGraphMemAttribute, gpu.handle, _graph_attribute(attribute)))


def pool_peak(pool: Any, attribute: str) -> int:
    which = getattr(cu.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{attribute}")
    return int(call(cu.cuMemPoolGetAttribute, pool, which))


def _graph_attribute(name: str) -> Any:
    return getattr(cu.CUgraphMem_attribute, f"CU_GRAPH_MEM_ATTR_{name}")

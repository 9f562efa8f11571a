"""The update scenario: point a chain's nodes at another source, launch it, and verify."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner import Job
from runner.device import MissingCall
from runner.timing import CallProgram, Steps, Timings
from runner.workloads.graph.chain import ALTERNATING, ORIGINAL, Chain
from runner.workloads.graph.options import Options, Strategy, chosen
from runner.workloads.graph.resources import Resources
from runner.workloads.graph.steps import DeviceTimer, Graph, launch, save_dot, synchronize
from runner.workloads.graph.strategies import STRATEGIES, copy_table
from runner.workloads.graph.topology import topology

FRESH_GRAPHS = 5  # each gives one sample of first_update


def run(options: Options, job: Job) -> None:
    cases = list(product(job.sizes, chosen(options.strategy, Strategy)))
    for done, (size, strategy) in enumerate(cases):
        job.progress(done, len(cases), strategy)
        try:
            with Resources(job.gpu, job.threads) as resources:
                measure(options, job, resources, size, strategy)
        except MissingCall as reason:
            job.skip(f"The strategy {strategy} was skipped: {reason}.")


def measure(options: Options, job: Job, resources: Resources, size: int, strategy: str) -> None:
    chain = Chain(resources, options.nodes, options.fraction, size, indirect=strategy == "indirection")
    dot = job.folder / f"{strategy}-{size}.dot" if options.dot else None
    times = time_updates(job, chain, strategy, dot)
    case: dict[str, Any] = {"strategy": strategy, "size_bytes": size}
    for metric, values in {
        **times,
        "update_per_node": times["update"] / len(chain.updated),
        "update_and_launch": times["update"] + times["next_launch"],
        "first_update": time_first_updates(job, chain, strategy)["update"],
        "device_time": time_on_device(job, resources, chain, strategy),
    }.items():
        job.record(metric, values, unit="us", timer="native", **case)
    job.record("updated_nodes", len(chain.updated), unit="count", exact=True, **case)


def time_updates(job: Job, chain: Chain, strategy: str, dot: Path | None) -> Timings:
    program = CallProgram(job.gpu)
    graph = Graph(program, chain.nodes)
    put_to_use(program.setup, graph, chain)
    update_and_launch(program, graph, chain, strategy)
    if dot:
        save_dot(program.teardown, graph.handle, dot, job.threads)
    times = job.time(program)
    chain.verify(strategy, ALTERNATING, job.warmup + job.iters)
    return times


def time_first_updates(job: Job, chain: Chain, strategy: str) -> Timings:
    program = CallProgram(job.gpu)
    graph = Graph(program, chain.nodes)
    put_to_use(program, graph, chain)
    update_and_launch(program, graph, chain, strategy)
    graph.destroy(program)
    iterations = min(job.iters, FRESH_GRAPHS)
    times = program.run(iterations, 0, job.threads, job.cpus)
    chain.verify(strategy, ALTERNATING, iterations)
    return times


def time_on_device(job: Job, resources: Resources, chain: Chain, strategy: str) -> NDArray[np.float64]:
    """A pass of its own, because further launches between two updates make the updates a tenth slower."""
    program = CallProgram(job.gpu)
    graph, timer = Graph(program, chain.nodes), DeviceTimer(resources, job)
    put_to_use(program.setup, graph, chain)
    timer.measure(program, graph.executable, chain.stream)
    job.time(program)
    chain.verify(strategy, ORIGINAL, job.warmup + job.iters)
    return timer.microseconds


def put_to_use(steps: Steps, graph: Graph, chain: Chain) -> None:
    """Build the chain on its original source and launch it, so that no update pays for the first launch."""
    chain.want(steps, ORIGINAL)
    if chain.indirect:
        copy_table(steps, graph, chain)
    graph.build(steps, topology("chain", chain.nodes), chain.kernel_node_params)
    graph.instantiate(steps)
    launch(steps, graph.executable, chain.stream)
    synchronize(steps, chain.stream)


def update_and_launch(steps: Steps, graph: Graph, chain: Chain, strategy: str) -> None:
    chain.want(steps, ALTERNATING)
    with steps.span("end_to_end"):
        with steps.span("update"):
            STRATEGIES[strategy](steps, graph, chain)
        launch(steps, graph.executable, chain.stream, timed="next_launch")
        synchronize(steps, chain.stream)

"""The update scenario: point a chain's nodes at another source, launch it, and verify."""

from itertools import product

from runner import Job
from runner.device import MissingCall
from runner.timing import CallProgram, Timings
from runner.timing.program import Steps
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
    device_timer = DeviceTimer(resources, job)

    program = CallProgram(job.gpu)
    graph = Graph(program, options.nodes)
    put_to_use(program.setup, graph, chain)
    update_and_launch(program, graph, chain, strategy)
    device_timer.measure(program, graph.executable, chain.stream)
    if options.dot:
        save_dot(program.teardown, graph.handle, job.folder / f"{strategy}-{size}.dot", job.threads)
    times = job.time(program)
    chain.verify(strategy, job.warmup + job.iters)

    for metric, values in {
        **times,
        "update_per_node": times["update"] / len(chain.updated),
        "update_and_launch": times["update"] + times["next_launch"],
        "first_update": time_fresh_graphs(job, chain, strategy)["update"],
        "device_time": device_timer.microseconds,
    }.items():
        job.record(metric, values, unit="us", timer="native", strategy=strategy, size_bytes=size)
    job.record(
        "updated_nodes", len(chain.updated), unit="count", exact=True, strategy=strategy, size_bytes=size
    )


def time_fresh_graphs(job: Job, chain: Chain, strategy: str) -> Timings:
    program = CallProgram(job.gpu)
    graph = Graph(program, chain.nodes)
    put_to_use(program, graph, chain)
    update_and_launch(program, graph, chain, strategy)
    graph.destroy(program)
    iterations = min(job.iters, FRESH_GRAPHS)
    times = program.run(iterations, 0, job.threads, job.cpus)
    chain.verify(strategy, iterations)
    return times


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

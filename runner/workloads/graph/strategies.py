"""The ways to make an instantiated chain read the sources that it should."""

from collections.abc import Callable

from runner.device import cu
from runner.timing import PerThread, Steps, driver, libc
from runner.workloads.graph.chain import Chain
from runner.workloads.graph.kernels import WORD_BYTES, params_by_node
from runner.workloads.graph.steps import Graph


def set_node_params(steps: Steps, graph: Graph, chain: Chain) -> None:
    set_params = driver("cuGraphExecNodeSetParams")
    params = params_by_node(thread.kernel.node_params for thread in chain.threads)
    for node in chain.updated:
        steps.call(set_params(graph.executable, graph.nodes[node], params[node]))


def set_kernel_node_params(steps: Steps, graph: Graph, chain: Chain) -> None:
    set_params = driver("cuGraphExecKernelNodeSetParams")
    for node in chain.updated:
        steps.call(set_params(graph.executable, graph.nodes[node], chain.kernel_node_params[node]))


def edit_and_update(steps: Steps, graph: Graph, chain: Chain) -> None:
    _edit(steps, graph, chain)
    outcome = PerThread(cu.CUgraphExecUpdateResultInfo() for _ in chain.threads)
    steps.call(driver("cuGraphExecUpdate")(graph.executable, graph.handle, outcome))


def edit_and_reinstantiate(steps: Steps, graph: Graph, chain: Chain) -> None:
    _edit(steps, graph, chain)
    steps.release(graph.executable)
    graph.instantiate(steps)


def copy_table(steps: Steps, graph: Graph, chain: Chain) -> None:
    size = chain.nodes * WORD_BYTES
    wanted = PerThread(thread.wanted for thread in chain.threads)
    host_table = PerThread(thread.host_table for thread in chain.threads)
    device_table = PerThread(thread.device_table for thread in chain.threads)
    steps.call(libc("memcpy", "never")(host_table, wanted, size))
    steps.call(driver("cuMemcpyHtoDAsync")(device_table, host_table, size, chain.stream))


def _edit(steps: Steps, graph: Graph, chain: Chain) -> None:
    set_params = driver("cuGraphKernelNodeSetParams")
    for node in chain.updated:
        steps.call(set_params(graph.nodes[node], chain.kernel_node_params[node]))


STRATEGIES: dict[str, Callable[[Steps, Graph, Chain], None]] = {
    "cuGraphExecNodeSetParams": set_node_params,
    "cuGraphExecKernelNodeSetParams": set_kernel_node_params,
    "cuGraphExecUpdate": edit_and_update,
    "reinstantiate": edit_and_reinstantiate,
    "indirection": copy_table,
}

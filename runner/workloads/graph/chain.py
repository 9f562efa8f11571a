"""The update scenario's subject: a chain of copy kernels whose source can be changed and checked."""

import numpy as np
from numpy.typing import NDArray

from runner.timing import ByIteration, PerThread, Steps, libc
from runner.workloads.graph.kernels import WORD_BYTES, Kernel, addresses, load, params_by_node
from runner.workloads.graph.resources import Resources, download, pinned, upload
from runner.workloads.graph.verification import expect_equal

_BYTES_PER_KERNEL_THREAD = 16

# Updates alternate between two sources and never return to the original, so a node that was left out
# cannot end up right by chance.
ORIGINAL = [0]
ALTERNATING = [1, 2]


def spread(nodes: int, fraction: float) -> list[int]:
    """That share of the nodes, evenly spaced. The last is always one: its copy is the one that stays."""
    count = max(1, round(nodes * fraction))
    return [(step + 1) * nodes // count - 1 for step in range(count)]


def source_contents(size: int, source: int) -> NDArray[np.uint8]:
    """Random bytes. Any two sources differ in every byte."""
    contents = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
    contents += source
    return contents


class ThreadChain:
    """One thread's buffers and kernels."""

    def __init__(
        self, resources: Resources, nodes: int, updated: list[int], size: int, indirect: bool
    ) -> None:
        self.size = size
        self.sources = [resources.allocate(size) for _ in ORIGINAL + ALTERNATING]
        for source, address in enumerate(self.sources):
            upload(address, source_contents(size, source))
        self.destination = resources.allocate(size)
        self.receipts = resources.allocate(nodes * WORD_BYTES)

        # tables[source] is what each node reads after an update to that source.
        self.tables = np.full((len(self.sources), nodes), self.sources[0], np.uint64)
        self.tables[:, updated] = np.array(self.sources, np.uint64)[:, None]
        self.wanted = self.tables[0].copy()
        self.host_table = pinned(nodes, np.uint64)
        self.device_table = resources.allocate(nodes * WORD_BYTES)

        self.kernel = Kernel(
            load(resources.gpu, "copy_indirect" if indirect else "copy"),
            -(-size // _BYTES_PER_KERNEL_THREAD),
            addresses(self.device_table, nodes) if indirect else self.wanted,
            self.destination,
            size,
            addresses(self.receipts, nodes),
            nodes=nodes,
        )

    def verify(self, case: str, source: int) -> None:
        receipts = download(self.receipts, len(self.wanted), np.uint64)
        expect_equal(case, "nodes read the wrong source", receipts, self.tables[source])
        copied = download(self.destination, self.size, np.uint8)
        expect_equal(case, "copied bytes are wrong", copied, source_contents(self.size, source))


class Chain:
    """The chains of all threads, as the arguments of a call program."""

    def __init__(self, resources: Resources, nodes: int, fraction: float, size: int, indirect: bool) -> None:
        self.nodes = nodes
        self.indirect = indirect
        self.updated = spread(nodes, fraction)
        self.threads = [
            ThreadChain(resources, nodes, self.updated, size, indirect) for _ in range(resources.threads)
        ]
        self.stream = resources.streams()
        self.kernel_node_params = params_by_node(thread.kernel.kernel_node_params for thread in self.threads)

    def want(self, steps: Steps, sources: list[int]) -> None:
        """Decide, on the host alone, what the nodes should read: the next of `sources` in each iteration."""
        wanted = PerThread(thread.wanted for thread in self.threads)
        tables = PerThread(
            ByIteration([thread.tables[source].ctypes.data for source in sources]) for thread in self.threads
        )
        steps.call(libc("memcpy", "never")(wanted, tables, self.nodes * WORD_BYTES))

    def verify(self, case: str, sources: list[int], iterations: int) -> None:
        for thread in self.threads:
            thread.verify(case, sources[(iterations - 1) % len(sources)])

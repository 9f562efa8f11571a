"""An allocator in one file: it rounds each request up to a power of two, and keeps freed blocks by size.

RUNNER_PLUGINS=experiments/allocator_plugin.py python -m runner workload=allocator workload.scenario=replay
"""

from collections import defaultdict

import runner
from runner.device import CudaError, call, cu


@runner.register_allocator("buckets")
class Buckets(runner.Allocator):
    def __init__(self, operations):
        super().__init__(operations)
        self.idle = defaultdict(list)  # addresses, by size and stream
        self.sizes = {}  # of every block that it holds

    def allocate(self, size, stream):
        size = max(512, 1 << (size - 1).bit_length())
        try:
            return self.idle[size, stream].pop()
        except IndexError:
            return self.new_block(size)

    def new_block(self, size):
        try:
            address = int(call(cu.cuMemAlloc, size))
        except CudaError as error:
            raise MemoryError(str(error)) from None
        self.sizes[address] = size
        return address

    def free(self, address, stream):
        self.idle[self.sizes[address], stream].append(address)

    def reserved_bytes(self):
        return sum(self.sizes.values())

    def close(self):
        self.operations.synchronize()
        for address in self.sizes:
            call(cu.cuMemFree, address)

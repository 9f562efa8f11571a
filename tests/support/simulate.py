"""Running hand-made kernels and whole traces on the simulator."""

import tempfile
from functools import cache
from pathlib import Path

from runner.simulator import Simulator, load_arch
from runner.traces import Launch, TraceBuilder

# Round figures, and no cost for launching or for fetching code, so that cycles can be worked out on paper.
L1_LATENCY = 30
L2_LATENCY = L1_LATENCY + 2 * 60 + 50
DRAM_LATENCY = L2_LATENCY + 200
PAPER = {
    "clock_mhz": 1000,
    "launch.latency": 0,
    "launch.block_interval": 0,
    "launch.block_latency": 200,
    "launch.warp_interval": 0,
    "sm.count": 4,
    "instruction_cache.miss_latency": 0,
    "instruction_cache.cold_miss_latency": 0,
    "constant_cache.cold_miss_latency": 0,
    "instruction_cache.line_interval": 0,
    "constant_cache.miss_latency": 0,
    "l1.latency": L1_LATENCY,
    "interconnect.latency": 60,
    "l2.latency": 50,
    "l2.size": "256k",
    "l2.slices": 4,
    "l2.ways": 16,
    "dram.channels": 2,
    "dram.gb_per_second": 64,
    "dram.efficiency": 1,
    "dram.latency": 200,
    "dram.row_miss_latency": 0,
}


@cache
def _paper_arch(overrides):
    return load_arch("v100", PAPER | dict(overrides))


def paper_arch(overrides=None):
    return _paper_arch(tuple((overrides or {}).items()))


def replay(trace, arch, **options):
    """The result of each launch."""
    simulator, results = Simulator(arch, **options), []
    for command in trace.commands:
        if isinstance(command, Launch):
            results.append(simulator.run(trace.kernel(command)))
        else:
            simulator.apply(command)
    return results


def build(folder, program, grid=1, block=32, before=(), **resources):
    builder = TraceBuilder(Path(folder))
    builder.add(*before)
    builder.launch(program, grid, block, **resources)
    return builder.finish()


def run(program, grid=1, block=32, arch=None, **details):
    """The metrics of one kernel on the paper arch, with the overrides in `arch`."""
    with tempfile.TemporaryDirectory() as folder:
        return replay(build(folder, program, grid, block, **details), paper_arch(arch))[0].metrics

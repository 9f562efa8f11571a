"""Runs the simulation workload in this process, which saves starting one for each test."""

from runner import traces as t
from runner.config.options import build
from runner.plugins.job import Job
from runner.plugins.registry import Settings
from runner.results.recorder import JobColumns, Recorder
from runner.results.status import Status
from runner.tracer.ncu.counters import Counters, KernelCounters
from runner.workloads.simulation import simulation
from runner.workloads.simulation.options import Options
from support.simulate import paper_arch

A, B = 0x7F0000000000, 0x7F0000100000


class Outcome(Recorder):
    def __init__(self):
        super().__init__(JobColumns({}, {}, {}, None))
        self.status = Status("0" * 16, "simulation", "", 0)
        self.progress = []
        self._values = {}

    def add(self, metric, values, unit, better, exact, timer, case):
        key = (case["kernel_id"], case["allocation"]) if "allocation" in case else case["kernel_id"]
        self._values.setdefault(metric, {})[key] = values
        return super().add(metric, values, unit, better, exact, timer, case)

    def __getitem__(self, metric):
        """A metric's value by kernel_id, or by kernel_id and allocation."""
        return self._values.get(metric, {})

    @property
    def said(self):
        return "\n".join([*self.status.notes, *self.status.warnings])


def options(**values):
    return build(Options, values, "workload")


def simulate(arch=None, threads=1, folder=None, **values):
    outcome = Outcome()
    settings = Settings(threads=threads, groups={"arch": arch or paper_arch()})
    job = Job(
        settings, outcome.status, outcome, folder, None, (), lambda done, _: outcome.progress.append(done)
    )
    simulation(options(**values), job)
    return outcome


def reading(address):
    """A kernel that reads the 4 KiB, or 128 sectors, at `address`."""

    def program(warp):
        warp.op("LDG.E", "R2", "R4", address=address + 128 * warp.index)
        warp.op("FADD", "R3", "R2 R2")
        warp.op("EXIT")

    return program


def write_three_reads(folder, *before, device=None):
    """Two allocations, then launches that read the first, the first again, and the second."""
    builder = t.TraceBuilder(folder, device or t.Device("Tesla V100-SXM2", 70, 80))
    builder.add(t.Allocate(A, 4096), t.Allocate(B, 4096), *before)
    for name, address in (("first(float*)", A), ("void ns::again<4>(int, int)", A), ("other()", B)):
        builder.launch(reading(address), block=1024, name=name)
    return builder.finish()


def made_up_counters(flush_caches=False, block=1024):
    raw = {"smsp__inst_executed.sum": 96.0, "dram__bytes_read.sum": 4608.0}
    kernel = KernelCounters(
        "k", (1, 1, 1), (block, 1, 1), (900.0, 1000.0, 2000.0), (500.0, 700.0, 900.0), raw
    )
    return Counters("Tesla V100-SXM2", flush_caches, dict.fromkeys(range(3), kernel))

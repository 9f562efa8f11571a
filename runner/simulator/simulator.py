"""A simulated GPU that runs one kernel after another, and keeps its L2 between them."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial
from typing import NamedTuple

from runner import _engine
from runner.collector import no_garbage_collection
from runner.errors import InputError, prefixed
from runner.simulator import copies
from runner.simulator.ahead import WorkAhead
from runner.simulator.arch import Arch
from runner.simulator.bottleneck import Evidence, judge
from runner.simulator.clocks import tensor_clock_share, with_one_clock
from runner.simulator.occupancy import Residency, residency
from runner.simulator.opcodes import is_known
from runner.simulator.program import lower
from runner.simulator.statistics import KernelResult, derive_metrics, warm_cycles
from runner.simulator.utilisation import Peaks, of_units
from runner.traces.index import Trace
from runner.traces.kernel_file import KERNELS_CACHED, KernelFile
from runner.traces.model import Allocate, Command, Copy, Instruction, Kernel, Launch, Memset
from runner.traces.opcodes import Unit, kind_of

MAX_THREADS = 1024
MAX_RUN_AHEAD = 100_000


class Conditions(NamedTuple):
    """native/program.hpp explains the fields."""

    blocks: int
    cold: bool
    clock_share: float
    by_instruction: bool
    over_time: bool


class Prepared(NamedTuple):
    program: _engine.Program
    unknown_places: list[int]  # of the opcodes that are not known
    uses_tensor_cores: bool


class Simulator:
    """Results are the same for every number of `threads`. `run_ahead` trades accuracy for speed."""

    def __init__(self, arch: Arch, threads: int = 1, run_ahead: int = 0, memory_only: bool = False) -> None:
        if not 1 <= threads <= MAX_THREADS:
            raise InputError(f"threads is {threads}. The simulator takes 1 to {MAX_THREADS:,}.")
        if not 0 <= run_ahead <= MAX_RUN_AHEAD:
            raise InputError(f"run_ahead is {run_ahead}. It must be from 0 to {MAX_RUN_AHEAD:,} cycles.")
        self.arch = arch = with_one_clock(arch)
        self._memory_only = memory_only
        self._peaks = Peaks(arch)
        self._launched: set[int] = set()  # code that has been through L2
        self._flushed = False
        # An arch is slow to hash, so a launch looks here first.
        self._prepared = lru_cache(KERNELS_CACHED)(partial(prepared, arch, memory_only))
        self._shapes: dict[Kernel, Residency] = {}
        self._ahead: WorkAhead | None = None
        self._in_use = threading.Lock()
        values = arch.parameters()
        names = {key: value for key, value in values.items() if isinstance(value, str)}
        numbers = {key: float(value) for key, value in values.items() if key not in names}
        self._gpu = _engine.Gpu(numbers | {"l2.groups": arch.l2_groups()}, names, threads, run_ahead)

    def apply(self, command: Command, *, write_back: bool = False) -> float | None:
        """Any command but a launch. Returns the microseconds of a copy or memset, if the arch tells them.

        As on the hardware, what it writes stays dirty in the L2, unless it is to `write_back` itself.
        """
        kinds, copy = _engine.CopyKind, self._gpu.copy
        write = kinds.WRITE_THROUGH if write_back else kinds.WRITE
        with self._alone():
            match command:
                case Allocate(address, size):
                    self._gpu.allocate(address, size)
                case Memset(address, size):
                    return copies.on_device(self.arch, size, copy(address, size, write))
                case Copy("device_to_device", destination, source, size):
                    moved = copy(source, size, kinds.READ) + copy(destination, size, write)
                    return copies.on_device(self.arch, 2 * size, moved)
                case Copy("host_to_device", destination, _, size):
                    copy(destination, size, kinds.FROM_HOST)
                    return copies.over_link(self.arch, size)
                case Copy(_, _, source, size):
                    copy(source, size, kinds.READ)
                    return copies.over_link(self.arch, size)
        return None

    def warm(self, footprint: _engine.Footprint, last_lines: int = 2**62) -> None:
        """Leave in L2 what a kernel would, in a fraction of the time that running it takes."""
        with self._alone():
            self._gpu.warm(footprint, last_lines)

    def warm_code(self, kernel: KernelFile) -> None:
        self._launched.add(hash(kernel.instructions))

    def flush(self) -> None:
        with self._alone():
            self._gpu.flush()
            self._launched.clear()
            self._flushed = True

    def expect(self, trace: Trace, launches: Iterable[Launch]) -> Iterator[KernelFile]:
        """What `run` will be given next, so that a spare thread can prepare it. Gives those kernels."""
        self._ahead = WorkAhead(trace, launches, self._prepare)
        return self._ahead.kernels()

    def run(
        self,
        kernel: KernelFile,
        progress: Callable[[int, int], object] | None = None,
        *,
        by_instruction: bool = False,
        over_time: bool = False,
    ) -> KernelResult:
        """`progress` is given the blocks done and their total, about ten times a second."""
        arch, header, totals = self.arch, kernel.header, kernel.totals
        shape, (program, unknown_places, uses_tensor_cores) = self._prepare(kernel)
        code, clock_share = hash(kernel.instructions), tensor_clock_share(arch) if uses_tensor_cores else 1

        def report(done: int) -> None:
            if progress:
                progress(done, totals.blocks)

        try:
            with self._alone(), self._chunks_of(kernel) as chunks:
                cold = code not in self._launched and not (header.ran_before and not self._flushed)
                self._launched.add(code)
                conditions = Conditions(totals.blocks, cold, clock_share, by_instruction, over_time)
                counters, traffic, executions, flops, policy_counts, activity, instructions = self._gpu.run(
                    program, shape, conditions, chunks, report, self._prepare_ahead
                )
        except _engine.EngineError as error:
            raise InputError(f"{_place(kernel)}: {error}") from None

        for name in ("warp_instructions", "thread_instructions"):
            if not self._memory_only and counters[name] != getattr(totals, name):
                raise InputError(
                    f"{_place(kernel)}: the file is corrupt: its header says {name} is "
                    f"{getattr(totals, name):,}, but its blocks hold {counters[name]:,}"
                )
        unknown: Counter[str] = Counter()
        for index in filter(executions.__getitem__, unknown_places):
            unknown[kernel.instructions[index].opcode] += executions[index]

        clock_mhz, cycles = arch.clock_mhz * clock_share, max(1, warm_cycles(counters["cycles"], arch))
        metrics = derive_metrics(counters | {"blocks_per_sm": shape.blocks_per_sm}, arch, clock_mhz)
        parts = self._peaks.parts(activity[-1][1], cycles, clock_mhz)
        units = of_units(parts)
        metrics |= {f"{unit}_of_peak": share for unit, share in units.items()}
        metrics |= {f"{unit}_flops": count for unit, count in flops.items()}
        busy_sms = (
            counters["sm_active_cycles"] / arch.sm.count / max(1, counters["cycles"] - arch.launch.latency)
        )
        return KernelResult(
            metrics,
            {index - 1: values for index, values in traffic.items() if index},
            dict(unknown),
            executions,
            judge(
                Evidence(metrics, units, parts, totals.blocks, shape, counters["local_requests"], busy_sms),
                arch,
            ),
            policy_counts,
            instructions,
            list(self._peaks.over_time(activity, arch.launch.latency, clock_mhz)) if over_time else (),
        )

    def _prepare(self, kernel: KernelFile) -> tuple[Residency, Prepared]:
        header = kernel.header
        shape = self._shapes.get(header) or self._shapes.setdefault(header, check_fit(kernel, self.arch))
        return shape, self._prepared(kernel.instructions, not header.memory_only)

    def _prepare_ahead(self) -> bool:
        return self._ahead is not None and self._ahead.step()

    def _chunks_of(
        self, kernel: KernelFile
    ) -> AbstractContextManager[Iterator[tuple[int, bytes | Callable[[], bytes]]]]:
        unpacked = self._ahead and self._ahead.begin(kernel)
        return nullcontext(iter(unpacked)) if unpacked else kernel.packed_chunks()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """The engine runs without the interpreter lock, and calls back for progress."""
        if not self._in_use.acquire(blocking=False):
            raise RuntimeError("This Simulator is running a kernel. Make another for use at the same time.")
        try:
            yield
        finally:
            self._in_use.release()


def check_fit(kernel: KernelFile, arch: Arch) -> Residency:
    """Raises InputError, naming the arch's key, if not even one block or cluster fits."""
    with prefixed(_place(kernel)):
        return residency(kernel.header, arch)


def _place(kernel: KernelFile) -> str:
    return f"{kernel.origin}: kernel {kernel.header.name[:100]}"


@lru_cache(maxsize=KERNELS_CACHED)
@no_garbage_collection()
def prepared(
    arch: Arch, memory_only: bool, instructions: tuple[Instruction, ...], complete: bool
) -> Prepared:
    opcodes = {instruction.opcode for instruction in instructions}
    unknown = {opcode for opcode in opcodes if not is_known(opcode)}
    return Prepared(
        _engine.Program(lower(instructions, arch, memory_only, complete)),
        [index for index, instruction in enumerate(instructions) if instruction.opcode in unknown],
        any(kind_of(opcode).unit == Unit.TENSOR for opcode in opcodes),
    )

"""A simulated GPU that runs one kernel after another, and keeps its L2 between them."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

from runner import _engine
from runner.errors import InputError, prefixed
from runner.simulator.arch import Arch
from runner.simulator.occupancy import Residency, residency
from runner.simulator.opcodes import is_known
from runner.simulator.program import lower
from runner.simulator.statistics import KernelResult, derive_metrics
from runner.traces.kernel_file import KERNELS_CACHED, KernelFile
from runner.traces.model import Allocate, Command, Copy, Instruction, Kernel, Memset

MAX_THREADS = 1024
MAX_RUN_AHEAD = 100_000


class Simulator:
    """Results are the same for every number of `threads`. `run_ahead` trades accuracy for speed."""

    def __init__(self, arch: Arch, threads: int = 1, run_ahead: int = 0, memory_only: bool = False) -> None:
        if not 1 <= threads <= MAX_THREADS:
            raise InputError(f"threads is {threads}. The simulator takes 1 to {MAX_THREADS:,}.")
        if not 0 <= run_ahead <= MAX_RUN_AHEAD:
            raise InputError(f"run_ahead is {run_ahead}. It must be from 0 to {MAX_RUN_AHEAD:,} cycles.")
        self.arch = arch
        self._memory_only = memory_only
        self._launched: set[int] = set()  # code that has been through L2
        # An arch is slow to hash, so a launch looks here first.
        self._prepared = lru_cache(KERNELS_CACHED)(partial(prepared, arch, memory_only))
        self._shapes: dict[Kernel, Residency] = {}
        self._in_use = threading.Lock()
        values = arch.parameters()
        names = {key: value for key, value in values.items() if isinstance(value, str)}
        numbers = {key: float(value) for key, value in values.items() if key not in names}
        self._gpu = _engine.Gpu(numbers, names, threads, run_ahead)

    def apply(self, command: Command) -> None:
        """Any command but a launch. Copies and memsets take no time, but pass through L2."""
        kinds = _engine.CopyKind
        with self._alone():
            match command:
                case Allocate(address, size):
                    self._gpu.allocate(address, size)
                case Memset(address, size):
                    self._gpu.copy(address, size, kinds.WRITE)
                case Copy("host_to_device", destination, _, size):
                    self._gpu.copy(destination, size, kinds.FROM_HOST)
                case Copy(direction, destination, source, size):
                    self._gpu.copy(source, size, kinds.READ)
                    if direction == "device_to_device":
                        self._gpu.copy(destination, size, kinds.WRITE)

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

    def run(self, kernel: KernelFile, progress: Callable[[int, int], object] | None = None) -> KernelResult:
        """`progress` is given the blocks done and their total, about ten times a second."""
        header, totals = kernel.header, kernel.totals
        shape = self._shapes.get(header) or self._shapes.setdefault(header, check_fit(kernel, self.arch))
        program, unknown_places = self._prepared(kernel.instructions, not header.memory_only)
        code = hash(kernel.instructions)

        def report(done: int) -> None:
            if progress:
                progress(done, totals.blocks)

        try:
            with self._alone():
                cold = code not in self._launched
                self._launched.add(code)
                counters, traffic, executions = self._gpu.run(
                    program, shape, totals.blocks, cold, kernel.chunks(), report
                )
        except _engine.EngineError as error:
            raise InputError(f"{_place(kernel)}: {error}") from None

        counters |= {"warp_instructions": sum(executions), "blocks_per_sm": shape.blocks_per_sm}
        for name in ("warp_instructions", "thread_instructions"):
            if not self._memory_only and counters[name] != getattr(totals, name):
                raise InputError(
                    f"{_place(kernel)}: the file is corrupt: its header says {name} is "
                    f"{getattr(totals, name):,}, but its blocks hold {counters[name]:,}"
                )
        unknown: Counter[str] = Counter()
        for index in filter(executions.__getitem__, unknown_places):
            unknown[kernel.instructions[index].opcode] += executions[index]
        return KernelResult(
            derive_metrics(counters, list(traffic.values()), self.arch),
            {index - 1: values for index, values in traffic.items() if index},
            dict(unknown),
            executions,
        )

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
def prepared(
    arch: Arch, memory_only: bool, instructions: tuple[Instruction, ...], complete: bool
) -> tuple[_engine.Program, list[int]]:
    """The engine's table, and where the unknown opcodes are in it."""
    unknown = {opcode for opcode in {i.opcode for i in instructions} if not is_known(opcode)}
    places = [index for index, instruction in enumerate(instructions) if instruction.opcode in unknown]
    return _engine.Program(lower(instructions, arch, memory_only, complete)), places

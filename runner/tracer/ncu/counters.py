"""Hardware counters for each kernel of a program, read with Nsight Compute and stored beside a trace."""

import json
import math
import os
import re
import shlex
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import msgspec

from runner.errors import InputError, check_not_newer, located
from runner.files import replacing
from runner.tracer import tools
from runner.tracer.ncu.profiler import Row, profile, read_rows
from runner.tracer.ncu.profiler import find_ncu as find_ncu
from runner.traces import Kernel

FORMAT = "runner-counters"
VERSION = 1

_CYCLES = "gpc__cycles_elapsed.max"
_NANOSECONDS = "gpu__time_duration.sum"
_L1_READS = ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld", "l1tex__t_sectors_pipe_lsu_mem_local_op_ld")
_L2_READS = ("lts__t_sectors_srcunit_tex_op_read",)

# Each of the simulator's metrics is the sum of these counters.
_TOTALS = {
    "warp_instructions": ("smsp__inst_executed",),
    "thread_instructions": ("smsp__thread_inst_executed_pred_on",),
    "global_load_requests": ("l1tex__t_requests_pipe_lsu_mem_global_op_ld",),
    "global_store_requests": ("l1tex__t_requests_pipe_lsu_mem_global_op_st",),
    "l1_read_sectors": _L1_READS,
    "l2_read_sectors": _L2_READS,
}
# The start of the DRAM counters' names, by compute capability. GPUs that share the host's memory have none.
_DRAM, _DRAM_SINCE_RTX_50 = "dram__bytes_", "dram__bytes_op_"
_DRAM_EXCEPTIONS = {120: _DRAM_SINCE_RTX_50, 87: None, 110: None, 121: None}
_DIRECTIONS = ("read", "write")
_HIT_RATES = {"l1_hit_rate": _L1_READS, "l2_hit_rate": _L2_READS}
_COUNTERS = (
    *(f"{name}.sum" for names in _TOTALS.values() for name in names),
    *(f"{name}_lookup_hit.sum" for names in _HIT_RATES.values() for name in names),
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
)


@dataclass(frozen=True)
class KernelCounters:
    name: str  # mangled
    grid: tuple[int, ...]
    block: tuple[int, ...]
    cycles: tuple[float, ...]  # one for each run
    nanoseconds: tuple[float, ...]
    raw: dict[str, float]  # under Nsight Compute's names

    def __post_init__(self) -> None:
        samples = (*self.cycles, *self.nanoseconds)
        if not (self.cycles and self.nanoseconds and all(0 < sample < math.inf for sample in samples)):
            raise ValueError(f"{self.name} has no valid cycles")
        if not all(map(math.isfinite, self.raw.values())):
            raise ValueError(f"a counter of {self.name} is not a number")

    @property
    def microseconds(self) -> float:
        return statistics.median(self.nanoseconds) / 1000

    def metrics(self) -> dict[str, float]:
        """Under the simulator's names. A hit rate with no access, or what the GPU cannot count, is absent."""
        found = {"cycles": statistics.median(self.cycles)}
        for metric, names in _TOTALS.items():
            if (total := self._total(names)) is not None:
                found[metric] = total
        for start, direction in product((_DRAM, _DRAM_SINCE_RTX_50), _DIRECTIONS):
            if (total := self._total([start + direction])) is not None:
                found[f"dram_{direction}_bytes"] = total
        for metric, names in _HIT_RATES.items():
            hits, reads = self._total(names, "_lookup_hit"), self._total(names)
            if hits is not None and reads:
                found[metric] = min(hits / reads, 1.0)  # the two may come from different passes
        return found

    def _total(self, names: Sequence[str], suffix: str = "") -> float | None:
        keys = [f"{name}{suffix}.sum" for name in names]
        return sum(self.raw[key] for key in keys) if all(key in self.raw for key in keys) else None


@dataclass(frozen=True)
class Counters:
    gpu: str
    flush_caches: bool
    kernels: dict[int, KernelCounters]  # by the launch's ordinal in the program

    @property
    def runs(self) -> int:
        return min((len(kernel.cycles) for kernel in self.kernels.values()), default=0)

    def of(self, launch_id: int, traced: Kernel) -> KernelCounters:
        """The counters of a traced launch. Refuses those of any other kernel."""
        counted = self.kernels.get(launch_id)
        if counted is None:
            raise InputError(f"There are no hardware counters for launch {launch_id} ({traced.name}).")
        same_name = not traced.mangled_name or _lasting(traced.mangled_name) == _lasting(counted.name)
        if not same_name or (counted.grid, counted.block) != (tuple(traced.grid), tuple(traced.block)):
            raise InputError(
                f"Launch {launch_id} is {traced.mangled_name or traced.name} {traced.grid} {traced.block} in "
                f"the trace, but {counted.name} {counted.grid} {counted.block} in the hardware counters. "
                "The program must launch the same kernels in the same order on every run."
            )
        return counted

    def save(self, folder: Path) -> Path:
        document = {
            "format": FORMAT,
            "version": VERSION,
            "gpu": self.gpu,
            "flush_caches": self.flush_caches,
            "kernels": [{"id": number, **vars(kernel)} for number, kernel in self.kernels.items()],
        }
        path = _path(folder, self.flush_caches)
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(document) + "\n")
        return path


def load(folder: Path, flush_caches: bool = False) -> Counters | None:
    """The counters stored in a trace's folder for that cache state, if any."""
    path = _path(folder, flush_caches)
    if not path.exists():
        return None
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError("another format")
        with located(path):
            check_not_newer(document["version"], VERSION)
        if document["flush_caches"] != flush_caches:
            raise ValueError("its name says another cache state")
        kernels = {int(entry["id"]): msgspec.convert(entry, KernelCounters) for entry in document["kernels"]}
        return Counters(str(document["gpu"]), flush_caches, kernels)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, OverflowError, msgspec.MsgspecError) as error:
        raise InputError(
            f"{path} holds no hardware counters ({error!r}). Delete it and measure again."
        ) from None


def measure(
    command: Sequence[str],
    *,
    flush_caches: bool = False,
    runs: int = 5,
    launches: int | None = None,
    extra: Sequence[str] = (),
    cycles_only: bool = False,
) -> Counters:
    """Run `command` under Nsight Compute: once for all counters, and `runs` - 1 more times for cycles.

    Without `flush_caches` the first of these starts the program once for each pass over the counters.
    `launches` stops counting after so many kernels; `extra` names further counters to keep in `raw`.
    """
    if runs < 1:
        raise InputError(f"Hardware counters need at least one run, not {runs}.")
    wanted = [] if cycles_only else [*_COUNTERS, *_dram_counters(), *extra]
    gpu, kernels = _profile(command, wanted, flush_caches, launches)
    for _ in range(runs - 1):
        _, again = _profile(command, [], flush_caches, launches)
        if _launch_order(again) != _launch_order(kernels):
            raise InputError(
                f"{shlex.join(command)} launched different kernels on two runs, so their counters cannot be "
                "joined. Make it deterministic, for example by fixing its seed or turning off autotuning."
            )
        kernels = [
            replace(old, cycles=old.cycles + new.cycles, nanoseconds=old.nanoseconds + new.nanoseconds)
            for old, new in zip(kernels, again, strict=True)
        ]
    return Counters(gpu, flush_caches, dict(enumerate(kernels)))


def _lasting(mangled_name: str) -> str:
    """Without the name of an anonymous namespace, which nvcc makes up anew at every build."""
    match = re.search(r"([1-9]\d*)_GLOBAL__N_", mangled_name)
    if not match:
        return mangled_name
    return mangled_name[: match.start()] + mangled_name[match.end(1) + int(match[1]) :]


def _dram_counters() -> list[str]:
    starts = {_DRAM_EXCEPTIONS.get(capability, _DRAM) for capability in tools.gpu_capabilities()} or {_DRAM}
    return sorted(f"{start}{direction}.sum" for start in starts if start for direction in _DIRECTIONS)


def _profile(
    command: Sequence[str], counters: Sequence[str], flush_caches: bool, launches: int | None
) -> tuple[str, list[KernelCounters]]:
    # Replaying one kernel would let each pass warm the caches for the next, so replay the whole program.
    cache_control, replay = ("all", "kernel") if flush_caches else ("none", "application")
    wanted = list(dict.fromkeys([_CYCLES, _NANOSECONDS, *counters]))
    options = ["--cache-control", cache_control, "--replay-mode", replay, "--disable-extra-suffixes"]
    options += ["--launch-count", str(launches)] if launches else []
    # ncu prints numbers as the locale does.
    with profile(command, wanted, options, os.environ | {"LC_ALL": "C.UTF-8"}) as run:
        rows = list(read_rows(run.lines))
    if run.status or not rows:
        raise run.failure or InputError(f"{shlex.join(command)} launched no kernel under Nsight Compute.")
    return rows[0].cells.get("device__attribute_display_name", ""), [_kernel(row, wanted) for row in rows]


def _kernel(row: Row, counters: Sequence[str]) -> KernelCounters:
    raw = {name: value for name in counters if (value := _number(row.cells.get(name))) is not None}
    if not (raw.get(_CYCLES) and raw.get(_NANOSECONDS)):
        raise InputError(f"Nsight Compute could not count the cycles of {row.mangled_name}.")
    cycles, nanoseconds = raw.pop(_CYCLES), raw.pop(_NANOSECONDS)
    return KernelCounters(row.mangled_name, row.grid, row.block, (cycles,), (nanoseconds,), raw)


def _number(text: str | None) -> float | None:
    try:
        value = float((text or "").replace(",", ""))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _launch_order(kernels: Sequence[KernelCounters]) -> list[tuple[object, ...]]:
    return [(kernel.name, kernel.grid, kernel.block) for kernel in kernels]


def _path(folder: Path, flush_caches: bool) -> Path:
    return folder / ("counters-flushed.json" if flush_caches else "counters.json")

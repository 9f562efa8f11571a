"""What a user should know before trusting a simulation's figures."""

from collections import Counter
from operator import attrgetter

from runner import Job
from runner.simulator import Arch, KernelResult, choose_preset, recorded
from runner.simulator.arch import SECTOR_BYTES
from runner.simulator.bottleneck import FEW_ADDRESSES
from runner.simulator.generations import missing_features
from runner.simulator.idle_keys import idle_keys
from runner.simulator.presets import preset_arch
from runner.simulator.program import units_timed_by_stall_counts
from runner.traces import Allocate, Kernel, KernelFile, Launch, Trace
from runner.traces.foreign import ABSENT_BLOCKS
from runner.traces.notes import notes_on
from runner.traces.opcodes import is_tcgen05_product, matrix_shape
from runner.workloads.simulation.options import DEFAULT_TRACE, Options

_LISTED = 10
_FEW_GUESSED = 0.05
_FIRST_RELEASE_GAP = "tensor-map stores whose addresses the hooks do not give, so their memory traffic"
# Many SMs' stores to a table of this size or less hold each other up, by more on an H200 than in the model.
_SMALL_TABLE_BYTES, _CONTENDED_STORE_CYCLES = 256 << 10, 8
_EASILY_MISTAKEN = {"clock_mhz": "MHz", "board.tensor_clock_mhz": "MHz", "dram.gb_per_second": "GB/s"}
_UNIT_SLIP = 100  # a value so many times below the preset's was probably meant in GHz or TB/s
_REWRITES = 16  # of each sector on average: more than filling an array word by word takes


def describe_setup(job: Job, options: Options, arch: Arch, trace: Trace, launches: list[Launch]) -> None:
    if options.app is not None:
        job.note(f"The trace of workload.app is kept in {trace.folder}. Delete it to record it again.")
    elif options.trace is None:
        job.note(
            f"No trace was named, so this is the shipped {DEFAULT_TRACE}. Set workload.trace or workload.app."
        )
    capability = trace.device.compute_capability
    origin = trace.device.name or (
        f"a GPU that runs sm_{capability} code" if capability else "an unknown GPU"
    )
    is_outdated = any(_FIRST_RELEASE_GAP in note for note in trace.notes)
    but = ", but not with such a trace" * (is_outdated and arch.validated)
    job.note(f"The trace is from {origin}. The arch {_standing(arch)}{but}.")
    if arch.validated and trace.source and not trace.device.name:
        job.note(
            "That validation used this project's own traces. Other simulators' lack the compiler's stall "
            "counts, so expect a larger error."
        )
    if is_outdated:
        job.warn(
            "Version 0.1.0 recorded this trace, and the validation does not hold for it. Record it again."
        )
    for note in filter(None, [recorded.caveat(trace.device, arch), arch.caveat, *notes_on(trace, launches)]):
        job.warn(note)
    base = preset_arch(choose_preset(arch.compute_capability, arch.name))
    if base.name == arch.name:
        _describe_changes(job, arch, base)
    chosen = {arch.sm.scheduler, arch.l1.replacement, arch.l1.prefetcher, arch.l2.replacement}
    for name, parameters in vars(arch.policies).items():
        if name not in chosen and parameters != type(parameters)():
            job.warn(f"arch.policies.{name}.* changes nothing in the jobs that do not choose {name}.")
    if options.run_ahead:
        job.warn(f"workload.run_ahead={options.run_ahead} makes these rows approximate.")
    if options.memory_only:
        job.warn("With workload.memory_only, cycles and instruction counts leave out the arithmetic.")
    if len({launch.stream for launch in launches}) > 1:
        job.note("The kernels were launched on several streams. They are simulated one after another.")
    # Gaps in a recording's ids are launches that were not traced.
    earlier = (
        sum(launch.id <= launches[-1].id for launch in trace.launches)
        if trace.source
        else launches[-1].id + 1
    )
    if earlier > len(launches) and not options.flush_caches:
        job.note(
            "Launches that were not recorded or selected leave nothing in the caches for the others: "
            "no data to hit, and none to write back. So those can be slower or faster than in the program."
        )


def _describe_changes(job: Job, arch: Arch, base: Arch) -> None:
    """Overrides of a preset that may not do what was meant."""
    for key, unit in _EASILY_MISTAKEN.items():
        ours, usual = map(attrgetter(key), (arch, base))
        if 0 < ours * _UNIT_SLIP < usual:
            job.warn(f"arch.{key} is in {unit}. It is {ours:g} here, and {usual:,g} on the {base.name}.")
    if base.clock_mhz != arch.clock_mhz:
        job.note(
            "arch.clock_mhz also changes the L2's speed and DRAM's latency. "
            "arch.sm.clock_scale changes the SMs alone."
        )
    unused = attrgetter("board.fp32_clock_mhz", "dram.size")
    if unused(base) != unused(arch):
        job.warn("arch.board.fp32_clock_mhz and arch.dram.size change nothing here, only in a prediction.")
    for key, reason in idle_keys(arch, base):
        job.warn(f"arch.{key} changes nothing where {reason}.")


def _standing(arch: Arch) -> str:
    if arch.validated:
        return f"is {arch.name}, which has been validated"
    preset = preset_arch(choose_preset(arch.compute_capability, arch.name))
    if preset.validated and preset.name == arch.name:
        return f"differs from the validated {arch.name}, so it is not validated"
    return f"starts from {arch.name}, which has not been validated"


def _unused_latencies(kernel: KernelFile, arch: Arch) -> set[str]:
    """The keys that the stall counts overrule, and that differ on the GPU the code was compiled for."""
    if kernel.header.memory_only:
        return set()
    ours, compiled_for = (
        arch.pipelines,
        preset_arch(choose_preset(kernel.header.compute_capability)).pipelines,
    )
    return {
        f"arch.pipelines.{name}.latency"
        for name in (unit.name.lower() for unit in units_timed_by_stall_counts(kernel.instructions, arch))
        if getattr(ours, name).latency != getattr(compiled_for, name).latency
    }


def _rewrites_a_small_table(result: KernelResult, allocations: list[Allocate]) -> bool:
    """So often that it could set the kernel's time on the card, were all of them to meet in one slice."""
    for index, traffic in result.allocations.items():
        size, sectors = allocations[index].size, traffic["l2_write_sectors"]
        is_rewritten = size <= _SMALL_TABLE_BYTES and sectors * SECTOR_BYTES >= _REWRITES * size
        if is_rewritten and sectors * _CONTENDED_STORE_CYCLES >= result.metrics["cycles"]:
            return True
    return False


class KernelCaveats:
    """Gathered over the launches, so that each is said once."""

    def __init__(self, arch: Arch, trace: Trace) -> None:
        self._arch = arch
        self._allocations = trace.allocations
        self._unused_latencies: set[str] = set()
        self._lacks_shapes: dict[tuple[Kernel, int], bool] = {}  # for each kernel seen so far
        self._lacks_features: dict[tuple[Kernel, int], str] = {}
        self._unknown_opcodes: Counter[str] = Counter()
        self._launches: dict[str, list[int]] = {}

    def add(self, launch: Launch, kernel: KernelFile, result: KernelResult) -> None:
        self._unknown_opcodes.update(result.unknown_opcodes)
        header, totals = kernel.header, kernel.totals
        if (seen := (header, hash(kernel.instructions))) not in self._lacks_shapes:
            opcodes = {instruction.opcode for instruction in kernel.instructions}
            self._lacks_shapes[seen] = not all(map(matrix_shape, filter(is_tcgen05_product, opcodes)))
            self._lacks_features[seen] = ", ".join(sorted(missing_features(header, opcodes, self._arch)))
            self._unused_latencies |= _unused_latencies(kernel, self._arch)
        is_little = totals.guessed_instructions < _FEW_GUESSED * totals.warp_instructions
        doubt = (
            f"for under {_FEW_GUESSED:.0%} of the instructions" if is_little else "so cycles may be far off"
        )
        caveats = {
            "The index names another kernel than the file holds, so files of two traces may be mixed": (
                launch.name not in ("", header.name, header.mangled_name)
            ),
            "Only memory instructions were recorded, so cycles leave out the arithmetic": header.memory_only,
            "Blocks are missing from the trace, so the figures cover a part of the grid": (
                totals.blocks < header.block_count and not any(ABSENT_BLOCKS in note for note in kernel.notes)
            ),
            f"{self._arch.name} could not run this code, which uses {self._lacks_features[seen]}. "
            "It is simulated as if the GPU had that": self._lacks_features[seen],
            "Some tcgen05 products get their shape at run time, and are given the time of the largest": (
                self._lacks_shapes[seen]
            ),
            "Some paths were inferred from execution counts; see exact_share": totals.inferred_instructions,
            f"Some paths were guessed, {doubt}; see exact_share": totals.guessed_instructions,
            "A small array is overwritten again and again. If many blocks share its lines, cycles may be "
            "too few: that took an H200 up to twice the simulated time": (
                totals.blocks > 1 and _rewrites_a_small_table(result, self._allocations)
            ),
            "Few addresses set the time. Which of them share a slice of the L2 depends on their pages, "
            "which no trace knows: on an H200, one such kernel in five was off by 10 to 40%": (
                result.verdict.sentence.endswith(FEW_ADDRESSES)
            ),
        }
        for message, applies in caveats.items():
            if applies:
                self._launches.setdefault(message, []).append(launch.id)

    def report(self, job: Job) -> None:
        for message, ids in self._launches.items():
            job.warn(f"{message} (kernel_id {_some([str(number) for number in ids])}).")
        if self._unused_latencies:
            job.note(
                f"The trace's stall counts take the place of {', '.join(sorted(self._unused_latencies))}. "
                "To use the arch's, add arch.sm.dependencies=scoreboard."
            )
        if self._unknown_opcodes:
            counts = [f"{opcode} ({count:,} times)" for opcode, count in self._unknown_opcodes.most_common()]
            job.warn(f"Unknown opcodes were given a default cost: {', '.join(counts)}.")


def _some(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if len(items) > _LISTED else "")

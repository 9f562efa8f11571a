"""Turns a trace's static instructions into the table that the engine executes."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

from runner.simulator.arch import CONSTANT_LINE_BYTES, Arch
from runner.simulator.opcodes import Cost, cost_of, flops_of, indirect_branch, is_wide_product, tensor_cores
from runner.traces.model import ALL_LANES, Control, Instruction, Record, Space
from runner.traces.opcodes import Action, Flow, Unit, kind_of, space_of, width_of

CODE_LINE_BYTES = 128
CONSTANT_BANK_LINES = 1024

_Key = TypeVar("_Key", int, str)
_BARRIERS = range(6)
_WARPGROUP_QUEUE = 6
_NO_QUEUE = 7
_BYPASSES_L1 = re.compile(r"\.(STRONG\.GPU|STRONG\.SYS|BYPASS|MMIO|CG|CV)")
_FLOATING_POINT = re.compile(r"\.B?F(16|32|64)")
_ACCESSES = (Action.LOAD, Action.STORE, Action.ATOMIC, Action.REDUCTION, Action.ASYNC_COPY)
_ARITHMETIC = (
    Action.COMPUTE,
    Action.BRANCH,
    Action.WARPGROUP_MATRIX,
    Action.CONSTANT_LOAD,
    Action.ACROSS_LANES,
)
_FIXED_LATENCY = {
    Unit.INTEGER,
    Unit.INTEGER_MULTIPLY,
    Unit.FP16,
    Unit.FP32,
    Unit.FP64,
    Unit.UNIFORM,
    Unit.TENSOR,
}


class Operation(NamedTuple):
    """What like instructions share. native/program.hpp explains the fields, here and below."""

    unit: int
    action: int
    record: int
    latency: int
    interval: int
    busy_cycles: int
    flops: float
    width: int
    address_lanes: int
    bypasses_l1: bool
    floating_point: bool
    fp64: bool
    immediates: tuple[int, int]
    group_queue: int
    decoupled: bool
    closes_group: bool
    skipped: bool
    on_chip: bool
    generic: bool
    compares: bool
    joins: bool
    diverges: bool


class Dependencies(NamedTuple):
    stall: int
    waits: list[int]
    writes: list[int]
    reads: list[int]
    yields: bool = False


class Row(NamedTuple):
    """native/program_bindings.hpp reads these by their places."""

    operation: Operation
    dependencies: Dependencies
    pc: int
    code_line: int
    constant_line: int | None
    bank_reads: tuple[int, int]


class _Form(NamedTuple):
    """All that decides an instruction's Operation. A kernel has a tenth as many forms as instructions."""

    opcode: str
    record: Record
    width: int
    immediates: tuple[int, ...]
    has_result: bool
    reads_register: bool  # told apart only where it matters
    write_barrier: int | None


def lower(instructions: Sequence[Instruction], arch: Arch, memory_only: bool, complete: bool) -> list[Row]:
    """`complete` is false for a trace without its arithmetic, whose control bits then mean nothing."""
    use_control = complete and _uses_control_bits(instructions, arch)
    registers = {} if use_control else _numbered(name for i in instructions for name in i.destinations)
    code_lines = _numbered(i.pc // CODE_LINE_BYTES for i in instructions)
    banks = _numbered([0, *(i.constant[0] for i in instructions if i.constant)])
    queues = _Queues(instructions, use_control)
    count_reads = use_control and arch.sm.register_banks

    @cache
    def operation_of(*form: Any) -> Operation:
        return _operation(_Form(*form), arch, queues, use_control, memory_only)

    def row(instruction: Instruction, before: Instruction | None) -> Row:
        pc, opcode, destinations, sources, _, width, record, constant, immediates, control, _ = instruction
        reads = not opcode.startswith(("HFMA2", "CALL")) or any("R" in name for name in sources)
        barrier = control.write_barrier if control else None
        operation = operation_of(opcode, record, width, immediates, bool(destinations), reads, barrier)
        if use_control and control:
            needs = _by_control_bits(control)
            if operation.action == Action.WAIT_GROUPS:
                needs = _with_its_queue(needs, operation)
        else:
            needs = _by_scoreboard(instruction, registers)
        return Row(
            operation,
            needs,
            pc,
            code_lines[pc // CODE_LINE_BYTES],
            _constant_line(banks[constant[0]], constant[1]) if constant else None,
            _bank_cycles(opcode, operation, sources, before) if count_reads else (0, 0),
        )

    return list(map(row, instructions, (None, *instructions)))


def units_timed_by_stall_counts(instructions: Sequence[Instruction], arch: Arch) -> set[Unit]:
    """The pipelines whose latency is in this code's stall counts, so that the arch's is not used."""
    if not _uses_control_bits(instructions, arch):
        return set()
    opcodes = {i.opcode for i in instructions if i.control and i.control.write_barrier not in _BARRIERS}
    costs = [cost_of(opcode, arch) for opcode in opcodes]
    return {cost.unit for cost in costs if cost.action == Action.COMPUTE} & _FIXED_LATENCY


def _uses_control_bits(instructions: Sequence[Instruction], arch: Arch) -> bool:
    return arch.sm.dependencies == "auto" and all(i.control for i in instructions)


def _operation(form: _Form, arch: Arch, queues: "_Queues", use_control: bool, memory_only: bool) -> Operation:
    opcode = form.opcode
    cost = _fit_to_record(form, cost_of(opcode, arch), arch)
    # Compilers for GPUs with fast FP16 write a move so. It must not cost what Pascal's FP16 does.
    is_move = opcode.startswith("HFMA2") and not form.reads_register
    if is_move:
        cost = cost._replace(interval=min(cost.interval, arch.pipelines.integer.interval))
    if opcode.startswith("CALL") and form.reads_register:
        cost = indirect_branch(arch)
    queue, closes_group = queues.place(form, cost.action)
    first, second = (*form.immediates, 0, 0)[:2]
    return Operation(
        unit=cost.unit,
        action=cost.action,
        record=form.record,
        latency=cost.latency,
        interval=cost.interval,
        busy_cycles=cost.interval * tensor_cores(opcode, arch),
        flops=0 if is_move else flops_of(opcode),
        width=form.width or (width_of(opcode) if cost.action == Action.ACROSS_LANES else 4),
        address_lanes=_address_lanes(opcode),
        bypasses_l1=bool(_BYPASSES_L1.search(opcode)),
        floating_point=bool(_FLOATING_POINT.search(opcode)),
        fp64=".F64" in opcode,
        immediates=(first, second),
        group_queue=queue,
        decoupled=use_control and (cost.unit == Unit.SPECIAL or opcode.startswith("DMMA")),
        closes_group=closes_group,
        skipped=memory_only and cost.action in _ARITHMETIC and form.record != Record.ACCESS,
        on_chip=cost.action == Action.SHUFFLE or space_of(opcode) == Space.SHARED,
        generic=space_of(opcode) == Space.GENERIC,
        compares=".CAS" in opcode or opcode.startswith("MATCH.ANY"),
        joins=kind_of(opcode).flow == Flow.CLOSE_REGION,
        diverges=use_control and kind_of(opcode).flow == Flow.BRANCH,
    )


def _numbered(values: Iterable[_Key]) -> dict[_Key, int]:
    return {value: number for number, value in enumerate(sorted(set(values)))}


def _constant_line(bank: int, offset: int) -> int:
    return bank * CONSTANT_BANK_LINES + offset // CONSTANT_LINE_BYTES % CONSTANT_BANK_LINES


def _fit_to_record(form: _Form, cost: Cost, arch: Arch) -> Cost:
    """The record decides what an instruction does, where the opcode says otherwise or nothing."""
    match form.record:
        case Record.ACCESS if cost.action in (Action.CONSTANT_LOAD, Action.ACROSS_LANES):
            return cost
        case Record.ACCESS if cost.unit == Unit.UNIFORM:
            return cost._replace(action=Action.CONSTANT_LOAD)
        case Record.ACCESS | Record.ASYNC_COPY if cost.action not in _ACCESSES:
            action = Action.LOAD if form.has_result else Action.STORE
            if form.record == Record.ASYNC_COPY:
                action = Action.ASYNC_COPY
            return Cost(Unit.LOAD_STORE, action, arch.l1.latency, arch.pipelines.load_store.interval)
        case Record.BARRIER if cost.action != Action.BARRIER_ARRIVE:
            return Cost(Unit.NONE, Action.BARRIER)
        case Record.MEMORY_BARRIER:  # tcgen05's arrives once the last product before it has the tensor cores
            unit = Unit.TENSOR if form.opcode.startswith("UTCBAR") else Unit.NONE
            return Cost(unit, Action.MEMORY_BARRIER, arch.shared.latency)
        case Record.BULK_COPY:
            return Cost(Unit.NONE, Action.BULK_COPY)
    if cost.action == Action.WARPGROUP_MATRIX:  # it cannot outrun its operands in shared memory
        cycles = sum(form.immediates[1:3]) // (4 * arch.shared.banks)
        return cost._replace(interval=max(cost.interval, cycles))
    return cost


@cache
def _by_control_bits(control: Control) -> Dependencies:
    stall, stays, write_barrier, read_barrier, wait_mask, _ = control
    return Dependencies(
        max(stall, 1 if stays else 2),  # a warp that yields sits out the next cycle
        [barrier for barrier in _BARRIERS if wait_mask >> barrier & 1],
        [write_barrier] if write_barrier in _BARRIERS else [],
        [read_barrier] if read_barrier in _BARRIERS else [],
        yields=not stays,
    )


def _with_its_queue(needs: Dependencies, wait: Operation) -> Dependencies:
    """A wait that leaves no group pending also waits for the compiler's barrier of that number."""
    waits_for_all = wait.group_queue in _BARRIERS and wait.immediates[1] == 0
    return needs._replace(waits=[*needs.waits, wait.group_queue]) if waits_for_all else needs


def _by_scoreboard(instruction: Instruction, registers: dict[str, int]) -> Dependencies:
    writes = {registers[name] for name in instruction.destinations}
    sources = {registers[name] for name in instruction.sources if name in registers}
    return Dependencies(1, sorted(sources | writes), sorted(writes), [])


def _bank_cycles(
    opcode: str, operation: Operation, sources: tuple[str, ...], before: Instruction | None
) -> tuple[int, int]:
    if operation.unit == Unit.TENSOR:
        return 0, 0
    if is_wide_product(opcode):  # it keeps other instructions from their operands for as long as it runs
        return operation.interval, operation.interval
    return _bank_reads(sources, before)


def _bank_reads(sources: tuple[str, ...], before: Instruction | None) -> tuple[int, int]:
    """Operands from each register bank, less those that the instruction before keeps for reuse."""
    if before and before.control and before.control.reuse_mask:
        shared = [name for name in sources if name[0] == "R" and name in before.sources]
        kept = shared[: before.control.reuse_mask.bit_count() * (2 if before.opcode[0] == "D" else 1)]
        sources = tuple(name for name in sources if name not in kept)
    return _by_bank(sources)


@lru_cache(maxsize=2**14)
def _by_bank(sources: tuple[str, ...]) -> tuple[int, int]:
    is_odd = [name[-1] in "13579" for name in sources if name[0] == "R"][:32]
    return is_odd.count(False), is_odd.count(True)


def _address_lanes(opcode: str) -> int:
    """A matrix load or store takes eight row addresses for each of its 1, 2 or 4 matrices."""
    if not opcode.startswith(("LDSM", "STSM")):
        return ALL_LANES
    return {"4": ALL_LANES, "2": 0xFFFF}.get(opcode.rpartition(".")[2], 0xFF)


class _Queues:
    """Which in-order queue counts an instruction's completion. `DEPBAR` waits on these queues."""

    def __init__(self, instructions: Sequence[Instruction], use_control: bool) -> None:
        self._commits = {
            i.opcode.partition(".")[0]: _commit_barrier(i)
            for i in instructions
            if i.opcode.startswith(("LDGDEPBAR", "UTMACMDFLUSH"))
        }
        counted = {i.immediates[0] for i in instructions if i.opcode.startswith("DEPBAR") and i.immediates}
        self._counted = (counted & set(_BARRIERS)) - set(self._commits.values()) if use_control else set()

    def place(self, form: _Form, action: Action) -> tuple[int, bool]:
        """The queue, and whether the instruction ends a group in it."""
        name = form.opcode.partition(".")[0]
        match action:
            case Action.ASYNC_COPY:
                return self._commits.get("LDGDEPBAR", 0), False
            case Action.BULK_COPY:
                return self._commits.get("UTMACMDFLUSH", 0), False
            case Action.COMMIT_GROUP:
                return self._commits[name], False
            case Action.WARPGROUP_MATRIX:
                return _WARPGROUP_QUEUE, form.immediates[:1] != (0,)
            case Action.WAIT_GROUPS if name == "WARPGROUP":
                return _WARPGROUP_QUEUE, False
            case Action.WAIT_GROUPS:
                return min((*form.immediates, 0)[0], _BARRIERS[-1]), False
        if form.write_barrier is not None and form.write_barrier in self._counted:
            return form.write_barrier, True
        return _NO_QUEUE, False


def _commit_barrier(instruction: Instruction) -> int:
    control = instruction.control
    barriers = (control.write_barrier, control.read_barrier) if control else ()
    return next((barrier for barrier in barriers if barrier in _BARRIERS), 0)

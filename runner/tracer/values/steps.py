"""The few simple steps that instructions are broken into. rebuild/native/arithmetic.h runs them.

A step works on slots, which hold 64 bits for each lane. A float is a double until it is stored.
"""

from enum import IntEnum, IntFlag
from typing import NamedTuple

Op = IntEnum(
    "Op",
    "ADD SUBTRACT MULTIPLY AND OR XOR TABLE LEFT RIGHT RIGHT_SIGNED EXTEND PACK COMPARE PERMUTE "
    "COUNT_BITS HIGHEST_BIT REVERSE WIDEN NARROW FLOAT_FMA FMA FLOAT_COMPARE ROUND FROM_INTEGER TO_INTEGER "
    "FUNCTION ROUGH BOTH EITHER SELECT CONSTANT LOADED FROM_LANE BALLOT STORE TO_LOCAL FROM_LOCAL "
    "MATCH",
    start=0,
)
FUNCTIONS = ("RCP", "RSQ", "SQRT", "EX2", "LG2", "SIN", "COS", "TANH")
NEAREST, DOWN, UP, TOWARDS_ZERO = range(4)


class Order(IntFlag):
    """The outcomes for which a comparison holds."""

    LT = 1
    EQ = 2
    GT = 4
    NAN = 8


# The first slots, as in rebuild/native/evaluator.h.
ZERO, UNKNOWN = 0, 1
_POSITIONS = [f"SR_{name}.{axis}" for name in ("TID", "CTAID") for axis in "XYZ"]
SPECIAL = {name: slot for slot, name in enumerate(["SR_LANEID", *_POSITIONS, "SR_CgaCtaId"], 2)}
OUTPUTS = range(10, 20)  # an address, or what a tensor-map store reads
_TEMPORARIES = range(20, 128)
LOCAL = "local memory"  # as one register, so that a load which is needed needs the stores before it
WORD = 0xFFFFFFFF


class NotUnderstood(Exception):
    """The instruction's results are then unknown."""


class Step(NamedTuple):
    op: int
    target: int
    a: int
    b: int
    c: int
    detail: int


class Steps:
    """Collects a kernel's steps, and gives slots to its registers and literals."""

    def __init__(self) -> None:
        self.done: list[Step] = []
        self._slots: dict[str | int, int] = {}
        self._pending: list[Step] = []
        self._stores: list[Step] = []

    @property
    def slot_count(self) -> int:
        return _TEMPORARIES.stop + len(self._slots)

    @property
    def literals(self) -> list[tuple[int, int]]:
        return [(slot, value) for value, slot in self._slots.items() if isinstance(value, int)]

    @property
    def registers_read(self) -> list[str]:
        read = {slot for step in self.done for slot in (step.a, step.b, step.c)}
        return [name for name, slot in self._slots.items() if isinstance(name, str) and slot in read]

    def register(self, name: str) -> int:
        return self._slots.setdefault(name, self.slot_count)

    def literal(self, value: int) -> int:
        return self._slots.setdefault(value % 2**64, self.slot_count) if value else ZERO

    def __call__(self, op: Op, a: int = ZERO, b: int = ZERO, c: int = ZERO, detail: int = 0) -> int:
        """Adds a step, and returns the slot of its result."""
        if op in (Op.ADD, Op.OR, Op.XOR) and ZERO in (a, b):
            return a or b
        if op == Op.MULTIPLY and ZERO in (a, b):
            return ZERO
        target = _TEMPORARIES[len(self._pending)]
        self._pending.append(Step(op, target, a, b, c, detail))
        return target

    def store(self, target: int, value: int, for_all_lanes: bool = False) -> None:
        """Of the value's lower 32 bits, once the instruction has read all its operands."""
        self._stores.append(Step(Op.STORE, target, value, ZERO, ZERO, for_all_lanes))

    def discard(self) -> None:
        self._pending, self._stores = [], []

    def finish(self, wanted: set[int]) -> None:
        """Ends an instruction, keeping the steps that lead to `wanted` slots. Those unset are unknown."""
        stores = [step for step in self._stores if step.target in wanted]
        unset = sorted(wanted - {step.target for step in stores})
        stores += [Step(Op.STORE, target, UNKNOWN, ZERO, ZERO, False) for target in unset]
        needed, kept = {step.a for step in stores}, []
        for step in reversed(self._pending):
            if step.target in needed:
                needed |= {step.a, step.b, step.c}
                kept.append(step)
        self.done += [*reversed(kept), *stores]
        self.discard()

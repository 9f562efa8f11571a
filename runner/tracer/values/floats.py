"""What the floating-point instructions compute."""

import struct

from runner.tracer.values.meanings import COMBINATIONS, COMPARISONS, combined, means, set_predicates
from runner.tracer.values.operands import Operands
from runner.tracer.values.steps import (
    DOWN,
    FUNCTIONS,
    NEAREST,
    TOWARDS_ZERO,
    UP,
    WORD,
    ZERO,
    NotUnderstood,
    Op,
    Order,
)

_ROUNDINGS = {"RM": DOWN, "RP": UP, "RZ": TOWARDS_ZERO, "FLOOR": DOWN, "CEIL": UP, "TRUNC": TOWARDS_ZERO}
_ROUNDING = " ".join(_ROUNDINGS)
_ORDERS = COMPARISONS | {f"{name}U": order | Order.NAN for name, order in COMPARISONS.items()}
_ORDERS |= {"NUM": Order.LT | Order.EQ | Order.GT, "NAN": Order.NAN}
_TESTS = f"{' '.join(_ORDERS)} {COMBINATIONS} FTZ"
_INTEGERS = "U32 S32 U64 S64"
_NARROW_BITS = {"U8": 8, "S8": 8, "U16": 16, "S16": 16}
_SCALES = {"D8": "0.125", "D4": "0.25", "D2": "0.5", "M2": "2", "M4": "4", "M8": "8"}


def _rounding(it: Operands) -> int:
    return next((mode for name, mode in _ROUNDINGS.items() if it.has(name)), NEAREST)


def _write_real(it: Operands, value: int, is_double: bool = False) -> None:
    if is_double:
        return it.write_long(value)
    return it.write(it.step(Op.NARROW, value, detail=_rounding(it) | it.has("FTZ") << 2))


def _choose(it: Operands, a: int, order: Order, b: int) -> int:
    """`a` if it compares so with `b`, else `b`."""
    return it.step(Op.SELECT, it.step(Op.FLOAT_COMPARE, a, b, detail=order), a, b)


def _test(it: Operands, a: str, b: str) -> int:
    (order,) = (order for name, order in _ORDERS.items() if it.has(name))
    is_double = it.name == "DSETP"
    return it.step(Op.FLOAT_COMPARE, it.real(a, is_double), it.real(b, is_double), detail=order)


@means("FADD FMUL FFMA", f"FTZ SAT RM RP RZ {' '.join(_SCALES)}")
@means("DADD DMUL DFMA", "RM RP RZ")
def _arithmetic(it: Operands) -> None:
    is_double = it.name.startswith("D")
    a, b, *c = (it.real(text, is_double) for text in it.values[1:])
    for scale in filter(it.has, _SCALES):
        a = it.step(Op.FMA, a, it.real(_SCALES[scale]), it.real("-0"))
    b, addend = (it.real("1"), b) if it.name.endswith("ADD") else (b, c[0] if c else it.real("-0"))
    value = it.step(Op.FMA if is_double or _rounding(it) != NEAREST else Op.FLOAT_FMA, a, b, addend)
    if is_double and _rounding(it) != NEAREST:  # the host rounds to the nearest
        value = it.step(Op.ROUGH, value)
    if it.has("SAT"):
        value = _choose(it, _choose(it, value, Order.GT, ZERO), Order.LT, it.real("1"))
    _write_real(it, value, is_double)


def _is_nan(it: Operands, value: int) -> int:
    return it.step(Op.FLOAT_COMPARE, value, value, detail=Order.NAN)


@means("FSETP", _TESTS)
@means("DSETP", f"{_TESTS} MIN MAX")
def _set_predicate(it: Operands) -> None:
    if it.has("MIN", "MAX"):
        return _test_for_extreme(it)
    return set_predicates(it, _test(it, *it.values))


def _test_for_extreme(it: Operands) -> None:
    """For fmin and fmax: whether the first is the result, and whether neither is a number."""
    a, b = (it.real(text, is_double=True) for text in it.values)
    first, neither, other = it.predicates
    is_beyond = it.step(Op.FLOAT_COMPARE, a, b, detail=Order.LT if it.has("MIN") else Order.GT)
    it.write_truth(first, combined(it, it.step(Op.EITHER, is_beyond, _is_nan(it, b)), other))
    it.write_truth(neither, combined(it, it.step(Op.BOTH, _is_nan(it, a), _is_nan(it, b)), other))


@means("FSET", f"{_TESTS} BF")
def _set(it: Operands) -> None:
    true = it.real_bits("1") if it.has("BF") else it.step.literal(WORD)
    it.write(it.step(Op.MULTIPLY, combined(it, _test(it, *it.values[1:]), it.inputs[0]), true))


@means("FSEL")
def _select(it: Operands) -> None:
    it.write(it.step(Op.SELECT, it.truth(it.inputs[0]), *map(it.real_bits, it.values[1:])))


@means("FMNMX", "FTZ")
def _minimum_or_maximum(it: Operands) -> None:
    a, b = map(it.real, it.values[1:])
    b = it.step(Op.SELECT, _is_nan(it, b), a, b)
    extremes = (_choose(it, a, order, b) for order in (Order.LT, Order.GT))
    _write_real(it, it.step(Op.SELECT, it.truth(it.inputs[0]), *extremes))


@means("I2F I2FP", f"{_ROUNDING} {_INTEGERS} {' '.join(_NARROW_BITS)} F32 F64")
def _from_integer(it: Operands) -> None:
    value = it.long(it.values[1]) if it.has("U64", "S64") else it.extended(it.integer(it.values[1]))
    for kind in filter(it.has, _NARROW_BITS):
        value = it.narrow(value, _NARROW_BITS[kind], kind.startswith("S"))
    _write_real(it, it.step(Op.FROM_INTEGER, value, detail=it.has("U64")), it.has("F64"))


@means("F2I", f"{_ROUNDING} {_INTEGERS} F32 F64 FTZ NTZ")
def _to_integer(it: Operands) -> None:
    whole = it.step(Op.ROUND, it.real(it.values[1], it.has("F64")), detail=_rounding(it))
    is_long = it.has("U64", "S64")
    value = it.step(Op.TO_INTEGER, whole, detail=it.has("U32", "U64") | is_long << 1)
    return it.write_long(value) if is_long else it.write(value)


@means("FRND", f"{_ROUNDING} F64 FTZ")
def _round(it: Operands) -> None:
    _write_real(
        it, it.step(Op.ROUND, it.real(it.values[1], it.has("F64")), detail=_rounding(it)), it.has("F64")
    )


@means("F2F", f"{_ROUNDING} F32 F64 FTZ")
def _convert(it: Operands) -> None:
    result, source = (suffix == "F64" for suffix in it.suffixes if suffix in ("F32", "F64"))
    _write_real(it, it.real(it.values[1], source), result)


@means("MUFU", f"{' '.join(FUNCTIONS)} RCP64H RSQ64H")
def _function(it: Operands) -> None:
    """The hardware's last bits differ, so the result is rough."""
    (name,), source = it.suffixes, it.values[1]
    if name in FUNCTIONS:
        value = it.step(Op.FUNCTION, it.real(source), detail=FUNCTIONS.index(name))
        return _write_real(it, value if it.starts_division else it.step(Op.ROUGH, value))
    if not source.lstrip("-|U").startswith("R"):
        raise NotUnderstood
    upper_half = it.step(Op.PACK, ZERO, it.real_bits(source))
    value = it.step(Op.FUNCTION, upper_half, detail=FUNCTIONS.index(name.removesuffix("64H")))
    return it.write(it.high(it.step(Op.ROUGH, value)))


@means("HFMA2", "MMA")
def _load_halves(it: Operands) -> None:
    """Only as the compiler uses it to set a register: nothing times nothing, plus two literal halves."""
    _, a, b, upper, lower = it.values
    if (a, b) != ("-RZ", "RZ"):
        raise NotUnderstood
    it.write(it.step.literal(int.from_bytes(struct.pack("<2e", float(lower), float(upper)), "little")))

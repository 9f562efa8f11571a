"""What the integer, logic and move instructions compute."""

from functools import reduce

from runner.tracer.values.meanings import COMBINATIONS, COMPARISONS, means, set_predicates
from runner.tracer.values.operands import Operands
from runner.tracer.values.steps import SPECIAL, UNKNOWN, WORD, ZERO, NotUnderstood, Op, Order

_SIGN = 1 << 63


def _sum(it: Operands, *terms: int) -> int:
    carries = map(it.truth, it.inputs if it.has("X") else ())
    return reduce(lambda a, b: it.step(Op.ADD, a, b), (*terms, *carries))


def _write_sum(it: Operands, total: int) -> None:
    it.write(total)
    for carries, predicate in enumerate(it.outputs, 1):
        it.write_truth(predicate, _compare(it, total, it.step.literal(carries << 32), COMPARISONS["GE"]))


def _compare(it: Operands, a: int, b: int, order: Order) -> int:
    return it.step(Op.COMPARE, a, b, detail=order)


def _unsigned(it: Operands, value: int) -> int:
    """Makes 64 bits compare as unsigned."""
    return it.step(Op.XOR, value, it.step.literal(_SIGN))


def _mask(it: Operands, bits: int) -> int:
    return it.step(Op.SUBTRACT, it.step(Op.LEFT, it.step.literal(1), bits), it.step.literal(1))


def _extreme(it: Operands, a: int, b: int) -> int:
    is_less = _compare(it, it.extended(a), it.extended(b), Order.LT)
    return it.step(Op.SELECT, it.step(Op.XOR, is_less, it.truth(it.inputs[0])), b, a)


@means("MOV", "64")
def _move(it: Operands) -> None:
    _, source = it.values
    it.write(*(it.word(source, offset) for offset in range(2 if it.has("64") else 1)))


@means("S2R S2UR CS2R CS2UR", "32")
def _special(it: Operands) -> None:
    name, lane = it.values[1], SPECIAL["SR_LANEID"]
    below, through = _mask(it, lane), _mask(it, it.step(Op.ADD, lane, it.step.literal(1)))
    masks = {"SR_LTMASK": below, "SR_LEMASK": through, "SR_EQMASK": it.step(Op.XOR, below, through)}
    masks["SR_GEMASK"], masks["SR_GTMASK"] = (it.modified("~R", mask) for mask in (below, through))
    if name == "SRZ":
        it.write(*[ZERO] * (1 if it.has("32") else 2))
    else:
        it.write((SPECIAL | masks).get(name, UNKNOWN))


@means("IADD3 IADD VIADD", "X 64")
def _add(it: Operands) -> None:
    if it.has("64"):
        it.write_long(_sum(it, *map(it.long, it.values[1:])))
    else:
        _write_sum(it, _sum(it, *map(it.integer, it.values[1:])))


@means("IMAD", "MOV IADD SHL U32 X WIDE HI")
def _multiply_add(it: Operands) -> None:
    _, a, b, c = it.values
    if not it.has("WIDE", "HI"):
        return it.write(_sum(it, it.step(Op.MULTIPLY, it.integer(a), it.integer(b)), it.integer(c)))
    product = it.step(Op.MULTIPLY, it.extended(it.integer(a)), it.extended(it.integer(b)))
    total = _sum(it, product, it.long(c))
    for predicate in it.outputs:
        it.write_truth(predicate, _compare(it, _unsigned(it, total), _unsigned(it, product), Order.LT))
    return it.write(it.high(total)) if it.has("HI") else it.write_long(total)


@means("LEA", "HI X SX32")
def _shift_add(it: Operands) -> None:
    _, a, b, *upper, _ = it.values
    value = it.word(it.bare(a))
    if it.has("SX32"):
        value = it.extended(value)
    elif it.has("HI"):
        value = it.step(Op.PACK, value, it.word(upper[0]))
    value = it.step(Op.LEFT, value, it.step.literal(it.number(-1)))
    _write_sum(it, _sum(it, it.modified(a, it.high(value) if it.has("HI") else it.low(value)), it.integer(b)))


@means("SHF", "L R W U32 S32 U64 S64 HI")
def _funnel_shift(it: Operands) -> None:
    lower, distance, upper = map(it.word, it.values[1:])
    limit = 64 if it.has("U64", "S64") else 32
    if it.has("W"):
        distance = it.step(Op.AND, distance, it.step.literal(limit - 1))
    elif it.values[2].startswith("0x"):
        distance = it.step.literal(min(it.number(2), limit))
    else:
        distance = _at_most(it, distance, limit)
    op = Op.LEFT if it.has("L") else Op.RIGHT_SIGNED if it.has("S32", "S64") else Op.RIGHT
    value = it.step(op, it.step(Op.PACK, lower, upper), distance)
    it.write(it.high(value) if it.has("HI") else value)


@means("LOP3", "LUT PAND")
def _logic(it: Operands) -> None:
    a, b, c = map(it.integer, it.values[1:4])
    value = it.step(Op.TABLE, a, b, c, it.number(4))
    it.write(value)
    for predicate in it.outputs:
        is_set = _compare(it, it.low(value), ZERO, COMPARISONS["NE"])
        it.write_truth(
            predicate, it.step(Op.BOTH if it.has("PAND") else Op.EITHER, is_set, it.truth(it.inputs[0]))
        )


@means("PLOP3", "LUT")
def _predicate_logic(it: Operands) -> None:
    a, b, c = map(it.truth, it.texts[2:5])
    for predicate, table in zip(it.predicates[:2], (it.number(-2), it.number(-1)), strict=True):
        it.write_truth(predicate, it.step(Op.AND, it.step(Op.TABLE, a, b, c, table), it.step.literal(1)))


@means("ISETP", f"{' '.join(COMPARISONS)} {COMBINATIONS} U32 EX U64 S64")
def _set_predicate(it: Operands) -> None:
    if it.has("U64", "S64"):
        a, b = (_unsigned(it, it.long(text)) if it.has("U64") else it.long(text) for text in it.values)
    else:
        a, b = (it.extended(it.integer(text)) for text in it.values)
    (order,) = (order for name, order in COMPARISONS.items() if it.has(name))
    truth = _compare(it, a, b, order)
    if it.has("EX"):  # the upper halves; where they are equal, the lower ones decide
        truth = it.step(Op.SELECT, _compare(it, a, b, Order.EQ), it.truth(it.predicates[3]), truth)
    set_predicates(it, truth)


@means("SEL", "64")
def _select(it: Operands) -> None:
    read, write = (it.long, it.write_long) if it.has("64") else (it.integer, it.write)
    write(it.step(Op.SELECT, it.truth(it.inputs[0]), read(it.values[1]), read(it.values[2])))


@means("IMNMX VIMNMX VIMNMX3", "U32 S32")
def _minimum_or_maximum(it: Operands) -> None:
    it.write(reduce(lambda a, b: _extreme(it, a, b), map(it.integer, it.values[1:])))


@means("VIADDMNMX", "U32 S32")
def _add_then_limit(it: Operands) -> None:
    a, b, c = map(it.integer, it.values[1:])
    it.write(_extreme(it, it.step(Op.ADD, a, b), c))


def _distance(it: Operands, a: int, b: int) -> int:
    return it.step(
        Op.SELECT, _compare(it, a, b, Order.LT), it.step(Op.SUBTRACT, b, a), it.step(Op.SUBTRACT, a, b)
    )


@means("IABS")
def _absolute(it: Operands) -> None:
    it.write(_distance(it, it.extended(it.integer(it.values[1])), ZERO))


@means("VABSDIFF", "U32")
def _add_distance(it: Operands) -> None:
    a, b, c = map(it.integer, it.values[1:])
    it.write(_sum(it, _distance(it, it.extended(a), it.extended(b)), c))


@means("IDP", "4A U8 S8")
def _dot_product(it: Operands) -> None:
    (_, *kinds), (*factors, total) = it.suffixes, map(it.word, it.values[1:])
    for place in range(0, 32, 8):
        a, b = (
            it.narrow(it.step(Op.RIGHT, word, it.step.literal(place)), 8, kind == "S8")
            for word, kind in zip(factors, kinds, strict=True)
        )
        total = it.step(Op.ADD, total, it.step(Op.MULTIPLY, a, b))
    it.write(total)


@means("PRMT")
def _permute(it: Operands) -> None:
    a, selector, b = map(it.word, it.values[1:])
    it.write(it.step(Op.PERMUTE, it.step(Op.PACK, a, b), selector))


@means("POPC BREV")
def _rearrange_bits(it: Operands) -> None:
    it.write(it.step(Op.COUNT_BITS if it.name.endswith("POPC") else Op.REVERSE, it.integer(it.values[1])))


@means("FLO", "U32 SH")
def _leading_one(it: Operands) -> None:
    if not it.has("U32"):
        raise NotUnderstood
    value = it.integer(it.values[1])
    place = it.step(Op.HIGHEST_BIT, value)
    distance = it.step(Op.SELECT, value, it.step(Op.SUBTRACT, it.step.literal(31), place), place)
    it.write(distance if it.has("SH") else place)


@means("SGXT", "U32")
def _sign_extend(it: Operands) -> None:
    value, bits = map(it.word, it.values[1:])
    unused = it.step(Op.SUBTRACT, it.step.literal(64), _at_most(it, bits, 32))
    it.write(it.step(Op.RIGHT if it.has("U32") else Op.RIGHT_SIGNED, it.step(Op.LEFT, value, unused), unused))


def _at_most(it: Operands, value: int, limit: int) -> int:
    return it.step(
        Op.SELECT, _compare(it, value, it.step.literal(limit), Order.LT), value, it.step.literal(limit)
    )


@means("BMSK")
def _bit_mask(it: Operands) -> None:
    start, bits = map(it.word, it.values[1:])
    it.write(it.step(Op.LEFT, _mask(it, bits), start))


@means("P2R", "B1 B2 B3")
def _save_predicates(it: Operands) -> None:
    mask, first = it.number(3), 8 * int(it.suffixes[0][1]) if it.suffixes else 0
    value = it.step(Op.AND, it.word(it.values[2]), it.step.literal(WORD & ~(mask << first)))
    for bit in range(7):
        if mask >> bit & 1:
            value = it.step(Op.OR, value, it.step(Op.LEFT, it.truth(f"P{bit}"), it.step.literal(first + bit)))
    it.write(value)


@means("R2P")
def _restore_predicates(it: Operands) -> None:
    register, _, byte = it.values[1].partition(".B")
    for bit in range(7):
        shifted = it.step(Op.RIGHT, it.word(register), it.step.literal(8 * int(byte or 0) + bit))
        restored = it.step(Op.AND, shifted, it.step.literal(1))
        it.write_truth(f"P{bit}", restored if it.number(2) >> bit & 1 else it.truth(f"P{bit}"))

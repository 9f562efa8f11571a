"""What the instructions that read memory or other lanes compute."""

from runner.tracer.values.meanings import COMPARISONS, means
from runner.tracer.values.operands import Operands
from runner.tracer.values.steps import LOCAL, SPECIAL, ZERO, NotUnderstood, Op, Order
from runner.traces.opcodes import width_of

_LANE = SPECIAL["SR_LANEID"]
_WIDTHS = "U8 S8 U16 S16 32 64 128"


def _write_loaded(it: Operands, words: list[int]) -> None:
    bits = 8 * width_of(".".join([it.name, *it.suffixes]))
    if bits < 32:
        value = it.step(Op.AND, words[0], it.step.literal((1 << bits) - 1))
        words = [it.step(Op.EXTEND, value, detail=bits) if it.has("S8", "S16") else value]
    it.write(*words[: max(1, bits // 32)])


def _first_of(it: Operands, truth: str) -> int:
    lanes = it.step(Op.BALLOT, it.truth(truth))
    return it.step(Op.HIGHEST_BIT, it.step(Op.AND, lanes, it.step(Op.SUBTRACT, ZERO, lanes)))


@means("LDC LDCU", _WIDTHS)
def _load_constant(it: Operands) -> None:
    _write_loaded(it, [it.word(it.values[1], offset) for offset in range(4)])


# Not STRONG or volatile loads: another warp may write between the hook's read and theirs.
@means("LDG LD LDS", f"{_WIDTHS} E U SYS CONSTANT EF EL LU EU NA LTC64B LTC128B LTC256B")
def _load(it: Operands) -> None:
    _write_loaded(it, [it.step(Op.LOADED, detail=word) for word in range(4)])


def _local_pieces(it: Operands) -> list[int]:
    """For each word, the detail of its step."""
    width = width_of(it.line.opcode)
    return [offset * 8 + min(width, 4) for offset in range(0, width, 4)]


@means("LDL", f"{_WIDTHS} LU")
def _load_local(it: Operands) -> None:
    if not it.follows_local:
        raise NotUnderstood
    memory = it.step.register(LOCAL)
    _write_loaded(it, [it.step(Op.FROM_LOCAL, memory, detail=piece) for piece in _local_pieces(it)])


@means("STL", _WIDTHS)
def _store_local(it: Operands) -> None:
    done = ZERO
    for word, piece in enumerate(_local_pieces(it)):
        done = it.step(Op.TO_LOCAL, it.word(it.values[1], word), done, detail=piece)
    it.step.store(it.step.register(LOCAL), done)


@means("R2UR", "OR")
def _to_uniform(it: Operands) -> None:
    """A predicate marks the lanes with another value, for which a loop comes round again."""
    own = it.word(it.values[1])
    it.write(chosen := it.step(Op.FROM_LANE, own, _first_of(it, "PT")))
    for predicate in it.predicates:
        differs = it.step(Op.COMPARE, own, chosen, detail=COMPARISONS["NE"])
        it.write_truth(
            predicate, it.step(Op.EITHER, differs, it.truth(predicate)) if it.has("OR") else differs
        )


@means("ELECT")
def _elect(it: Operands) -> None:
    elected, candidates = it.predicates
    leader = _first_of(it, candidates)
    it.write(leader)
    it.write_truth(elected, it.step(Op.COMPARE, _LANE, leader, detail=Order.EQ))


@means("VOTE VOTEU", "ANY ALL EQ")
def _vote(it: Operands) -> None:
    verdict, voter = it.predicates
    ayes, voters = (it.step(Op.BALLOT, it.truth(text)) for text in (voter, "PT"))
    all_agree, none = (it.step(Op.COMPARE, ayes, other, detail=Order.EQ) for other in (voters, ZERO))
    verdicts = {"ANY": it.negation(none), "ALL": all_agree, "EQ": it.step(Op.OR, all_agree, none)}
    it.write_truth(verdict, verdicts[it.suffixes[0]])
    if it.values:
        it.write(ayes)


def peers(it: Operands) -> int:
    """For a MATCH, the lanes that have this lane's value."""
    low, high = (it.word(it.values[1], word) for word in range(2))
    return it.step(Op.MATCH, it.step(Op.PACK, low, high) if it.has("U64") else low)


@means("MATCH", "ANY U64")
def _match(it: Operands) -> None:
    it.write(peers(it))


@means("SHFL", "IDX UP DOWN BFLY")
def _shuffle(it: Operands) -> None:
    """As the PTX manual defines shfl.sync."""
    value, distance, bounds = map(it.word, it.values[1:])
    if not it.outputs:
        raise NotUnderstood
    five_bits = it.step.literal(31)
    segment = it.step(Op.AND, it.step(Op.RIGHT, bounds, it.step.literal(8)), five_bits)
    within, first = it.step(Op.XOR, segment, five_bits), it.step(Op.AND, _LANE, segment)
    last = it.step(Op.OR, first, it.step(Op.AND, bounds, within))
    if it.has("IDX"):
        source = it.step(Op.OR, first, it.step(Op.AND, distance, within))
    else:
        op = Op.SUBTRACT if it.has("UP") else Op.ADD if it.has("DOWN") else Op.XOR
        source = it.step(op, _LANE, it.step(Op.AND, distance, five_bits))
    is_valid = it.step(Op.COMPARE, source, last, detail=COMPARISONS["GE" if it.has("UP") else "LE"])
    it.write_truth(it.outputs[0], is_valid)
    it.write(it.step(Op.FROM_LANE, value, it.step(Op.SELECT, is_valid, source, _LANE)))


@means("USETMAXREG", "TRY_ALLOC CTAPOOL")
def _take_registers(it: Operands) -> None:
    """It is tried until other warps have given theirs up. Timing decides that, so the first try succeeds."""
    it.write_truth(it.predicates[0], it.step(Op.ROUGH, it.step.literal(1)))

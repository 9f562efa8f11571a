"""Reads and writes one instruction's operands, as steps."""

import re
import struct

from runner.tracer.sass.disassembly import Line
from runner.tracer.values.steps import UNKNOWN, WORD, ZERO, NotUnderstood, Op, Steps

PREDICATE = re.compile(r"!?U?P[0-7T]")
_REGISTER = re.compile(r"(U?R)(\d+|Z)(?:\.64)?")
_INTEGER = re.compile(r"-?0x[0-9a-f]+")
_FLOAT = re.compile(r"[-+]?(\d[-+.\de]*|INF)")
_CONSTANT = re.compile(r"c\[0x([0-9a-f]+)\]\[(U?R(?:\d+|Z))?\+?(-?0x[0-9a-f]+)?\]")
_KNOWN_BANKS = ("c[0x0]", "c[0x3]")  # the parameters, and the __constant__ variables
_SIGN = 1 << 63


class Operands:
    """An instruction's operands, with the predicates apart, since their number varies within one opcode."""

    def __init__(
        self, line: Line, steps: Steps, starts_division: bool = False, follows_local: bool = False
    ) -> None:
        self.follows_local = follows_local
        self.starts_division = starts_division  # of integers, which corrects its first estimate
        self.line, self.step = line, steps
        self.name, *self.suffixes = line.opcode.split(".")
        self.texts = texts = [text.replace(".reuse", "") for text in line.operands]
        self.values = [text for text in texts if not PREDICATE.fullmatch(text)]
        self.predicates = [text for text in texts if PREDICATE.fullmatch(text)]
        places = [place for place, text in enumerate(texts) if not PREDICATE.fullmatch(text)]
        # Those before the first source are results.
        results = max(0, places[1] - 1) if len(places) > 1 else 0
        self.outputs, self.inputs = self.predicates[:results], self.predicates[results:]

    def has(self, *suffixes: str) -> bool:
        return any(suffix in self.suffixes for suffix in suffixes)

    def number(self, place: int) -> int:
        if not _INTEGER.fullmatch(self.values[place]):
            raise NotUnderstood
        return int(self.values[place], 16)

    def word(self, text: str, offset: int = 0) -> int:
        """32 bits, with no modifier. `offset` picks a later word of a wide operand."""
        if match := _REGISTER.fullmatch(text):
            return ZERO if match[2] == "Z" else self.step.register(f"{match[1]}{int(match[2]) + offset}")
        if _INTEGER.fullmatch(text):
            return self.step.literal(int(text, 16) >> 32 * offset & WORD)
        if text[:6] in _KNOWN_BANKS:
            address = self.constant_address(text, 4 * offset)
            return self.step(Op.CONSTANT, address, detail=_KNOWN_BANKS.index(text[:6]))
        return UNKNOWN

    def constant_address(self, text: str, more: int = 0) -> int:
        if not (match := _CONSTANT.fullmatch(text)):
            return UNKNOWN
        offset = self.step.literal(int(match[3] or "0", 16) + more)
        return self.low(self.step(Op.ADD, self.word(match[2]), offset)) if match[2] else offset

    def integer(self, text: str) -> int:
        """32 bits. A negation keeps its carry, as the adder does."""
        return self.modified(text, self.word(self.bare(text)))

    def modified(self, text: str, value: int) -> int:
        if self.bare(text) == text:
            return value
        return self.step(Op.SUBTRACT, self.step.literal(WORD + (text[0] == "-")), value)

    def long(self, text: str) -> int:
        bare = self.bare(text)
        value = ZERO if bare in ("RZ", "URZ") else self.step(Op.PACK, self.word(bare), self.word(bare, 1))
        return value if bare == text else self.step(Op.SUBTRACT, self.step.literal(-(text[0] == "~")), value)

    def extended(self, value: int) -> int:
        """To 64 bits, with the sign unless the opcode is unsigned."""
        return self.low(value) if self.has("U32") else self.step(Op.EXTEND, value, detail=32)

    def narrow(self, value: int, bits: int, is_signed: bool) -> int:
        """Its lowest bits, extended to 64."""
        if is_signed:
            return self.step(Op.EXTEND, value, detail=bits)
        return self.step(Op.AND, value, self.step.literal((1 << bits) - 1))

    def real(self, text: str, is_double: bool = False) -> int:
        if _FLOAT.fullmatch(text):
            number = float(text) if is_double else struct.unpack("f", struct.pack("f", float(text)))[0]
            return self.step.literal(struct.unpack("Q", struct.pack("d", number))[0])
        bare = text.removeprefix("-").strip("|")
        if _INTEGER.fullmatch(bare):
            raise NotUnderstood
        value = self.long(bare) if is_double else self.step(Op.WIDEN, self.word(bare), detail=self.has("FTZ"))
        if "|" in text:
            value = self.step(Op.AND, value, self.step.literal(_SIGN - 1))
        return self.step(Op.XOR, value, self.step.literal(_SIGN)) if text.startswith("-") else value

    def real_bits(self, text: str) -> int:
        """As a float's 32 bits, which may be half of a double."""
        if _FLOAT.fullmatch(text):
            return self.step.literal(struct.unpack("I", struct.pack("f", float(text)))[0])
        value = self.word(text.removeprefix("-").strip("|"))
        if "|" in text:
            value = self.step(Op.AND, value, self.step.literal(WORD >> 1))
        return self.step(Op.XOR, value, self.step.literal(1 << 31)) if text.startswith("-") else value

    def truth(self, text: str) -> int:
        if text.endswith("T"):
            return self.step.literal(not text.startswith("!"))
        if text.endswith(".SIGN"):
            return self.step(Op.RIGHT, self.word(text.removesuffix(".SIGN")), self.step.literal(31))
        if not PREDICATE.fullmatch(text):
            raise NotUnderstood
        value = self.step.register(text.lstrip("!"))
        return self.negation(value) if text.startswith("!") else value

    def negation(self, truth: int) -> int:
        return self.step(Op.XOR, truth, self.step.literal(1))

    def low(self, value: int) -> int:
        return self.step(Op.AND, value, self.step.literal(WORD)) if value else ZERO

    def high(self, value: int) -> int:
        return self.step(Op.RIGHT, value, self.step.literal(32))

    def write(self, *words: int) -> None:
        """To the first register operand, and those after it."""
        if not (match := _REGISTER.fullmatch(self.values[0])):
            raise NotUnderstood
        for offset, word in enumerate(words if match[2] != "Z" else ()):
            self.step.store(self.word(self.values[0], offset), word, match[1] == "UR")

    def write_long(self, value: int) -> None:
        self.write(value, self.high(value))

    def write_truth(self, predicate: str, truth: int) -> None:
        if not predicate.endswith("T"):
            self.step.store(self.step.register(predicate), truth, predicate.startswith("U"))

    @staticmethod
    def bare(text: str) -> str:
        return text if _INTEGER.fullmatch(text) else text.lstrip("-~")

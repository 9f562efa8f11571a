"""One line for each warp instruction:

pc mask n_dest dests... opcode n_src sources... width [mode addresses...] [immediates] [NoVal | Val values...]
"""

from collections.abc import Sequence
from itertools import accumulate, islice
from typing import NamedTuple, TypeVar

from runner.traces import fields, opcodes
from runner.traces.accel_sim import operands
from runner.traces.accel_sim.block import Block, Warp
from runner.traces.accel_sim.header import Header
from runner.traces.accel_sim.phases import Step
from runner.traces.accel_sim.text import Lines, number
from runner.traces.blocks import ADDRESS_MASK
from runner.traces.foreign import StaticTable, within
from runner.traces.model import ALL_LANES, Access, Event, Record, Space

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_LIST, _STRIDE, _DIFFERENCES = range(3)
_LINES_AT_ONCE = 50_000
_LONGEST_REMEMBERED = 400
_MOST_REMEMBERED = 100_000
_MARKERS = ("REPLAY_START", "REPLAY_END")  # around a spin loop; no instructions


class _Form(NamedTuple):
    """What a line says besides its mask, addresses and register values."""

    instruction: int
    mode: int | None
    space: Space
    synchronises: bool
    destinations: Sequence[str]  # as written, since each has a value
    sources: Sequence[str]


class Parser:
    def __init__(self, header: Header) -> None:
        self.table = StaticTable()
        self.notes: set[str] = set()
        self._header = header
        self._leading = 4 * (header.version < 3 and header.layout != "raw") + header.has_line_numbers
        self._immediates = 2 * (header.version >= 5)  # at most: Accel-Sim 2.0 added one, but no version
        # Most lines recur, whole or up to their addresses, so each is parsed once.
        self._plain: dict[str, tuple[int, int]] = {}
        self._forms: dict[tuple[str, str], _Form] = {}
        self._masks: dict[str, int] = {}

    def read_warp(self, block: Block, warp: Warp, lines: Lines, remaining: int) -> None:
        plain, execute = self._plain, warp.execute
        while remaining:
            before = lines.number
            for lines.number, line in islice(lines.numbered, min(remaining, _LINES_AT_ONCE)):  # noqa: B020
                if known := plain.get(line):
                    execute(*known)
                elif line and not line.isspace():
                    self._parse(warp, line)
                else:
                    lines.count_empty(line)
                    remaining += 1
            if lines.number == before:
                raise ValueError(f"the file ends early: its last warp lacks {remaining} instructions")
            if remaining := remaining - (lines.number - before):
                block.check_size()

    def add(self, warp: Warp, line: str) -> None:
        if known := self._plain.get(line):
            warp.execute(*known)
        else:
            self._parse(warp, line)

    def _parse(self, warp: Warp, line: str) -> None:
        try:
            pc, mask_word, rest = line.split(None, self._leading + 2)[self._leading :]
        except ValueError:
            raise _not_an_instruction(line) from None
        values = ""
        if self._header.version >= 6:
            rest, _, values = rest.partition("Val")
            rest = rest.removesuffix("No")
        text, _, addresses = rest.partition(" 0x")
        try:
            if form := self._forms.get((pc, text)):
                words = addresses.split()
            else:
                if rest.split(None, 2)[1] in _MARKERS:
                    return
                form, words = self._parse_form(pc, rest.split())
                if form.mode is None or len(words) == len(addresses.split()):
                    _remember(self._forms, (pc, text), form, len(pc) + len(text))
            if (mask := self._masks.get(mask_word)) is None:
                mask = number("the mask", mask_word, 16, ALL_LANES)
                _remember(self._masks, mask_word, mask, len(mask_word))
            index, mode, space, synchronises, _, _ = form
            if mask and synchronises:
                self._synchronise(warp, form, mask, words, values.split())
                return
            warp.execute(index, mask)
            if mode is None or not mask:
                _remember(self._plain, line, (index, mask), len(line))
            elif (stride := self._stride(mask, mode, words)) is not None:
                base = number("the address", words[0], 16)
                space = self._header.windows.space_of(space, base)
                warp.add_strided(index, space, within(space, base), stride)
            else:
                warp.add(index, mask, self._access(space, _addresses(mask, mode, words)))
        except IndexError:
            raise _not_an_instruction(line) from None

    def _parse_form(self, pc_word: str, words: list[str]) -> tuple[_Form, list[str]]:
        """`words` follow the mask. Also returns those from the first address on."""
        if pc_word == "warp":
            raise IndexError
        pc = number("the pc", pc_word, 16)
        opcode_at = 1 + number("the number of destinations", words[0], high=255)
        end = opcode_at + 2 + number("the number of sources", words[opcode_at + 1], high=255)
        written, opcode, read = words[1:opcode_at], words[opcode_at], words[opcode_at + 2 : end]
        rest, static = words[end:], operands.Static(written, read)
        if opcodes.kind_of(opcode).action == opcodes.Action.WARPGROUP_MATRIX and len(rest) > 2:
            static = operands.with_matrix_sizes(opcode, static, closes=rest.pop(0))
        width, mode = number("the width", rest.pop(0)), None
        if operands.bulk_action(opcode) is not None and rest[:1] and rest[0].startswith("0x"):
            static, width = static._replace(record=Record.BULK_COPY, immediates=(width,)), 0
        elif width:
            mode = number("the address mode", rest.pop(0), high=_DIFFERENCES)
            if operands.is_memory_barrier(opcode):
                static, width = static._replace(record=Record.MEMORY_BARRIER), 0
        elif len(rest) > self._immediates:
            raise fields.wrong("what follows the instruction", " ".join(rest), "the end of the line")
        else:
            static = operands.with_immediates(opcode, static, rest, self._header.version >= 6)
        index = self.table.index(
            pc, opcode, static.written, static.read, width, immediates=static.immediates, record=static.record
        )
        synchronises = static.record is not None or (self._header.version >= 6 and operands.meets(opcode))
        return _Form(index, mode, self.table.instructions[index].space, synchronises, written, read), rest

    def _stride(self, mask: int, mode: int, words: list[str]) -> int | None:
        """If the access can be stored as it is written. It checks the number of `words` in any case."""
        lanes = mask.bit_count()
        needed = 2 if mode == _STRIDE else lanes
        if not needed <= len(words) <= needed + self._immediates:
            raise ValueError(
                f"address mode {mode} with {lanes} lanes takes {needed} numbers, not {len(words)}"
            )
        if mode != _STRIDE:
            return 0 if lanes == 1 else None
        try:
            stride = int(words[1])
        except ValueError:
            return None
        is_contiguous = not mask & (mask + (mask & -mask))
        return stride if is_contiguous and -(2**31) <= stride < 2**31 else None

    def _access(self, declared: Space, addresses: list[int]) -> Access:
        space = self._header.windows.space_of(declared, addresses[0])
        if space != Space.GLOBAL or min(addresses) < 0 or max(addresses) > ADDRESS_MASK:
            addresses = [within(space, address & ADDRESS_MASK) for address in addresses]
        return Access(space, tuple(addresses))

    def _synchronise(self, warp: Warp, form: _Form, mask: int, words: list[str], values: list[str]) -> None:
        instruction = self.table.instructions[form.instruction]
        registers = operands.register_values(values, len(form.destinations) + len(form.sources))
        effects: Sequence[tuple[int, Event | None, Step | None]]
        if instruction.record == Record.BULK_COPY:
            effects = [(mask, *operands.bulk_copy(instruction, words, self._header.windows))]
        elif instruction.record == Record.MEMORY_BARRIER and not (
            form.mode is not None and (registers or instruction.opcode.startswith("ARRIVES"))
        ):
            effects = [(mask, operands.NOTHING, None)]
            if self._header.version < 6:
                self.notes.add(operands.WITHOUT_VALUES)
        elif form.mode is not None:
            self._stride(mask, form.mode, words)
            addresses = _addresses(mask, form.mode, words)
            effects = operands.memory_barrier(instruction, mask, addresses, registers, self._header.windows)
        else:
            effects = [(mask, *operands.barrier(instruction, registers, bool(form.destinations)))]
        for lanes, event, step in effects:
            warp.execute(form.instruction, lanes)
            if step:
                warp.steps.append(step)
                if step.action == "poll":
                    warp.polls.append(len(warp.records))
            if event is not None:
                warp.add(form.instruction, lanes, event)


def _addresses(mask: int, mode: int, words: list[str]) -> list[int]:
    lanes, base = mask.bit_count(), number("the address", words[0], 16)
    try:
        if mode == _STRIDE:
            return list(accumulate([int(words[1])] * (lanes - 1), initial=base))
        if mode == _DIFFERENCES:
            return list(accumulate(map(int, words[1:lanes]), initial=base))
        return [int(word, 16) for word in words[:lanes]]
    except ValueError:
        raise fields.wrong("the address list", " ".join(words), "numbers") from None


def _remember(known: dict[_Key, _Value], key: _Key, value: _Value, length: int) -> None:
    if len(known) > _MOST_REMEMBERED:
        known.clear()
    if length <= _LONGEST_REMEMBERED:
        known[key] = value


def _not_an_instruction(line: str) -> ValueError:
    if line.lstrip().startswith(("warp", "#")):
        return ValueError("the warp has fewer instructions than its insts line says")
    return fields.wrong("the line", line.strip(), "a whole instruction")

"""A .trace: text as the tracer writes it, with the lines of all running warps interleaved."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from runner.traces import fields
from runner.traces.accel_sim.block import Block, add_once, require_last_block
from runner.traces.accel_sim.header import Header
from runner.traces.accel_sim.instructions import Parser
from runner.traces.accel_sim.text import Lines, lines_after, number, triple

MAX_RUNNING_BLOCKS = 20_000  # a GPU holds a few thousand

# Block and warp; with Accel-Sim 2.0, cluster, place in it and rank; with TOOL_TRACE_CORE, SM and warp slot.
_RAW_FIELDS = (4, 6, 11, 13)
_PC_AND_MASK = re.compile(r"[0-9a-f]{4,} [0-9a-f]{8}", re.IGNORECASE)
_CHECK_EVERY = 1 << 16


def raw_blocks(source: Path, header: Header, parser: Parser) -> Iterator[Block]:
    """Lines are in order of execution. They are counted first, so that a block is kept only while it runs."""
    kernel = header.kernel
    with lines_after(header.length, source) as lines:
        remaining = Counter(tuple(words[:3]) for words in _raw_lines(lines, header))
    with lines_after(header.length, source) as lines:
        seen: set[int] = set()
        running: dict[tuple[str, ...], Block] = {}
        # A copy to shared memory has a line for each of its two addresses. The second is the global one.
        held: defaultdict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
        for words in _raw_lines(lines, header):
            if (block := running.get(key := tuple(words[:3]))) is None:
                add_once(seen, position := triple("the block", ",".join(key), 0), kernel)
                if len(running) >= MAX_RUNNING_BLOCKS:
                    raise ValueError(f"over {MAX_RUNNING_BLOCKS:,} blocks run at once")
                in_cluster = ",".join(words[7:10]) if len(words) > 11 else "0,0,0"
                block = running[key] = Block.empty(kernel, position, triple("cluster cta", in_cluster, 0))
            index, line = number("the warp", words[3], high=len(block.warps) - 1), words[-1]
            first = held[key].pop(index, None)
            if first and _pc(first, header) != _pc(line, header):
                parser.add(block.warps[index], first)
                first = None
            if " LDGSTS" in line and not first:
                held[key][index] = line
            else:
                parser.add(block.warps[index], line)
            remaining[key] -= 1
            if not remaining[key] % _CHECK_EVERY:
                block.check_size()
            if not remaining[key]:
                _require_exits(block, parser, held.pop(key))
                yield running.pop(key)
        require_last_block(seen, kernel)


def _raw_lines(lines: Lines, header: Header) -> Iterator[list[str]]:
    """The numbers that each starts with, and then the rest of it."""
    content = iter(lines)
    first = next(content, "")
    words = first.split(None, max(_RAW_FIELDS) + 3)[header.has_line_numbers :]
    count = next((at for at in _RAW_FIELDS if _PC_AND_MASK.fullmatch(" ".join(words[at : at + 2]))), 0)
    for line in chain([first], content):
        words = line.split(None, count)
        if len(words) <= count or not count or not words[0].isdigit():
            raise fields.wrong("the line", line, "a block, a warp and an instruction")
        yield words


def _pc(line: str, header: Header) -> list[str]:
    return line.split(None, 2)[: 1 + header.has_line_numbers]


def _require_exits(block: Block, parser: Parser, held: dict[int, str]) -> None:
    for index, warp in enumerate(block.warps):
        if index in held or not warp.exits(parser.table.instructions):
            raise ValueError(f"the file ends early: warp {index} of block {block.position} never exits")

"""The two layouts of text: as the tracer writes it, and grouped by block and warp in post-processing."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

from runner.traces import fields
from runner.traces.accel_sim.header import Header
from runner.traces.accel_sim.instructions import MAX_WARP_INSTRUCTIONS, Block, Parser
from runner.traces.accel_sim.text import Lines, lines_after, number, triple
from runner.traces.foreign import linear_id
from runner.traces.model import Dim3, Kernel

MAX_RUNNING_BLOCKS = 20_000  # a GPU holds a few thousand

# Block and warp; with Accel-Sim 2.0, cluster, place in it and rank; with TOOL_TRACE_CORE, SM and warp slot.
_RAW_FIELDS = (4, 6, 11, 13)
_PC_AND_MASK = re.compile(r"[0-9a-f]{4,} [0-9a-f]{8}", re.IGNORECASE)
_CHECK_EVERY = 1 << 16


def grouped_blocks(source: Path, header: Header, parser: Parser) -> Iterator[Block]:
    with lines_after(header.length, source) as lines:
        seen: set[int] = set()
        content = iter(lines)
        for line in content:
            if line != "#BEGIN_TB":
                raise fields.wrong("the line", line, "#BEGIN_TB")
            position = triple("thread block", _value_of("thread block", next(content, None)), 0)
            add_once(seen, position, header.kernel)
            yield _read_block(Block.empty(header.kernel, position), lines, parser)
        _require_last_block(seen, header.kernel)


def add_once(seen: set[int], position: Dim3, kernel: Kernel) -> None:
    if (block_id := linear_id(position, kernel.grid)) in seen:
        raise ValueError(f"block {position} appears twice")
    seen.add(block_id)


def _require_last_block(seen: Collection[int], kernel: Kernel) -> None:
    """Empty blocks are left out. Text has no end mark, so at the end that cannot be told from a cut."""
    if kernel.block_count - 1 not in seen:
        raise ValueError(f"the file ends early, after {len(seen)} of the grid's {kernel.block_count} blocks")


def _read_block(block: Block, lines: Lines, parser: Parser) -> Block:
    content = iter(lines)
    line = next(content, None)
    for key in ("cluster id", "cluster cta", "cluster rank"):
        if line and line.split()[:2] == key.split():
            if key == "cluster cta":
                block = block._replace(in_cluster=triple(key, _value_of(key, line), 0))
            line = next(content, None)
    seen = set()
    while line != "#END_TB":
        index = number("warp", _value_of("warp", line), high=len(block.warps) - 1)
        if index in seen:
            raise ValueError(f"warp {index} appears twice in its block")
        seen.add(index)
        count = number("insts", _value_of("insts", next(content, None)), high=MAX_WARP_INSTRUCTIONS)
        parser.read_warp(block, block.warps[index], lines, count)
        line = next(content, None)
    return block


def _value_of(key: str, line: str | None) -> str:
    if line is None:
        raise ValueError("the file ends early, inside a block")
    name, _, value = line.partition("=")
    if name.split() != key.split():
        raise fields.wrong("the line", line, f"{key} = ...")
    return value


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
        _require_last_block(seen, kernel)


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
        first, count, mask = warp.runs[-3:] or (0, 0, 0)
        exits = mask and parser.table.instructions[first + count - 1].opcode.startswith("EXIT")
        if index in held or not exits:
            raise ValueError(f"the file ends early: warp {index} of block {block.position} never exits")

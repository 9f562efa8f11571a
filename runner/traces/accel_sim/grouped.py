"""A .traceg: text that post-processing has grouped by block and warp."""

from collections.abc import Iterator
from pathlib import Path

from runner.traces import fields
from runner.traces.accel_sim.block import MAX_WARP_INSTRUCTIONS, Block, add_once, require_last_block
from runner.traces.accel_sim.header import Header
from runner.traces.accel_sim.instructions import Parser
from runner.traces.accel_sim.text import Lines, lines_after, number, triple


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
        require_last_block(seen, header.kernel)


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

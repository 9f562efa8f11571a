"""From a kernel file of any layout to ours: blocks in dispatch order, each cluster whole."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import accumulate, groupby, islice
from pathlib import Path
from typing import NamedTuple

from runner.errors import located
from runner.traces import fields
from runner.traces.accel_sim.block import Block
from runner.traces.accel_sim.grouped import grouped_blocks
from runner.traces.accel_sim.header import Header
from runner.traces.accel_sim.instructions import Parser
from runner.traces.accel_sim.phases import Cluster, Step
from runner.traces.accel_sim.raw import raw_blocks
from runner.traces.accel_sim.tracez import tracez_blocks
from runner.traces.blocks import MEMORY_BARRIER, encode_block
from runner.traces.builder import dispatch_order
from runner.traces.foreign import ABSENT_BLOCKS, Progress, Shelf, linear_id
from runner.traces.kernel_file import KernelWriter
from runner.traces.model import BarrierAction, Dim3, Kernel

MAX_CLUSTER_BLOCKS = 16

_READERS = {"grouped": grouped_blocks, "raw": raw_blocks, "tracez": tracez_blocks}
_NAMED = 3
_CUT_SHORT = "Some warps never reach their EXIT, so the figures cover only a part of the kernel"


class _Encoded(NamedTuple):
    data: bytes
    steps: list[list[Step]]
    polls: list[list[int]]  # where each warp's are in `data`


def convert(source: Path, header: Header, destination: Path, progress: Progress) -> None:
    parser = Parser(header)
    in_cluster: dict[Dim3, Dim3] = {}
    all_exit = True
    with located(source), Shelf[_Encoded](destination.parent) as shelf:
        for block in _READERS[header.layout](source, header, parser):
            block.check_size()
            all_exit &= all(warp.exits(parser.table.instructions) for warp in block.warps)
            shelf.put(block.position, _encode(block))
            in_cluster[block.position] = block.in_cluster
            progress(1)
        # Code without any EXIT is a fragment that was written by hand.
        if not all_exit and any(one.opcode.startswith("EXIT") for one in parser.table.instructions):
            parser.notes.add(_CUT_SHORT)
        kernel = _with_cluster(header.kernel, in_cluster)
        unexplained = 0
        with KernelWriter(destination, kernel, parser.table.instructions) as writer:
            for ranks in _clusters(in_cluster, kernel):
                # The engine takes every so many blocks for a cluster, so an absent one keeps its place.
                blocks = [
                    shelf.get(at) if at in in_cluster else _encode(Block.empty(kernel, at)) for at in ranks
                ]
                unexplained += _write_cluster(blocks, writer)
            writer.notes = [*sorted(parser.notes), *_absent(in_cluster, kernel)]
            if unexplained:
                writer.notes.append(
                    "Nothing in the trace ends some waits at shared-memory barriers, so no warp waits there, "
                    "and cycles may be too few"
                )


def _encode(block: Block) -> _Encoded:
    data = encode_block(block.position, block.warps)
    sizes = [len(warp.records) for warp in block.warps]
    starts = accumulate(sizes, initial=len(data) - sum(sizes))
    polls = [[start + at for at in warp.polls] for warp, start in zip(block.warps, starts, strict=False)]
    return _Encoded(data, [warp.steps for warp in block.warps], polls)


def _with_cluster(kernel: Kernel, in_cluster: dict[Dim3, Dim3]) -> Kernel:
    """No header gives the size of a cluster, but each block tells its place in one."""
    shape = [1 + max(places) for places in zip(*set(in_cluster.values()), strict=True)]
    kernel = fields.kernel_from(asdict(kernel) | {"cluster": shape})
    if math.prod(shape) > MAX_CLUSTER_BLOCKS:
        raise fields.wrong("cluster", kernel.cluster, f"at most {MAX_CLUSTER_BLOCKS} blocks")
    if math.prod(shape) > 1:
        for position, place in in_cluster.items():
            if place != tuple(at % size for at, size in zip(position, shape, strict=True)):
                raise ValueError(f"block {position} cannot be at {place} in a cluster of {kernel.cluster}")
    return kernel


def _clusters(positions: Iterable[Dim3], kernel: Kernel) -> Iterable[list[Dim3]]:
    """Those that have a block in `positions`, in dispatch order, each by rank."""
    width, height, depth = kernel.cluster
    places = list(dispatch_order(Kernel("", kernel.cluster, kernel.block)))
    corners = sorted((z - z % depth, y - y % height, x - x % width) for x, y, z in positions)
    return ([(x + dx, y + dy, z + dz) for dx, dy, dz in places] for (z, y, x), _ in groupby(corners))


def _write_cluster(blocks: list[_Encoded], writer: KernelWriter) -> int:
    """Returns how many waits nothing ends."""
    data, unexplained = [bytearray(block.data) for block in blocks], 0
    if any(polls for block in blocks for polls in block.polls):
        cluster = Cluster([block.steps for block in blocks])
        for rank, warp, poll, address, phases in cluster.waits:
            at = blocks[rank].polls[warp][poll]
            MEMORY_BARRIER.pack_into(data[rank], at, BarrierAction.WAIT, 0, address, phases % 2**32, 0)
        unexplained = cluster.unexplained
    for block in data:
        writer.add_blocks(bytes(block))
    return unexplained


def _absent(present: dict[Dim3, Dim3], kernel: Kernel) -> list[str]:
    if not (count := kernel.block_count - len(present)):
        return []
    ids = {linear_id(position, kernel.grid) for position in present}
    absent = (number for number in range(kernel.block_count) if number not in ids)
    named = ", ".join(map(str, islice(absent, _NAMED))) + f" and {count - _NAMED:,} more" * (count > _NAMED)
    subject = f"Block {named} is" if count == 1 else f"Blocks {named} are"
    return [f"{subject} {ABSENT_BLOCKS}"]

"""The shapes of graphs, and how streams and events express the same order."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple


class Node(NamedTuple):
    after: range  # the nodes that it depends on
    stream: int  # where it runs when there is no graph


class StreamCall(NamedTuple):
    """`launch` node `subject`; `record` the stream's event; or `wait` for the event of stream `subject`."""

    action: Literal["launch", "record", "wait"]
    stream: int
    subject: int


def topology(shape: str, count: int, branches: int = 1) -> list[Node]:
    if shape == "fork_join":
        return [_fork_join_node(index, branches) for index in range(count)]
    width = branches if shape == "parallel" else 1
    return [Node(_one(index - width), index % width) for index in range(count)]


def _fork_join_node(index: int, branches: int) -> Node:
    """One node, then `branches` side by side, then one that joins them and forks again, and so on."""
    place = index % (branches + 1)
    if place == 0:
        return Node(range(max(index - branches, 0), index), 0)
    return Node(_one(index - place), place - 1)


def _one(index: int) -> range:
    return range(index, index + 1) if index >= 0 else range(0)


def stream_calls(nodes: Sequence[Node]) -> Iterator[StreamCall]:
    """The work starts and ends on stream 0, as a capture requires. Events are used only between streams."""
    awaited = {other for node in nodes for other in node.after if nodes[other].stream != node.stream}
    followed = {other for node in nodes for other in node.after}
    if roots := [node.stream for node in nodes if node.stream and not node.after]:
        yield StreamCall("record", 0, 0)
        yield from (StreamCall("wait", stream, 0) for stream in roots)
    for index, (after, stream) in enumerate(nodes):
        for other in after:
            if nodes[other].stream != stream:
                yield StreamCall("wait", stream, nodes[other].stream)
        yield StreamCall("launch", stream, index)
        if index in awaited:
            yield StreamCall("record", stream, stream)
    for index, (_, stream) in enumerate(nodes):
        if stream and index not in followed:
            yield StreamCall("record", stream, stream)
            yield StreamCall("wait", 0, stream)

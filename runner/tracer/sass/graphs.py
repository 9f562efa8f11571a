"""Two calculations on directed graphs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


def post_dominators(successors: Sequence[Sequence[int]]) -> dict[int, int]:
    """For each node that has one, the nearest other node that lies on all its paths to an end.

    This is the algorithm of Cooper, Harvey and Kennedy, on the reversed graph.
    """
    end = len(successors)
    following = [list(targets) or [end] for targets in successors]
    sources = defaultdict(list)
    for node, targets in enumerate(following):
        for target in targets:
            sources[target].append(node)
    order: dict[int, int] = {}
    seen, stack = {end}, [(end, iter(sources[end]))]
    while stack:
        node, remaining = stack[-1]
        source = next((source for source in remaining if source not in seen), None)
        if source is None:
            order[stack.pop()[0]] = len(order)
        else:
            seen.add(source)
            stack.append((source, iter(sources[source])))

    nearest, changed = {end: end}, True
    while changed:
        changed = False
        for node in list(order)[-2::-1]:
            meeting, *others = (target for target in following[node] if target in nearest)
            for other in others:
                while meeting != other:
                    if order[meeting] < order[other]:
                        meeting = nearest[meeting]
                    else:
                        other = nearest[other]
            changed |= nearest.get(node) != meeting
            nearest[node] = meeting
    return {node: meeting for node, meeting in nearest.items() if meeting != end}


class Sums(Generic[Key]):
    """Non-negative unknowns, solved as soon as a known sum has only one of them left."""

    def __init__(self) -> None:
        self.values: dict[Key, int] = {}
        self._sums: dict[Key, list[tuple[list[Key], int]]] = defaultdict(list)

    def require(self, keys: Iterable[Key], total: int) -> None:
        terms = list(keys)
        for key in terms:
            self._sums[key].append((terms, total))
        self._propagate([(terms, total)])

    def assume(self, key: Key, value: int) -> None:
        """Settle an unknown, unless the sums have done so. The value is cut to what they leave for it."""
        if key not in self.values:
            self.values[key] = max(0, min([value, *(self._left(*entry) for entry in self._sums[key])]))
            self._propagate(list(self._sums[key]))

    def _left(self, terms: list[Key], total: int) -> int:
        return max(0, total - sum(self.values.get(key, 0) for key in terms))

    def _propagate(self, pending: list[tuple[list[Key], int]]) -> None:
        while pending:
            terms, total = pending.pop()
            unknown, left = [key for key in terms if key not in self.values], self._left(terms, total)
            if len(unknown) == 1 or not left:
                for key in unknown:
                    self.values[key] = left
                    pending += self._sums[key]

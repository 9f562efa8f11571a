"""A set of addresses, kept as ranges that merge when they touch."""

from bisect import bisect_left, insort


class Ranges:
    def __init__(self) -> None:
        self.end_of: dict[int, int] = {}
        self.start_of: dict[int, int] = {}
        self.by_size: list[tuple[int, int]] = []  # (size, start), ascending

    # These two are most of the arena's time, so they call no helpers.

    def add(self, start: int, end: int) -> None:
        end_of, start_of, by_size = self.end_of, self.start_of, self.by_size
        if end in end_of:
            above, end = end, end_of.pop(end)
            del by_size[bisect_left(by_size, (end - above, above))]
        if start in start_of:
            below, start = start, start_of.pop(start)
            del by_size[bisect_left(by_size, (below - start, start))]
        end_of[start], start_of[end] = end, start
        insort(by_size, (end - start, start))

    def take_best_fit(self, size: int) -> int | None:
        """Take `size` addresses from the start of the smallest range that has them."""
        by_size = self.by_size
        position = bisect_left(by_size, (size,))
        if position == len(by_size):
            return None
        found, start = by_size.pop(position)
        end = self.end_of.pop(start)
        if found == size:
            del self.start_of[end]
        else:
            rest = start + size
            self.end_of[rest], self.start_of[end] = end, rest
            insort(by_size, (found - size, rest))
        return start

    def cut(self, range_start: int, start: int, end: int) -> None:
        """Take the addresses from `start` to `end` out of the range that begins at `range_start`."""
        range_end = self.end_of.pop(range_start)
        position = bisect_left(self.by_size, (range_end - range_start, range_start))
        del self.start_of[range_end], self.by_size[position]
        if range_start < start:
            self.add(range_start, start)
        if end < range_end:
            self.add(end, range_end)

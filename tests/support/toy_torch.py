"""A second, naive model of PyTorch's allocator that writes snapshots as PyTorch does.

It keeps no free lists: its free space is whatever the live blocks leave, found afresh each time.
"""

import pickle
import random
from dataclasses import dataclass, field

from runner.memory.caching.settings import parse_settings
from runner.units import round_up

MIB = 1 << 20


class OutOfMemory(Exception):
    pass


@dataclass(eq=False)
class Segment:
    address: int
    size: int
    stream: int
    pool: tuple
    small: bool
    page: int
    mapped: set | None  # the pages of an expandable one
    idle_since: int = 0
    blocks: dict = field(default_factory=dict)  # size and requested size, by address

    def ranges(self):
        if self.mapped is None:
            return [(self.address, self.address + self.size)]
        firsts = sorted(page for page in self.mapped if page - 1 not in self.mapped)
        lasts = sorted(page for page in self.mapped if page + 1 not in self.mapped)
        return [(self.at(first), self.at(last + 1)) for first, last in zip(firsts, lasts, strict=True)]

    def at(self, page):
        return self.address + page * self.page

    def holes(self, ranges=None):
        for start, end in ranges or self.ranges():
            for address in [*sorted(a for a in self.blocks if start <= a < end), end]:
                if address > start:
                    yield start, address
                start = address + self.blocks.get(address, (0,))[0]


class ToyTorch:
    def __init__(self, settings="default", capacity=None, stacks=True, oldest_first=False):
        self.text, self.settings, self.capacity = settings, parse_settings(settings), capacity
        self.max_split = (self.settings.max_split_size_mb or 1 << 40) * MIB
        self.stacks, self.oldest_first = stacks, oldest_first
        self.segments, self.trace, self.waiting, self.dead_pools = [], [], [], set()
        self.reserved = self.peak = self.retries = self.large_requests = 0
        self.frames, self.lines, self.driver = [], {}, random.Random(0)

    def allocate(self, requested, stream=0, pool=(0, 0), line=1):
        self._called_from(line)
        size, settings = self._rounded(requested), self.settings
        small = size <= MIB
        self.large_requests += not small and pool == (0, 0)
        own = [s for s in self.segments if (s.stream, s.pool, s.small) == (stream, pool, small)]
        found = self._cached(own, size)
        if not found and settings.garbage_collection_threshold and self.capacity:
            self._collect()
        found = found or self._reserve(size, stream, pool)
        if not found and self._release_oversize(own, size):
            found = self._reserve(size, stream, pool)
        if not found and pool == (0, 0):
            self._empty()
            self.retries += 1
            found = self._reserve(size, stream, pool)
        if not found:
            self._log("oom", None, size, stream, device_free=1 << 36)
            raise OutOfMemory
        segment, start, end = found
        rest = end - start - size
        splits = rest >= 512 if small or segment.mapped is not None else rest > MIB and size < self.max_split
        segment.blocks[start] = size if splits else end - start, requested
        self._log("alloc", start, requested, stream)
        return segment, start

    def free(self, block, delayed=False):
        self._called_from(2)
        segment, address = block
        self._log("free_requested", address, segment.blocks[address][1], segment.stream)
        self.waiting.append(block) if delayed else self._complete(block)

    def finish_delayed_frees(self):
        self._called_from(3)
        while self.waiting:
            self._complete(self.waiting.pop())

    def empty_cache(self):
        self._called_from(4)
        self._empty()

    def snapshot(self, last=None, skip=()):
        trace = [entry for entry in self.trace if entry["action"] not in skip][-(last or 0) :]
        segments = [self._described(segment, *span) for segment in self.segments for span in segment.ranges()]
        settings = {"PYTORCH_CUDA_ALLOC_CONF": "" if self.text == "default" else self.text}
        return {"segments": segments, "device_traces": [trace], "allocator_settings": settings}

    def dump(self, path, **options):
        path.write_bytes(pickle.dumps(self.snapshot(**options)))
        return path

    def _described(self, segment, start, end):
        waiting = {address for _, address in self.waiting}
        blocks = [
            {"address": a, "size": b - a, "state": "inactive"} for a, b in segment.holes([(start, end)])
        ]
        for address, (size, requested) in segment.blocks.items():
            if start <= address < end:
                state = "active_pending_free" if address in waiting else "active_allocated"
                blocks.append({"address": address, "size": size, "requested_size": requested, "state": state})
        return {
            "device": 0,
            "address": start,
            "total_size": end - start,
            "stream": segment.stream,
            "segment_pool_id": segment.pool,
            "is_expandable": segment.mapped is not None,
            "blocks": sorted(blocks, key=lambda block: block["address"]),
        }

    def _rounded(self, size):
        power = size.bit_length() - 1
        divisions = self.settings.roundup_power2_divisions[min(max(power - 20, 0), 15)]
        return round_up(size, 2**power // divisions if divisions and size > 512 * divisions else 512)

    def _cached(self, own, size):
        def order(hole):
            segment, start, end = hole
            return end - start, own.index(segment) if self.oldest_first else 0, start

        def could_grow_to(segment, start, end):
            if segment.mapped is None or end in segment.blocks:
                return end - start
            return min((first for first, _ in segment.ranges() if first > end), default=1 << 62) - start

        holes = sorted(((s, a, b) for s in own for a, b in s.holes() if b - a >= size), key=order)
        while holes[1:] and could_grow_to(*holes[1]) < could_grow_to(*holes[0]):
            del holes[0]
        slack = (self.settings.max_non_split_rounding_mb or self.settings.large_segment_size_mb) * MIB
        if holes and order(holes[0])[0] < (self.max_split if size < self.max_split else size + slack):
            return holes[0]
        return None

    def _reserve(self, size, stream, pool):
        small = size <= MIB
        page = 2 * MIB if small else self.settings.large_segment_size_mb * MIB
        whole = page if size < 10 * MIB else round_up(size, 2 * MIB)
        if self.capacity and self.reserved + whole > self.capacity:
            return None
        address = self.driver.randrange(1, 1 << 20) << 37
        if not self.settings.expandable_segments:
            self.segments.append(segment := Segment(address, whole, stream, pool, small, page, None))
            self._change("segment_alloc", segment, address, whole)
            return segment, address, address + whole
        own = [s for s in self.segments if (s.stream, s.pool, s.small) == (stream, pool, small)]
        self.segments += [] if own else (own := [Segment(address, 1 << 36, stream, pool, small, page, set())])
        (segment,) = own
        for first, end in segment.holes([(segment.address, segment.address + segment.size)]):
            pages = range((first - segment.address) // page, -((segment.address - end) // page))
            if end - first >= size and any(number not in segment.mapped for number in pages):
                break
        for number in range(pages.start, -((segment.address - first - size) // page)):
            if number not in segment.mapped:
                segment.mapped.add(number)
                self._change("segment_map", segment, segment.at(number), page)
        return next((segment, a, b) for a, b in segment.holes() if a == first)

    def _collect(self):
        threshold = int(self.settings.garbage_collection_threshold * self.capacity)
        while self.reserved > threshold and (
            idle := [s for s in self._idle() if not s.small and s.pool == (0, 0)]
        ):
            ages = [self.large_requests - segment.idle_since for segment in idle]
            for segment, age in zip(idle, ages, strict=True):
                if age >= sum(ages) / len(ages):
                    self._release(segment)

    def _release_oversize(self, own, size):
        wanted = max(size, self.max_split)
        idle = [s for s in self._idle() if s in own and s.size >= self.max_split]
        idle.sort(key=lambda s: (s.size, own.index(s) if self.oldest_first else s.address))
        for segment in [s for s in idle if s.size >= wanted][:1] or reversed(idle):
            self._release(segment)
            if (wanted := wanted - segment.size) <= 0:
                return True
        return False

    def _empty(self):
        while self.waiting:
            self._complete(self.waiting.pop())
        for segment in [s for s in self.segments if s.pool in {(0, 0), *self.dead_pools}]:
            if segment.mapped is None and not segment.blocks:
                self._release(segment)
            for start, end in list(segment.holes()) if segment.mapped else ():
                pages = range(
                    -((segment.address - start) // segment.page), (end - segment.address) // segment.page
                )
                if pages:
                    segment.mapped -= set(pages)
                    self._change("segment_unmap", segment, segment.at(pages[0]), -len(pages) * segment.page)

    def _idle(self):
        return [segment for segment in self.segments if segment.mapped is None and not segment.blocks]

    def _release(self, segment):
        self.segments.remove(segment)
        self._change("segment_free", segment, segment.address, -segment.size)

    def _complete(self, block):
        segment, address = block
        self._log("free_completed", address, segment.blocks.pop(address)[1], segment.stream)
        segment.idle_since = self.large_requests

    def _change(self, action, segment, address, size):
        self.reserved += size
        self.peak = max(self.peak, self.reserved)
        self._log(action, address, abs(size), segment.stream)

    def _called_from(self, line):
        frames = [
            {"filename": "/venv/site-packages/torch/nn/module.py", "line": 7, "name": "forward"},
            {"filename": "train.py", "line": line, "name": "step"},
        ]
        self.frames = self.lines.setdefault(line, frames) if self.stacks else []

    def _log(self, action, address, size, stream, **more):
        where = {} if address is None else {"addr": address}
        self.trace.append(
            {"action": action, **where, "size": size, "stream": stream, "frames": self.frames, **more}
        )


def run_random_program(torch, seed, steps=150, graphs=False, empties=True):
    """Returns whether it ran to its end."""
    draw, live, pool, pools = random.Random(seed), [], (0, 0), []
    try:
        for _ in range(steps):
            chance, capturing = draw.random(), pool != (0, 0)
            if chance < 0.03 and graphs:
                if not capturing:
                    torch.empty_cache()
                    pools.append((len(torch.trace), 1))
                pool = (0, 0) if capturing else pools[-1]
            elif chance < 0.05 and not capturing and empties:
                if pools and draw.random() < 0.5:
                    torch.dead_pools.add(pools.pop(0))
                torch.empty_cache()
            elif chance < 0.1 and not capturing:
                torch.finish_delayed_frees()
            elif (at := draw.randrange(24)) < len(live):
                torch.free(live.pop(at), delayed=draw.random() < 0.15 and not capturing)
            else:
                size = draw.choice(
                    [int(2 ** draw.uniform(5, 21)), int(2 ** draw.uniform(20, 26.5)), 12 * MIB]
                )
                stream = 9 if capturing else draw.choice([0, 0, 0, 7])
                live.append(torch.allocate(size, stream, pool, line=draw.randrange(10, 14)))
    except OutOfMemory:
        return False
    return True

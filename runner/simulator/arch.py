"""The parameters of a simulated GPU. The values, and where each comes from, are in conf/arch/.

Times are cycles of `clock_mhz`; a `clock_scale` makes those of its part shorter or longer.
Latencies add up along a load's path:

    L1 hit   l1.latency
    L2 hit   + 2 * interconnect.latency + l2.latency   (+ l2.remote_latency from another partition)
    DRAM     + dram.latency                            (+ dram.row_miss_latency if its row is closed)
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from operator import attrgetter
from typing import Any, Literal

from runner.errors import InputError
from runner.simulator.policies import Policies, Prefetcher, Replacement, Scheduler
from runner.units import Size, format_size

LINE_BYTES = 128
CONSTANT_LINE_BYTES = 64
SECTOR_BYTES = 32
MAX_WARPS_PER_SUB_CORE = 64

SetHash = Literal["linear", "scrambled"]


def _between(low: float, high: float) -> Any:
    return field(metadata={"range": (low, high)})


def _usually(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _unknown_or_up_to(high: float) -> Any:
    return _usually(0, 0, high)


def _rate(default: float) -> Any:
    return _usually(default, 0.001, 1000)


def _clock_scale() -> Any:
    return _usually(1.0, 0.1, 10)


def _cycles(low: int = 0) -> Any:
    return _between(low, 1_000_000)


@dataclass(frozen=True, kw_only=True)
class Launch:
    latency: int = _cycles()  # the fixed cost of a kernel
    block_interval: float = _cycles()  # between two blocks, over the whole GPU
    block_latency: int = _cycles(1)  # from a block's end to its successor's start
    retire_cycles: float = _usually(0, 0, 1000)  # between two blocks' ends on an SM, for each that it holds
    warp_interval: float = _cycles()  # between the starts of two warps on one SM
    lead_blocks: int = _between(0, 1024)  # so many SMs get blocks first, if the GPCs are unequal
    profiler_share: float = _unknown_or_up_to(1)  # of `latency`, what only Nsight Compute adds


@dataclass(frozen=True, kw_only=True)
class Sm:
    count: int = _between(1, 1024)
    sub_cores: int = _between(1, 16)
    scheduler: Scheduler
    dependencies: Literal["auto", "scoreboard"]  # auto: the compiler's control bits, if the trace has them
    max_threads: int = _between(32, 8192)
    max_blocks: int = _between(1, 256)
    registers: int = _between(256, 1 << 24)
    register_unit: int = _between(1, 4096)  # a warp's registers are rounded up to this
    register_banks: bool  # each of two banks gives one operand a cycle; needs control bits
    operand_buffer: int = _usually(2, 0, 1000)  # cycles by which those may fall behind before issue stops
    late_results: bool = False  # those of loads and special functions hold up other instructions
    branch_latency: int = _cycles()  # added when a branch is taken
    join_latency: int = _usually(0, 0, 1_000_000)  # added where a warp's lanes go on together (BSYNC)
    switch_latency: int = _usually(0, 0, 1_000_000)  # beyond a taken branch, where some wait there for others
    yield_latency: int = _usually(0, 0, 100)  # of a YIELD, which offers the warp's other lanes a turn
    break_latency: int = _usually(0, 0, 100)  # of a BREAK, by which lanes leave those that will join
    indirect_latency: int = _usually(0, 0, 1_000_000)  # of a branch to a register; with 0 it is as any other
    to_uniform_latency: int = _usually(0, 0, 1_000_000)  # added where a special register is read so (S2UR)
    range_check_latency: int = _usually(0, 0, 1_000_000)  # added to the check in a division (FCHK)
    wide_product_latency: int = _usually(0, 0, 100)  # added to the stall count of a 64-bit product
    reduce_latency: int = _usually(0, 0, 1_000_000)  # added to a reduction over a warp or a block
    frees_each_warp: bool = False  # a warp's registers and place come free before its block ends
    barrier_deferral: int = _usually(0, 0, 1_000_000)  # for which a warp that has arrived can still issue
    barrier_latency: int = _cycles()  # from the last arrival to the release
    barrier_interval: float = _cycles()  # between two arrivals on one SM
    fence_latency: int = _cycles()  # the least that a fence wider than the block takes
    gpcs: int = _between(1, 1024)  # pairs of SMs are dealt out to these; a cluster stays within one
    cpcs: int = _usually(1, 1, 16)  # parts of a GPC, each with an equal share of its way out
    cluster_latency: int = _cycles(1)  # to another SM of the cluster and back
    clock_scale: float = _clock_scale()  # with the L1 and each SM's ports on the interconnect


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    latency: int = _cycles(1)
    interval: int = _cycles(1)  # between two warp instructions on one sub-core


@dataclass(frozen=True, kw_only=True)
class TensorRates:
    """Multiply-adds of each type for one of FP16 or BF16 with FP32 sums. The defaults are the H100's."""

    tf32: float = _rate(0.5)
    fp8: float = _rate(2)
    int8: float = _rate(2)
    fp4: float = _rate(4)
    fp64: float = _rate(1 / 16)  # of warpgroup_fma_per_cycle
    fp16_sums: float = _rate(1)  # a further factor for FP16 sums, which GeForce cards do at twice the rate


@dataclass(frozen=True, kw_only=True)
class Tensor:
    latency: int = _cycles(1)  # beyond the cycles for which the instruction holds the unit
    fma_per_cycle: float = _between(1, 1 << 20)  # 16-bit, on one sub-core, for mma.sync
    warpgroup_fma_per_cycle: float = _between(1, 1 << 20)  # the same for wgmma and tcgen05
    warpgroup_latency: int = _cycles(1)
    rates: TensorRates = TensorRates()


@dataclass(frozen=True, kw_only=True)
class Pipelines:
    integer: Pipeline
    integer_multiply: Pipeline  # also takes an issue slot of fp32
    fp16: Pipeline
    fp32: Pipeline
    fp64: Pipeline
    special: Pipeline  # special functions and conversions
    uniform: Pipeline
    system: Pipeline  # reads of special registers
    load_store: Pipeline  # its latency is the time until the operands are read
    tensor: Tensor


@dataclass(frozen=True, kw_only=True)
class Shared:
    carve_outs: str  # the KiB of l1.size that can become shared memory, as in "0 8 16"
    headroom: bool  # the driver carves out more than the resident blocks need
    reserved_per_block: Size = _between(0, 1 << 20)
    banks: int = _between(1, 64)
    latency: int = _cycles(1)
    atomic_interval: int = _cycles(1)  # for each lane that meets another in a bank
    operand_latency: int = _usually(0, 0, 1000)  # for each further register that an atomic or a shuffle reads
    generic_interval: int = _usually(1, 1, 1000)  # the least cycles of an access by a generic address

    @property
    def sizes(self) -> list[int]:
        return list(_carve_outs(self.carve_outs))


@cache  # a sweep asks several times for each job
def _carve_outs(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not words or not all(word.isascii() and word.isdigit() and len(word) < 6 for word in words):
        raise InputError(f'arch.shared.carve_outs is {text!r}. List sizes in KiB, as in "0 8 16".')
    return tuple(sorted(int(word) << 10 for word in words))


@dataclass(frozen=True, kw_only=True)
class L1:
    size: Size = _between(LINE_BYTES, 1 << 23)
    reserved: Size = _between(0, 1 << 23)  # of `size`, what neither loads nor shared memory get
    unified: bool  # shared memory is carved out of `size`
    ways: int = _between(1, 256)
    latency: int = _cycles(1)
    register_cycles: int = _usually(0, 0, 1000)  # to return each further register of a wide load
    tags_per_cycle: int = _between(1, 32)
    tag_hash_low: int = _usually(0xAAAAAA80, 0, 2**32 - 1)  # address bits whose parity picks the tag bank
    tag_hash_high: int = _usually(0x55555500, 0, 2**32 - 1)  # the same for that number's second bit
    overlap_cycles: int = _usually(0, 0, 1000)  # by which the tags and the banks can get ahead of each other
    queue: int = _between(1, 1024)  # instructions of one sub-core that may wait for the cache
    miss_queue: int = _between(1, 16384)  # lines that one SM may have in flight
    ordered_misses: bool = False  # a warp's loads that miss complete in order, and only then take the banks
    waiting_loads: int = _usually(16384, 1, 16384)  # of few lines; with that many, the cache stops
    late_load_interval: float = _usually(
        1, 0, 1000
    )  # the least between two of those, once their data is there
    late_load_burst: int = _usually(0, 0, 1_000_000)  # the longest that they keep a hit from the banks
    merge_cycles: int = _usually(0, 0, 1_000_000)  # for which a store waits for others to the same sectors
    narrow_merge_cycles: int = _usually(0, 0, 1_000_000)  # the same below a word
    narrow_store_cycles: int = _usually(0, 0, 1000)  # of the banks, added to each tag cycle of such a store
    store_cycles: int = _usually(1, 1, 1000)  # the least of the banks that a store or an atomic takes
    store_data_latency: int = _usually(0, 0, 1000)  # how much longer than a load a global one keeps registers
    merge_entries: int = _usually(16, 1, 1024)  # lines that can wait so
    narrow_merge_entries: float = _usually(1, 0, 1024)  # how many more of those a store below a word takes
    cache_global: bool
    drops_busy_lines: bool = False  # a store blanks a line that data has yet to leave or to reach
    busy_line_cycles: int = _usually(0, 0, 1_000_000)  # the least that a store takes to leave from its line
    pooled_lines: bool = False  # tags cover all of `size`, and their lines share what shared memory leaves
    replacement: Replacement  # within a set
    set_hash: Literal["linear", "scrambled", "xor"]
    set_xor: str = ""  # for `xor`: what each address bit from 16 up flips of a line's lowest nine
    write_policy: Literal["allocate", "no_allocate", "evict"]  # every store also goes to L2
    prefetcher: Prefetcher = "none"


@dataclass(frozen=True, kw_only=True)
class FetchCache:
    size: Size = _between(LINE_BYTES, 1 << 30)
    miss_latency: int = _cycles()
    cold_miss_latency: int = _cycles()  # the same at a kernel's first launch, or the first after a flush
    prefetch_lines: int = _between(0, 1024)
    line_interval: int = _cycles()  # between two prefetched lines


@dataclass(frozen=True, kw_only=True)
class InstructionCache(FetchCache):
    near_size: Size = _usually(0, 0, 1 << 30)  # the start of a kernel's code, which its launch fetches ahead
    far_miss_latency: int = _usually(0, 0, 1_000_000)  # the least that a first miss beyond that takes


@dataclass(frozen=True, kw_only=True)
class ConstantCache(FetchCache):
    data_miss_latency: int = _unknown_or_up_to(1_000_000)  # a cold miss outside the parameters' bank
    data_fetch_size: Size = _usually(64, 64, 1 << 16)  # what such a miss fetches
    load_interval: float = _usually(1, 0, 1000)  # for each distinct address of a load (LDC), on one SM
    address_latency: int = _usually(0, 0, 1000)  # the least between two addresses of the same load
    indexed_size: Size = _usually(0, 0, 1 << 16)  # a small cache in front, for indexed loads; 0 never misses
    uniform_size: Size = _usually(
        0, 0, 1 << 16
    )  # the same in each sub-core, for those of a whole warp (ULDC)
    refill_latency: int = _usually(0, 0, 1_000_000)  # added where those miss
    refill_interval: float = _usually(0, 0, 1000)  # between two misses of indexed loads in one GPC


@dataclass(frozen=True, kw_only=True)
class Interconnect:
    latency: int = _cycles(1)  # one way
    request_bytes_per_cycle: float = _between(0.01, 1 << 20)  # out of one SM
    reply_bytes_per_cycle: float = _between(0.01, 1 << 20)  # into one SM
    gpc_bytes_per_cycle: float = _between(0.01, 1 << 20)  # into all SMs of one GPC
    gpc_request_bytes_per_cycle: float = _usually(1 << 20, 0.01, 1 << 20)  # out of them
    buffer_cycles: int = _usually(64, 0, 1_000_000)  # of requests that may wait at an SM's port
    mask_cycles: float = _usually(0, 0, 1000)  # more of that port, for a store to parts of sectors
    merged_reads: int = _between(1, 255)  # how many reads of one GPC can share a reply
    merge_cycles: int = _cycles()  # a read can still join for this long after the reply has left L2
    merge_entries: int = _usually(512, 1, 1 << 16)  # reads that can be joined, for each slice


@dataclass(frozen=True, kw_only=True)
class L2:
    size: Size = _between(LINE_BYTES, 1 << 30)
    slices: int = _between(1, 1024)
    partitions: int = _between(1, 8)  # each keeps copies of the others' lines that its SMs read
    ways: int = _between(1, 256)
    interleave: Size = _between(LINE_BYTES, 1 << 21)  # neighbouring bytes that share a slice
    pair_interleave: Size = _usually(0, 0, 1 << 21)  # if that is less, two slices take turns at this
    partition_interleave: Size = _between(LINE_BYTES, 1 << 21)  # and that share a home partition
    partition_xor: int = _usually(0, 0, 255)  # bits of a round's number that each start it a partition later
    slice_xor: str = ""  # what each low bit of a piece's number becomes, before the pieces go to the slices
    mirror_xor: int = _usually(0, 0, 4095)  # what every other partition flips of the result
    latency: int = _cycles(1)
    latency_spread: int = _cycles()  # by where SM and slice lie, a trip is up to this much shorter or longer
    loaded_latency: int = _usually(0, 0, 1_000_000)  # added in proportion to how busy the slice has been
    remote_latency: int = _cycles()
    request_interval: float = _cycles()  # a slice takes one packet of 32 B in this time
    write_interval: float = _usually(0, 0, 1_000_000)  # the same for a store's, if that is longer
    write_hold_cycles: int = _usually(0, 0, 1_000_000)  # after a store, a load of its line stalls the slice
    remote_write_hold_cycles: int = _usually(0, 0, 1_000_000)  # the same in other partitions, for stores too
    bytes_per_cycle: float = _between(0.01, 1 << 20)  # of one slice
    remote_bytes_per_cycle: float = _between(0.01, 1 << 20)  # between the partitions, all slices together
    slices_per_link: int = _usually(1, 1, 1024)  # the fewest of each partition that share their part of that
    remote_mask_bytes: int = _usually(0, 0, 1024)  # what a store to part of a sector takes of that besides
    miss_queue: int = _between(1, 16384)  # of one slice
    fetch_size: Size = _between(SECTOR_BYTES, LINE_BYTES)  # a miss reads this much from DRAM
    atomic_interval: float = _cycles()  # for one pass over part of a sector
    remote_atomic_latency: int = _usually(0, 0, 1_000_000)  # what an atomic adds to remote_latency
    atomic_forward_share: float = _usually(1, 0, 1)  # of a look-up, to pass one on to another partition
    atomic_miss_cycles: float = _usually(0, 0, 1000)  # of its slice, for a second pass when its data comes
    atomic_write_back_cycles: float = _usually(0, 0, 1000)  # for which its slice stops, if it causes one
    atomic_queues: int = _usually(0, 0, 1024)  # of one slice, each left in order; 0 if none waits for another
    atomics_per_line: int = _usually(32, 1, 1024)  # that can wait in those; one more stops the slice
    atomic_miss_latency: int = _usually(0, 0, 1_000_000)  # for which a miss holds its queue, beyond DRAM's
    float_atomic_latency: float = _cycles()  # between two floating-point passes over the same sector
    fp64_atomic_passes: int = _usually(1, 1, 64)  # that each of those on doubles counts for
    float_adders: int = _usually(64, 1, 1024)  # sectors of one slice with such a pass under way
    replacement: Replacement
    set_hash: SetHash
    stray_share: float = _between(0, 1)  # lines that land in a random set, as physical pages are scattered
    write_policy: Literal["write_back", "write_through"]
    dirty_share: float = _between(0, 1)  # of a set; beyond that its oldest dirty line is written back
    partial_share: float = _usually(1, 0, 1)  # of a set, that can have partly written sectors; others fetch
    fill_conflict_cycles: float = _usually(
        0, 0, 1_000_000
    )  # of its slice, for a write that meets such a fetch
    host_copies: Literal["normal", "evict_first"]  # how their lines are kept
    evict_first_share: float = _between(0, 1)  # such lines are replaced once a set is this full
    memset_interleave: Size = _usually(4096, LINE_BYTES, 1 << 21)  # one SM writes so much of a memset or copy
    clock_scale: float = _clock_scale()  # with the interconnect's latency


@dataclass(frozen=True, kw_only=True)
class Dram:
    channels: int = _between(1, 1024)
    gb_per_second: float = _between(0.1, 1e6)  # at the pins, all channels together
    efficiency: float = _between(0.01, 1)  # what refresh leaves of that
    banks: int = _between(1, 256)  # in one channel
    row_size: Size = _between(LINE_BYTES, 1 << 20)
    latency: int = _cycles()
    row_miss_latency: int = _cycles()
    open_row_cycles: int = _usually(0, 0, 1_000_000)  # after which an idle row is closed; 0 for never
    queued_rows: int = _usually(2, 1, 16)  # of one bank, open or about to be, that a request can join
    row_cycle: int = _cycles()  # between two activations of one bank
    activate_interval: float = _cycles()  # between two activations in one channel
    write_activate_interval: float = _cycles()  # the same after one for a write
    activate_bus_cycles: float = _usually(0, 0, 1_000_000)  # for which the data bus is idle at each
    refresh_interval: int = _cycles(1)
    refresh_cycles: int = _cycles()  # for which a bank is closed in each such interval
    turnaround: float = _cycles()  # lost when the bus turns between reading and writing
    write_batch: int = _between(1, 4096)  # lines written for each turn
    size: Size = _unknown_or_up_to(1 << 50)  # of the card's memory; only a prediction uses it
    clock_scale: float = _clock_scale()  # of the bandwidth and all timings


@dataclass(frozen=True, kw_only=True)
class CopyEngine:
    """Hopper's tensor memory accelerator."""

    latency: int = _cycles()
    bytes_per_cycle: float = _between(0.01, 1 << 20)
    miss_queue: int = _usually(0, 0, 8192)  # lines that it may have in flight; with 0 it shares the L1's
    first_latency: int = _usually(0, 0, 1_000_000)  # for an SM's first copy to fetch its tensor map


@dataclass(frozen=True, kw_only=True)
class Board:
    """With 0, the link is unknown and the clock holds. Only a prediction uses `fp32_clock_mhz`."""

    link_gb_per_second: float = _unknown_or_up_to(1e6)  # to the host, one way, at the pins
    fp32_clock_mhz: float = _unknown_or_up_to(100_000)  # what the power limit leaves at full load
    tensor_clock_mhz: float = _unknown_or_up_to(100_000)


@dataclass(frozen=True, kw_only=True)
class Arch:
    name: str
    validated: bool  # against hardware counters; any change to a validated preset makes it false
    caveat: str = ""  # a run warns of it
    compute_capability: int = _between(10, 1000)  # 90 is 9.0
    clock_mhz: float = _between(1, 100_000)
    launch: Launch
    sm: Sm
    pipelines: Pipelines
    shared: Shared
    l1: L1
    instruction_cache: InstructionCache
    constant_cache: ConstantCache
    copy_engine: CopyEngine
    interconnect: Interconnect
    l2: L2
    dram: Dram
    board: Board = Board()
    policies: Policies = Policies()  # noqa: RUF009 (frozen)

    def __post_init__(self) -> None:
        for (key, limits), value in zip(_RANGES.items(), _VALUES(self), strict=True):
            if limits and not limits[0] <= value <= limits[1]:
                shown, low, high = (_shown(key, number) for number in (value, *limits))
                raise InputError(f"arch.{key} is {shown}. It must be from {low} to {high}.")
        for key, holds, problem in self._rules():
            if not holds:
                raise InputError(f"arch.{key} is {_shown(key, attrgetter(key)(self))}, {problem}.")

    def parameters(self) -> dict[str, Any]:
        """Every value under its dotted key, without the leading `arch.`."""
        return dict(zip(_RANGES, _VALUES(self), strict=True))

    def stream_gb_per_second(self) -> float:
        """What DRAM gives a long stream, after refresh and the opening of its rows."""
        dram = self.dram
        rate, idle = dram.gb_per_second * dram.efficiency, dram.activate_bus_cycles / self.clock_mhz * 1e3
        return rate / (1 + idle * rate / (dram.row_size * dram.channels))

    def l2_groups(self) -> int:
        """Into how many equal parts the memory divides, each with whole slices, channels and links."""
        l2 = self.l2
        slices, channels = l2.slices // l2.partitions, self.dram.channels // l2.partitions
        most = max(1, slices // l2.slices_per_link)
        return next(groups for groups in range(most, 0, -1) if math.gcd(slices, channels) % groups == 0)

    def carve_outs(self) -> list[int]:
        """The sizes that shared memory can take, smallest first. Each leaves L1 at least one set."""
        room = self.l1.size - self.l1.reserved - self.l1.ways * LINE_BYTES
        return [size for size in self.shared.sizes if size * self.l1.unified <= room]

    def _rules(self) -> Iterator[tuple[str, bool, str]]:
        """A key, whether it agrees with the others, and what is wrong if not."""
        sm, l1, l2, dram = self.sm, self.l1, self.l2, self.dram
        too_many = f"more than {MAX_WARPS_PER_SUB_CORE} warps for each of arch.sm.sub_cores={sm.sub_cores}"
        yield "sm.max_threads", sm.max_threads <= 32 * MAX_WARPS_PER_SUB_CORE * sm.sub_cores, too_many
        l1_set = f"one set of arch.l1.ways={l1.ways} lines of {LINE_BYTES} B"
        yield "l1.size", bool(self.carve_outs()), f"which leaves less than {l1_set}"
        yield "l1.size", l1.size * sm.count <= 1 << 30, "which times arch.sm.count is past the limit of 1 GiB"
        is_listed = re.fullmatch(r"( *[0-9]{1,3}\b){0,16} *", l1.set_xor)
        is_xor = is_listed and all(int(word) < 512 for word in l1.set_xor.split())
        yield "l1.set_xor", bool(is_xor), 'not up to 16 numbers below 512, as in "113 27"'
        is_listed = re.fullmatch(r"( *[0-9]{1,4}\b){0,12} *", l2.slice_xor)
        yield "l2.slice_xor", bool(is_listed), 'not up to 12 numbers, as in "2 1 7"'
        numbers = 1 << len(l2.slice_xor.split())
        has_gaps = f"whose XORs do not give each number below {numbers:,}"
        yield "l2.slice_xor", _renumbers(l2.slice_xor), has_gaps
        beyond = f"not below {numbers:,}, as the numbers of arch.l2.slice_xor are"
        yield "l2.mirror_xor", l2.mirror_xor < numbers or numbers == 1, beyond
        uneven = f"not a multiple of arch.l2.partitions={l2.partitions}"
        yield "l2.slices", l2.slices % l2.partitions == 0, uneven
        yield "dram.channels", dram.channels % l2.partitions == 0, uneven
        trip = l2.latency + 2 * self.interconnect.latency
        yield "l2.latency_spread", l2.latency_spread < trip, "more than the whole trip to L2 and back"
        l2_set = f"one set of arch.l2.ways={l2.ways} lines of {LINE_BYTES} B"
        too_small = f"less than {l2_set} in each of arch.l2.slices={l2.slices}"
        yield "l2.size", l2.size >= l2.slices * l2.ways * LINE_BYTES, too_small
        no_time = f"which leaves nothing of arch.dram.refresh_interval={dram.refresh_interval}"
        yield "dram.refresh_cycles", dram.refresh_cycles < dram.refresh_interval, no_time
        is_step = l2.pair_interleave.bit_count() <= 1 and l2.pair_interleave % LINE_BYTES == 0
        yield "l2.pair_interleave", is_step, f"neither 0 nor a power of two from {LINE_BYTES} up"
        for key in ("constant_cache.indexed_size", "constant_cache.uniform_size"):
            whole_lines = attrgetter(key)(self) % CONSTANT_LINE_BYTES == 0
            yield key, whole_lines, f"not a whole number of {CONSTANT_LINE_BYTES} B lines"
        sizes = ("l2.interleave", "l2.partition_interleave", "l2.fetch_size", "dram.row_size")
        for key in (*sizes, "interconnect.merge_entries"):
            yield key, attrgetter(key)(self).bit_count() == 1, "not a power of two"


@cache
def _renumbers(listed: str) -> bool:
    numbers = [0]
    for word in listed.split():
        numbers += [number ^ int(word) for number in numbers]
    return sorted(numbers) == list(range(len(numbers)))


def _shown(key: str, value: Any) -> str:
    if key.endswith("size"):
        return format_size(value)
    return value if isinstance(value, str) else f"{value:,}"


def _ranges(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for member in fields(group):
        if is_dataclass(member.type):
            yield from _ranges(member.type, f"{prefix}{member.name}.")
        else:
            yield prefix + member.name, member.metadata.get("range")


_RANGES = dict(_ranges(Arch, ""))  # found once, since a sweep checks an arch for each job
_VALUES = attrgetter(*_RANGES)

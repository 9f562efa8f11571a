"""What limits a kernel, by name and in a sentence."""

from collections.abc import Mapping
from typing import NamedTuple

from runner.results.display import listed
from runner.simulator.arch import SECTOR_BYTES, Arch
from runner.simulator.occupancy import Residency
from runner.simulator.utilisation import UNITS
from runner.traces.model import WARP_SIZE

IS_THE_LIMIT = 0.6  # of a unit's peak, as in Nsight Compute
SHORT_MICROSECONDS = 3
LAUNCH, FEW_BLOCKS, LATENCY = "launch", "few blocks", "latency"
FEW_ADDRESSES = "few addresses"  # the last words of such a verdict

_MOSTLY_IDLE, _UNEVEN = 0.5, 0.75  # shares of the time for which SMs have a block
_RAMP_MICROSECONDS = 10  # in a shorter kernel, starting and draining alone leave SMs empty for as long
_WORTH_NAMING = 0.4  # of its peak: such a unit may be full for much of the kernel
_WORTH_BLAMING = 0.2  # of DRAM's bytes
_WAITS = {
    "stall_memory": "for global memory",
    "stall_shared_memory": "for shared memory",
    "stall_dependency": "for results of arithmetic",
    "stall_barrier": "at barriers",
    "stall_fetch": "for instructions or constants",
    "busy_stall_load_store": "for the load/store unit",
    "busy_stall_pipeline": "for a pipeline",
    "busy_stall_not_selected": "for their turn to issue",
}
_LINKS = {
    "partition_link": "between the L2's partitions",
    "sm_requests": "out of the SMs",
    "sm_replies": "into the SMs",
    "gpc_requests": "out of the GPCs",
    "gpc_replies": "into the GPCs",
}
CONFLICTED = 1.2  # passes through the banks, over those that the accesses need
SCATTERED = 16.5  # sectors for each request; 32 lanes of 16 bytes in a row take 16


class Verdict(NamedTuple):
    limit: str  # a value of UNITS, or LAUNCH, FEW_BLOCKS or LATENCY
    share: float  # of its peak that the limit reached, or else the busiest unit
    sentence: str


class Evidence(NamedTuple):
    metrics: Mapping[str, float]
    units: Mapping[str, float]  # shares of their peaks
    parts: Mapping[str, float]
    blocks: int
    shape: Residency
    local_requests: int
    busy_sms: float  # the share of all SMs that had a block, over the kernel's time


def name_limit(shares: Mapping[str, float], microseconds: float, busy_sms: float) -> str:
    """`shares` are by the units' names. The prediction workload has only these three for some kernels."""
    busiest = max(shares, key=shares.__getitem__, default=LAUNCH)
    if shares.get(busiest, 0) >= IS_THE_LIMIT:
        return busiest
    if microseconds < SHORT_MICROSECONDS:
        return LAUNCH
    return FEW_BLOCKS if busy_sms < _MOSTLY_IDLE else LATENCY


def judge(evidence: Evidence, arch: Arch) -> Verdict:
    metrics, units, parts, *_ = evidence
    shares = {UNITS[unit]: share for unit, share in units.items()}
    if units.get("shared_memory", 0) >= max(IS_THE_LIMIT, 0.75 * units.get("l1", 0)):
        del shares[UNITS["l1"]]  # whose pipeline it fills
    # DRAM cannot reach the rate of its pins, so it is the fuller one in a near tie with the way to it.
    dram, beyond_reach = units.get("dram", 0), arch.dram.gb_per_second / arch.stream_gb_per_second()
    if dram >= max(IS_THE_LIMIT, units.get("interconnect", 0) / beyond_reach):
        shares.pop(UNITS["interconnect"], None)
    # These can be at their limit while the unit as a whole is far from its peak.
    for unit, part in (("l2", "l2_slice"), ("dram", "dram_activations")):
        if parts.get(part, 0) > 1.5 * units.get(unit, 1):
            shares[UNITS[unit]] = min(1, parts[part])
    if _has_one_full_link(parts):
        shares[UNITS["l2"]] = min(1, parts["l2_slice_link"])
    limit = name_limit(shares, metrics["kernel_time"], evidence.busy_sms)
    if limit in shares:
        subject, cause = _cause(limit, shares[limit], evidence)
        return Verdict(
            limit, shares[limit], f"{subject} at {shares[limit]:.0%} of peak{cause and ', '}{cause}"
        )
    share, busiest = max(((share, unit) for unit, share in shares.items()), default=(0, ""))
    near = f"; {busiest} at {share:.0%} of peak" if limit == LATENCY and share >= _WORTH_NAMING else ""
    return Verdict(limit, share, f"{limit}: {_why_idle(limit, evidence, arch)}{near}")


def _has_one_full_link(parts: Mapping[str, float]) -> bool:
    """A few slices share each link between the partitions, so one link can be the limit."""
    others = (1.5 * parts.get("partition_link", 0), 1.1 * parts.get("l2_slice", 0))
    return parts.get("l2_slice_link", 0) > max(IS_THE_LIMIT, *others)


def _cause(limit: str, share: float, evidence: Evidence) -> tuple[str, str]:
    """The part that is busy, and why if that is plain."""
    metrics, units, parts, *_ = evidence
    traffic = _traffic(evidence)
    if limit == UNITS["shared_memory"]:
        return limit, f"from {conflicts}" if (conflicts := _conflicts(metrics)) else ""
    if limit == UNITS["l1"] and 2 * units.get("shared_memory", 0) > share:
        conflicts = _conflicts(metrics)
        return limit, f"most of it shared memory{conflicts and ' with '}{conflicts}"
    if limit == UNITS["l2"] and _has_one_full_link(parts):
        return "one link between the L2's partitions", f"from uses of {FEW_ADDRESSES}"
    if limit == UNITS["l2"]:
        is_one_slice = share > units["l2"]
        are_atomics = 2 * parts.get("l2_slice_atomics" if is_one_slice else "l2_atomics", 0) >= share
        if is_one_slice:
            return "one slice of the L2", f"from {'atomics on' if are_atomics else 'uses of'} {FEW_ADDRESSES}"
        return limit, "from atomics" if are_atomics else traffic
    if limit == UNITS["dram"]:
        if share > units["dram"]:
            return "DRAM's row activations", "from scattered accesses"
        return limit, ", and ".join(filter(None, [_over_fetch(metrics), _inherited_writes(metrics)]))
    if limit == UNITS["interconnect"]:
        return f"the interconnect {_LINKS[max(_LINKS, key=lambda link: parts.get(link, 0))]}", traffic
    return limit, traffic if limit == UNITS["l1"] else ""


def _conflicts(metrics: Mapping[str, float]) -> str:
    ways = metrics["shared_wavefronts"] / (metrics["shared_wavefronts"] - metrics["shared_conflicts"])
    return f"{ways:.2g}-way bank conflicts on average" if ways >= CONFLICTED else ""


def _inherited_writes(metrics: Mapping[str, float]) -> str:
    written = metrics["dram_write_bytes"]
    own = SECTOR_BYTES * (metrics["l2_write_sectors"] + metrics["l2_atomic_sectors"])
    share = (written - own) / max(1, written + metrics["dram_read_bytes"])
    return f"{share:.0%} of it writing back what came before" if share >= _WORTH_BLAMING else ""


def _over_fetch(metrics: Mapping[str, float]) -> str:
    read = metrics["dram_read_bytes"]
    asked = SECTOR_BYTES * (metrics["l2_read_sectors"] + metrics["l2_atomic_sectors"])
    # A store to a part of a sector may have to read the rest, which is no waste.
    if not asked or read < 1.5 * (asked + SECTOR_BYTES * metrics["l2_write_sectors"]):
        return ""
    return f"reading {read / asked:.1f} times the sectors that were asked for"


def _traffic(evidence: Evidence) -> str:
    """What makes for more of it than the kernel needs."""
    metrics = evidence.metrics
    requests = sum(metrics[f"global_{kind}_requests"] for kind in ("load", "store", "atomic"))
    if evidence.local_requests > requests:
        return "mostly from local memory"
    sectors = metrics["l1_read_sectors"] + metrics["l1_write_sectors"] + metrics["l2_atomic_sectors"]
    each = sectors / max(1, requests + evidence.local_requests)
    return f"with {each:.0f} sectors for each request" if SCATTERED < each <= WARP_SIZE else ""


def _why_idle(limit: str, evidence: Evidence, arch: Arch) -> str:
    metrics, blocks, shape, sms = evidence.metrics, evidence.blocks, evidence.shape, arch.sm.count
    if limit == LAUNCH:
        return "too short to fill the GPU"
    if limit == FEW_BLOCKS and blocks > 1 and evidence.busy_sms < _MOSTLY_IDLE * min(1, blocks / sms):
        if blocks < sms:
            return f"{blocks:,} for {sms} SMs, and a few run far longer than the others"
        return f"SMs have none for {1 - evidence.busy_sms:.0%} of the time, as a few run far longer"
    wait = max(_WAITS, key=lambda name: metrics.get(name, 0))
    waiting = f"warps wait {metrics.get(wait, 0):.0%} of the time {_WAITS[wait]}"
    if limit == FEW_BLOCKS:
        return f"{blocks:,} for {sms} SMs; {waiting}"
    warps = max(1, round(metrics.get("occupancy", 0) * arch.sm.max_threads / WARP_SIZE))
    room = shape.blocks_per_sm * sms
    limits = ("the grid",) if blocks < room else shape.held_by
    if limits and blocks == room:  # more room alone would stay empty
        limits += ("the grid",)
    held_by = f", held by {listed(limits)}" if limits else ""
    is_uneven = blocks > sms and evidence.busy_sms < _UNEVEN and metrics["kernel_time"] > _RAMP_MICROSECONDS
    idle = f"SMs have no block for {1 - evidence.busy_sms:.0%} of the time; " * is_uneven
    return f"{idle}{warps} warp{'s' * (warps > 1)} for each SM{held_by}; {waiting}"

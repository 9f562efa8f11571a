"""The share of its peak that each unit reached, from the cycles for which the engine found it busy."""

import math
from collections.abc import Iterator, Mapping, Sequence

from runner.simulator.arch import Arch

# As metrics name them, and as people do.
UNITS = {
    "issue": "issue",
    "integer": "integer",
    "fp16": "FP16",
    "fp32": "FP32",
    "fp64": "FP64",
    "special": "special functions",
    "uniform": "uniform",
    "tensor": "tensor cores",
    "shared_memory": "shared memory",
    "l1": "L1",
    "constant_cache": "constant cache",
    "match": "matching and reducing lanes",
    "copy_engine": "copy engine",
    "interconnect": "interconnect",
    "l2": "L2",
    "dram": "DRAM",
}
_PARTS = {  # A unit is as busy as the busiest of its parts.
    "integer_multiply": "integer",
    "load_store": "l1",
    **dict.fromkeys(
        ("sm_requests", "sm_replies", "gpc_requests", "gpc_replies", "partition_link"), "interconnect"
    ),
    **dict.fromkeys(("l2_requests", "l2_data", "l2_atomics"), "l2"),
}

Activity = Mapping[str, tuple[float, float]]  # busy cycles: of all the parts of a kind, and of the busiest


class Peaks:
    def __init__(self, arch: Arch) -> None:
        sms, l2, pipelines = arch.sm.count, arch.l2, arch.pipelines
        self._sub_cores = sms * arch.sm.sub_cores
        self._counts = {
            **dict.fromkeys(("shared_memory", "l1", "copy_engine", "sm_requests", "sm_replies"), sms),
            **dict.fromkeys(("constant_cache", "match"), sms),
            **dict.fromkeys(("l2_requests", "l2_data", "l2_atomics"), l2.slices),
            "gpc_requests": min(arch.sm.gpcs * arch.sm.cpcs, math.ceil(sms / 2)),
            "gpc_replies": min(arch.sm.gpcs, math.ceil(sms / 2)),
            "partition_link": arch.l2_groups() * l2.partitions,
            "dram_activations": arch.dram.channels,
        }
        self._dram_bytes_in_microsecond = arch.dram.gb_per_second * 1e3
        self._fp32_share_of_products = pipelines.fp32.interval / pipelines.integer_multiply.interval

    def parts(self, activity: Activity, cycles: float, clock_mhz: float) -> dict[str, float]:
        """The share of each kind of part, and under `l2_slice` that of the busiest slice."""
        counts, sub_cores = self._counts, self._sub_cores
        shares = {name: total / cycles / counts.get(name, sub_cores) for name, (total, _) in activity.items()}
        if products := shares.get("integer_multiply"):
            shares["fp32"] = shares.get("fp32", 0) + products * self._fp32_share_of_products
        if "dram" in activity:
            shares["dram"] = activity["dram"][0] * clock_mhz / cycles / self._dram_bytes_in_microsecond
        slices = [activity[name][1] for name in ("l2_requests", "l2_data", "l2_atomics") if name in activity]
        shares["l2_slice"] = max(slices, default=0) / cycles
        shares["l2_slice_atomics"] = activity.get("l2_atomics", (0, 0))[1] / cycles
        shares["l2_slice_link"] = activity.get("partition_link", (0, 0))[1] / cycles
        return shares

    def over_time(
        self, samples: Sequence[tuple[int, Activity]], first_cycle: int, clock_mhz: float
    ) -> Iterator[tuple[int, dict[str, float]]]:
        """Some units count work when it is asked for. What exceeds their peak is done in later samples."""
        start, done = first_cycle, dict[str, float]()
        for end, activity in samples:
            if end <= start:
                continue
            due = {name: (max(0, total - done.get(name, 0)), 0) for name, (total, _) in activity.items()}
            shares = self.parts(due, end - start, clock_mhz)
            for name, (work, _) in due.items():
                done[name] = done.get(name, 0) + work / max(1, shares[name])
            yield end - first_cycle, of_units(shares)
            start = end


def of_units(parts: Mapping[str, float]) -> dict[str, float]:
    """Units that did nothing are left out."""
    shares: dict[str, float] = {}
    for part, share in parts.items():
        if (unit := _PARTS.get(part, part)) in UNITS:
            # Bytes count when they are asked for, so a kernel may end owing DRAM a little work.
            shares[unit] = min(1, max(share, shares.get(unit, 0)))
    return shares

"""A configuration of GPGPU-Sim or Accel-Sim, as the content of an arch file. See docs/gpus.md."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.config.cards import base_preset
from runner.errors import InputError

Values = dict[str, Any]

_OPTION = re.compile(r"-([A-Za-z][\w:]*)")
_CACHE = re.compile(  # GPGPU-Sim 3 has no kind, and at first had no index function
    r"(?:([NS]):)?(\d+):(\d+):(\d+),(\w):(\w):\w:(\w)(?::(\w))?,\w:(\d+):\d+,\d+(?::\d+,(\d+))?.*"
)
_WITHOUT_TIMING = re.compile(
    r"gpgpu_ptx_|gpgpu_runtime_|gpgpu_(stack|heap)_size|gpgpu_(max_cycle|max_insn|max_cta|deadlock_detect)$"
    r"|.*_stats?$|visualizer|power_|gpuwattch|accelwattch|trace_(enabled|components|sampling)"
)
_FORMER_NAMES = {"gmem_skip_L1D": "gpgpu_gmem_skip_L1D", "rop_latency": "gpgpu_l2_rop_latency"}
_NEEDED = ("gpgpu_n_clusters", "gpgpu_n_mem", "gpgpu_clock_domains")
_AS_THEY_ARE = {
    "gpgpu_kernel_launch_latency": "launch.latency",
    "gpgpu_num_sched_per_core": "sm.sub_cores",
    "gpgpu_shader_core_pipeline": "sm.max_threads",
    "gpgpu_shader_cta": "sm.max_blocks",
    "gpgpu_shader_registers": "sm.registers",
    "gpgpu_shmem_num_banks": "shared.banks",
    "gpgpu_smem_latency": "shared.latency",
    "gpgpu_l1_latency": "l1.latency",
    "gpgpu_l1_banks": "l1.tags_per_cycle",
    "gpgpu_n_mem": "dram.channels",
}
# Our pipeline: its name in the options for PTX, its place in their lists, and its name in those for traces.
_PIPELINES = {
    "integer": ("int", 0, "int"),
    "integer_multiply": ("int", 3, "int"),
    "fp32": ("fp", 0, "sp"),
    "fp64": ("dp", 0, "dp"),
    "special": ("sfu", 0, "sfu"),
}
_MOST_WAYS = 256
_LEAST_LATENCY = 4  # trace.config leaves out the stages before and after the unit
_LINE_BYTES, _SECTOR_BYTES, _FLIT_HEADER_BYTES = 128, 32, 8


class _Options:
    """Remembers what was carried over, so that the rest can be listed."""

    def __init__(self, text: str, file: Path) -> None:
        self.file = file
        self.remarks: list[str] = []
        self._used: set[str] = set()
        self._values: dict[str, str] = {}
        name = None
        for word in re.sub(r"#.*", "", text).replace('"', " ").split():
            if match := _OPTION.fullmatch(word):
                name = _FORMER_NAMES.get(match[1], match[1])
                self._values[name] = ""  # The last one counts, as in GPGPU-Sim.
            elif name:
                self._values[name] += word
            else:
                raise InputError(f"{file} is not a GPGPU-Sim configuration: it starts with {word[:40]!r}.")
        if absent := [name for name in _NEEDED if name not in self._values]:
            raise InputError(f"{file} describes no GPU: it lacks -{absent[0]}. Name the gpgpusim.config.")

    def text(self, name: str) -> str | None:
        self._used.add(name)
        return self._values.get(name)

    def numbers(self, name: str, count: int = 1, zero: bool = True) -> Sequence[float]:
        """At least `count`, or none if the option is absent."""
        if (text := self.text(name)) is None:
            return []
        words = re.split("[:,]", text)
        if len(words) < count or not all(re.fullmatch(r"[0-9]{1,12}(\.[0-9]{0,12})?", one) for one in words):
            raise self.wrong(name, "a number" if count == 1 else f"{count} numbers")
        if not zero and not all(map(float, words)):
            raise self.wrong(name, "above 0")
        return [float(word) for word in words]

    def integer(self, name: str, default: int = 0) -> int:
        return int((*self.numbers(name), default)[0])

    def wrong(self, name: str, expected: str) -> InputError:
        return InputError(f"{self.file}: -{name} is {self._values[name][:80]!r}, and should be {expected}.")

    def left_out(self) -> list[str]:
        unused = (name for name in self._values if name not in self._used)
        return [*self.remarks, *(f"-{name}" for name in unused if not _WITHOUT_TIMING.match(name))]


def as_arch(text: str, file: Path) -> Values:
    options = _Options(text, file)
    clock, links_clock, l2_clock, dram_clock = options.numbers("gpgpu_clock_domains", 4, zero=False)[:4]
    capability = (
        10 * options.integer("gpgpu_compute_capability_major")
        + options.integer("gpgpu_compute_capability_minor")
        or options.integer("gpgpu_occupancy_sm_number")
        or options.integer("gpgpu_ptx_force_max_capability", 70)
    )
    values: Values = {
        key: options.integer(name) for name, key in _AS_THEY_ARE.items() if options.numbers(name)
    }
    values |= (
        _core(options) | _l1(options) | _l2(options, l2_clock / clock) | _dram(options, dram_clock, clock)
    )
    if flit := options.integer("icnt_flit_size"):
        rate = max(1, flit - _FLIT_HEADER_BYTES) * links_clock / clock
        values |= {"interconnect.request_bytes_per_cycle": rate, "interconnect.reply_bytes_per_cycle": rate}
    base, left_out = base_preset(capability), options.left_out()
    name = file.absolute().parent.name if file.stem == "gpgpusim" else file.stem
    caveat = f"The arch is imported from GPGPU-Sim, and what its file does not give is arch={base}'s."
    return values | {
        "defaults": [base, "_self_"],
        "name": re.sub(r"[^\w .+-]", "_", name) + " (GPGPU-Sim)",
        "validated": False,
        "caveat": caveat + (f" Not carried over: {', '.join(left_out)}." if left_out else ""),
        "compute_capability": capability,
        "clock_mhz": clock,
        "dram.size": 0,
        "board.fp32_clock_mhz": 0,
        "board.tensor_clock_mhz": 0,
    }


def _core(options: _Options) -> Values:
    sms = options.integer("gpgpu_n_clusters") * options.integer("gpgpu_n_cores_per_cluster", 1)
    values: Values = {"sm.count": sms}
    if (scheduler := options.text("gpgpu_scheduler")) in ("gto", "lrr"):
        values["sm.scheduler"] = scheduler
    elif scheduler:
        options.remarks.append("-gpgpu_scheduler, which is neither gto nor lrr")
    sub_cores = options.integer("gpgpu_num_sched_per_core")
    for pipeline, (kind, place, trace_kind) in _PIPELINES.items():
        latency, interval = (
            options.numbers(f"ptx_opcode_{what}_{kind}", place + 1)[place : place + 1]
            for what in ("latency", "initiation")
        )
        if for_traces := options.numbers(f"trace_opcode_latency_initiation_{trace_kind}", 2):
            latency, interval = [max(_LEAST_LATENCY, for_traces[0])], for_traces[1:]
        units = options.integer(f"gpgpu_num_{trace_kind}_units")
        if latency:
            values[f"pipelines.{pipeline}.latency"] = int(latency[0])
        if interval:
            sharing = sub_cores / units if sub_cores and units else 1
            values[f"pipelines.{pipeline}.interval"] = math.ceil(interval[0] * sharing)
    return values


class _Cache:
    def __init__(self, options: _Options, name: str, match: re.Match[str]) -> None:
        kind, sets, line, ways, replacement, self.writes, allocation, index, misses, port = match.groups("")
        self.size, self.ways, self.misses = (
            int(sets) * int(line) * int(ways),
            min(int(ways), _MOST_WAYS),
            int(misses),
        )
        self.fetch_size = _SECTOR_BYTES if kind == "S" else min(int(line), _LINE_BYTES)
        self.port_bytes = int(port or 0) or int(line)
        self.allocates = allocation != "N"
        self.replacement = "fifo" if replacement == "F" else "lru"
        self.set_hash = "linear" if index in ("", "L") else "scrambled"
        losses = {
            "line size (ours is four sectors of 32 B)": kind != "S" or int(line) != _LINE_BYTES,
            "particular hash": self.set_hash != "linear",
            f"ways beyond {_MOST_WAYS}": int(ways) > _MOST_WAYS,
        }
        options.remarks += [f"the {what} of -{name}" for what, is_lost in losses.items() if is_lost]


def _cache(options: _Options, name: str) -> _Cache | None:
    if (text := options.text(name)) in (None, "none"):
        return None
    if not (match := _CACHE.fullmatch(text[:200])):
        raise options.wrong(name, "a cache such as S:32:128:24,L:B:m:L:P,A:192:4,32:0,32")
    return _Cache(options, name, match)


def _l1(options: _Options) -> Values:
    cache = _cache(options, "gpgpu_cache:dl1")
    is_skipped = options.integer("gpgpu_gmem_skip_L1D") or options.text("gpgpu_cache:dl1") == "none"
    values: Values = {"l1.cache_global": not is_skipped, "l1.reserved": 0, "shared.headroom": False}
    if cache:
        allocation = "allocate" if cache.allocates else "no_allocate"
        values["l1.write_policy"] = "evict" if cache.writes == "E" else allocation
        values |= {"l1.miss_queue": cache.misses, "l1.replacement": cache.replacement}
    shared_kib = options.integer("gpgpu_shmem_size") >> 10
    if options.integer("gpgpu_adaptive_cache_config"):
        options.remarks.append("the sets and ways of -gpgpu_cache:dl1, which vary with the carve-out")
        if size := options.integer("gpgpu_unified_l1d_size"):
            values |= {"l1.unified": True, "l1.size": size << 10}
        if sizes := options.numbers("gpgpu_shmem_option"):
            values["shared.carve_outs"] = " ".join(str(int(size)) for size in sizes)
    elif cache and shared_kib:
        values |= {"l1.unified": False, "l1.size": cache.size, "shared.carve_outs": str(shared_kib)}
        values |= {"l1.ways": cache.ways, "l1.set_hash": cache.set_hash}
    return values


def _l2(options: _Options, relative_clock: float) -> Values:
    """GPGPU-Sim's L2 is one partition, and gives every SM the same latency."""
    slices = options.integer("gpgpu_n_mem") * options.integer("gpgpu_n_sub_partition_per_mchannel", 1)
    values: Values = {"l2.slices": slices, "l2.partitions": 1, "l2.latency_spread": 0}
    values["l2.request_interval"] = 1 / relative_clock
    if trip := options.integer("gpgpu_l2_rop_latency"):
        crossing = max(1, trip // 3)
        values |= {"interconnect.latency": crossing, "l2.latency": max(1, trip - 2 * crossing)}
    if cache := _cache(options, "gpgpu_cache:dl2"):
        values |= {
            "l2.size": cache.size * slices,
            "l2.ways": cache.ways,
            "l2.fetch_size": cache.fetch_size,
            "l2.bytes_per_cycle": cache.port_bytes * relative_clock,
            "l2.miss_queue": cache.misses,
            "l2.replacement": cache.replacement,
            "l2.set_hash": cache.set_hash,
            "l2.write_policy": "write_through" if cache.writes == "T" else "write_back",
        }
    elif options.text("gpgpu_cache:dl2"):
        options.remarks.append("the absence of an L2")
    return values


def _dram(options: _Options, dram_clock: float, clock: float) -> Values:
    chips = options.integer("gpgpu_n_mem") * options.integer("gpgpu_n_mem_per_ctrlr", 1)
    each_cycle = options.integer("gpgpu_dram_buswidth", 4) * options.integer(
        "dram_data_command_freq_ratio", 2
    )
    values: Values = {"dram.gb_per_second": round(chips * each_cycle * dram_clock / 1000, 1)}
    if (text := options.text("gpgpu_dram_timing_opt")) is None:
        return values
    timing = {name: int(value) for name, value in re.findall(r"(\w+)=([0-9]{1,9})", text[:1000])}
    if not timing.keys() >= {"nbk", "RRD", "RCD", "RP", "RC", "CL"}:
        raise options.wrong("gpgpu_dram_timing_opt", "a list with nbk=, RRD=, RCD=, RP=, RC= and CL=")
    cycles = {name: value * clock / dram_clock for name, value in timing.items()}
    options.remarks.append("-gpgpu_dram_timing_opt beyond nbk, RRD, RCD, RP, RC and CL")
    return values | {
        "dram.banks": timing["nbk"],
        "dram.latency": options.integer("dram_latency", 30) + round(cycles["CL"]),
        "dram.row_miss_latency": round(cycles["RP"] + cycles["RCD"]),
        "dram.row_cycle": round(cycles["RC"]),
        "dram.activate_interval": round(cycles["RRD"], 2),
        "dram.write_activate_interval": round(cycles["RRD"], 2),
    }

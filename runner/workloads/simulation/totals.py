"""The whole program's figures, and the kernels that take most of its time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from runner import Job
from runner.results.display import counted, format_number, format_value
from runner.simulator.clocks import with_one_clock
from runner.simulator.copies import is_on_device
from runner.simulator.statistics import warm_cycles
from runner.traces import Copy, Memset

_KERNELS_SHOWN = 10
_MANY_LAUNCHES = 10
_NOTICEABLE = 0.05
_SUMMED = (
    *("cycles", "hardware_cycles", "kernel_time", "warp_instructions", "dram_read_bytes"),
    *("l1_read_hits", "l1_read_sectors", "l2_read_hits", "l2_read_sectors"),
)
# A group's ratio is that of its sums. The mean of its launches' ratios would favour the short ones.
_RATIOS = {
    "ipc": ("warp_instructions", "busy_cycles"),
    "occupancy": ("occupied_cycles", "busy_cycles"),
    "l1_hit_rate": ("l1_read_hits", "l1_read_sectors"),
    "l2_hit_rate": ("l2_read_hits", "l2_read_sectors"),
}

Sums = defaultdict[str, float]


class _Longest(NamedTuple):
    kernel_time: float
    launch_id: int
    verdict: str


class ProgramTotals:
    """Sums over the launches, kept for each kernel's name."""

    def __init__(self, labels: Mapping[int, str]) -> None:
        self._labels = labels  # by launch
        self._kernels: dict[str, Sums] = defaultdict(lambda: Sums(float))
        self._last_launch = 0
        self._longest: dict[str, _Longest] = {}
        self._copy_time = 0.0
        self._transfer_times: list[float | None] = []
        self._set_up_time = 0.0  # of the transfers before the first launch

    def add(self, launch_id: int, kernel: str, metrics: Mapping[str, float], verdict: str) -> None:
        launch = _Longest(metrics["kernel_time"], launch_id, verdict)
        self._longest[kernel] = max(self._longest.get(kernel, launch), launch)
        sums = self._kernels[kernel]
        for name in _SUMMED:
            sums[name] += metrics.get(name, 0)
        busy_cycles = metrics["warp_instructions"] / metrics["ipc"] if metrics.get("ipc") else 0
        sums["busy_cycles"] += busy_cycles
        sums["occupied_cycles"] += busy_cycles * metrics.get("occupancy", 0)
        sums["launches"] += 1
        self._last_launch = launch_id

    def add_copy(self, command: Copy | Memset, microseconds: float | None) -> None:
        if is_on_device(command):
            self._copy_time += microseconds or 0
        else:
            self._transfer_times.append(microseconds)
            self._set_up_time += 0 if self._kernels else microseconds or 0

    def report(self, job: Job, is_selection: bool, approximate: bool) -> None:
        whole = _added(self._kernels.values())
        times = {"program_copy_time": self._copy_time} if self._copy_time else {}
        times["program_time"] = whole["kernel_time"] + self._copy_time
        if 5 * self._copy_time > times["program_time"]:
            job.warn(
                "Memsets and copies take over a fifth of program_time, and their model has not been compared "
                "with hardware. kernel_time and program_cycles leave them out."
            )
        if self._transfer_times and None not in self._transfer_times:
            times["program_transfer_time"] = sum(filter(None, self._transfer_times))
        if whole["launches"] >= _MANY_LAUNCHES:
            self._explain(job, whole["launches"], times)
        # Programs that read results rely on every row having a kernel_id.
        row: dict[str, Any] = {"kernel_id": self._last_launch, "kernel": None, "better": "lower"}
        row |= {"approximate": approximate or None, "exact": not approximate, "timer": None}
        for name, microseconds in times.items():
            job.record(name, microseconds, unit="us", **row)
        job.record("program_cycles", whole["cycles"], unit="cycles", **row)

        self._tabulate_kernels(job, whole["kernel_time"])
        cells = {
            "launches": f"{whole['launches']:,.0f}",
            "program_cycles": format_number(whole["cycles"]),
            **({"kernel_time": format_value(whole["kernel_time"], "us")} if self._copy_time else {}),
            **{name: format_value(microseconds, "us") for name, microseconds in times.items()},
        }
        job.tabulate(f"The {'selected launches' if is_selection else 'whole program'}, simulated", cells)

    def labels(self) -> dict[str, str]:
        """Each kernel's short name, the longest kernel first."""
        names = sorted(self._kernels, key=lambda name: -self._kernels[name]["kernel_time"])
        return {name: self._labels[self._longest[name].launch_id] for name in names}

    def _explain(self, job: Job, launches: float, times: Mapping[str, float]) -> None:
        """The parts of a long program's totals that are easily misread."""
        arch = with_one_clock(job.groups["arch"])
        each = warm_cycles(arch.launch.latency, arch) / arch.clock_mhz
        if (share := launches * each / times["program_time"]) >= _NOTICEABLE:
            job.note(
                f"On {arch.name}, about {share:.0%} of program_time is launching: "
                f"{format_value(each, 'us')} each, which is arch.launch.latency less its profiler_share. "
                "That may depend on the host as well as the card."
            )
        if self._set_up_time > times["program_time"] and "program_transfer_time" in times:
            job.note(
                f"Of program_transfer_time, {format_value(self._set_up_time, 'us')} comes before the first "
                "launch, as loading a model does."
            )

    def _tabulate_kernels(self, job: Job, all_time: float) -> None:
        names = list(labels := self.labels())
        rows = {labels[name]: self._kernels[name] for name in names[:_KERNELS_SHOWN]}
        if rest := names[_KERNELS_SHOWN:]:
            rows[f"({counted(len(rest), 'other')})"] = _added(self._kernels[name] for name in rest)
        for label, sums in rows.items():
            job.tabulate("Kernels, the longest first", {"kernel": label, **_cells(sums, all_time)})
        for name in names[:_KERNELS_SHOWN]:
            _, launch_id, verdict = self._longest[name]
            cells = {"kernel": labels[name], "kernel_id": str(launch_id), "in its longest launch": verdict}
            job.tabulate("What limits them", cells)


def _cells(sums: Sums, all_time: float) -> dict[str, str]:
    cells = {
        "launches": f"{sums['launches']:,.0f}",
        "share": f"{sums['kernel_time'] / all_time:.0%}" if all_time else "",
        "kernel_time": format_value(sums["kernel_time"], "us"),
        "cycles": format_number(sums["cycles"]),
    }
    if measured := sums["hardware_cycles"]:
        cells["hardware_cycles"] = format_number(measured)
        cells["cycles_error"] = f"{sums['cycles'] / measured - 1:+.1%}"
    for name, (part, whole) in _RATIOS.items():
        cells[name] = format_number(sums[part] / sums[whole]) if sums[whole] else ""
    return cells | {"dram_read_bytes": format_value(sums["dram_read_bytes"], "B")}


def _added(groups: Iterable[Sums]) -> Sums:
    total = Sums(float)
    for sums in groups:
        for name, value in sums.items():
            total[name] += value
    return total

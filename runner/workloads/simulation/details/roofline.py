"""`workload.roofline`: each kernel's FLOP rate against its FLOPs for each byte of DRAM traffic."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from runner import Job
from runner.results.display import format_number, format_value
from runner.simulator import Arch, KernelResult
from runner.simulator.clocks import tensor_clock_share, with_one_clock
from runner.simulator.opcodes import cost_of, flops_of, matrix_fmas, tensor_cores
from runner.traces import KernelFile
from runner.traces.model import WARP_SIZE
from runner.traces.opcodes import Unit, kind_of, matrix_type

_KERNELS_DRAWN = 10
_MULTIPLY_ADDS = {"fp16": "HFMA2", "fp32": "FFMA", "fp64": "DFMA"}


class Roof(NamedTuple):
    name: str
    rate: float  # FLOP/s


class Point(NamedTuple):
    label: str
    roof: Roof
    rate: float
    intensity: float  # infinite if the caches serve every access


class Roofline:
    def __init__(self, job: Job) -> None:
        self._job, self._arch = job, with_one_clock(job.groups["arch"])
        self._roof_of = cache(partial(roof_of, self._arch))
        self._flops: dict[str, dict[Roof, float]] = defaultdict(lambda: defaultdict(float))
        self._seconds: dict[str, float] = defaultdict(float)
        self._bytes: dict[str, float] = defaultdict(float)

    def add(self, launch_id: int, kernel: KernelFile, result: KernelResult) -> None:
        name, metrics = kernel.header.name, result.metrics
        self._seconds[name] += metrics["kernel_time"] / 1e6
        self._bytes[name] += metrics["dram_read_bytes"] + metrics["dram_write_bytes"]
        for kind, opcode in {**_MULTIPLY_ADDS, "tensor": ""}.items():
            if flops := metrics.get(f"{kind}_flops"):
                self._flops[name][self._roof_of(opcode or _main_product(kernel, result.executions))] += flops

    def report(self, labels: Mapping[str, str]) -> None:
        names = [name for name in labels if name in self._flops][:_KERNELS_DRAWN]
        if not names:
            self._job.note("There is no roofline, since no floating-point arithmetic was simulated.")
            return
        points = [self._point(name, labels[name]) for name in names]
        bandwidth = self._arch.dram.gb_per_second * 1e9
        for label, roof, rate, intensity in points:
            bound = min(roof.rate, intensity * bandwidth)
            cells = {"kernel": label, "kind": roof.name, "rate": format_value(rate, "FLOP/s")}
            cells["FLOPs/byte"] = format_number(intensity) if intensity < math.inf else "no DRAM"
            cells |= {
                "roof": "DRAM" if bound < roof.rate else "arithmetic",
                "of it": f"{format_number(100 * rate / bound)}%",
            }
            self._job.tabulate("Under the roofline", cells)
        self._job.draw("Roofline", "roofline.svg", lambda: _figure(points, bandwidth), for_paper=True)

    def _point(self, name: str, label: str) -> Point:
        """By the kind of arithmetic that takes the kernel longest."""
        roof, flops = max(self._flops[name].items(), key=lambda item: item[1] / item[0].rate)
        moved = self._bytes[name]
        return Point(label, roof, flops / self._seconds[name], flops / moved if moved else math.inf)


def roof_of(arch: Arch, opcode: str) -> Roof:
    """The GPU's rate if it ran nothing but this instruction."""
    cost = cost_of(opcode, arch)
    each_second = arch.sm.count * arch.sm.sub_cores * arch.clock_mhz * 1e6 / cost.interval
    if cost.unit != Unit.TENSOR:
        return Roof(cost.unit.name, each_second * WARP_SIZE * flops_of(opcode))
    flops = 2 * matrix_fmas(opcode) / tensor_cores(opcode, arch)
    name = f"{matrix_type(opcode)} tensor ({opcode.partition('.')[0]})"
    return Roof(name, each_second * tensor_clock_share(arch) * flops)


def _main_product(kernel: KernelFile, executions: Sequence[int]) -> str:
    counts = Counter[str]()
    for instruction, count in zip(kernel.instructions, executions, strict=True):
        counts[instruction.opcode] += count
    products = [opcode for opcode in counts if kind_of(opcode).unit == Unit.TENSOR and flops_of(opcode)]
    return max(products, key=lambda opcode: counts[opcode] * matrix_fmas(opcode))


def _figure(points: Sequence[Point], bandwidth: float) -> Figure:
    roofs = sorted({point.roof for point in points}, key=lambda roof: -roof.rate)
    intensities = [point.intensity for point in points if point.intensity < math.inf]
    intensities += [roof.rate / bandwidth for roof in roofs]
    left, right = min(*intensities, 1) / 4, max(intensities) * 8
    bottom = min(left * bandwidth, *(point.rate / 2 for point in points))
    top = 2.5 * roofs[0].rate
    figure = Figure(figsize=(8.6, 4.2), layout="constrained")
    plot = figure.add_subplot(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top))
    any_cached = any(point.intensity == math.inf for point in points)
    plot.set_xlabel("FLOPs for each byte of DRAM traffic" + " (a triangle has no traffic)" * any_cached)
    _draw_roofs(plot, roofs, bandwidth)
    taken: list[tuple[float, float]] = []  # by the points' numbers, as shares of the axes
    for number, (label, roof, rate, intensity) in enumerate(points, 1):
        place, marker = (min(intensity, right), rate), ">" if intensity == math.inf else "o"
        plot.plot(*place, marker, color=f"C{roofs.index(roof)}", label=f"{number}  {label}", clip_on=False)
        x, y = math.log(place[0] / left, right / left) - 0.028, math.log(rate / bottom, top / bottom)
        while any(abs(x - other) < 0.027 and abs(y - height) < 0.04 for other, height in taken):
            x -= 0.028
        taken.append((x, y))
        plot.text(x, y, str(number), transform=plot.transAxes, ha="center", va="center")
    for axis, shown in ((plot.xaxis, format_number), (plot.yaxis, partial(format_value, unit="FLOP/s"))):
        axis.set_major_formatter(FuncFormatter(lambda value, _, shown=shown: shown(value)))
        axis.set_minor_formatter(NullFormatter())
    plot.grid()
    plot.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=7.5, handlelength=1)
    return figure


def _draw_roofs(plot: Axes, roofs: Sequence[Roof], bandwidth: float) -> None:
    (left, right), ridge = plot.get_xlim(), roofs[0].rate / bandwidth
    slope = f"DRAM: {format_value(bandwidth, 'B/s')}"
    plot.plot([left, ridge], [left * bandwidth, roofs[0].rate], color="0.3", label=slope)
    for number, (name, rate) in enumerate(roofs):
        label = f"{name}: {format_value(rate, 'FLOP/s')}"
        plot.plot([rate / bandwidth, right], [rate, rate], color=f"C{number}", label=label)

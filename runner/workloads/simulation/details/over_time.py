"""`workload.over_time`: each unit's share of its peak as a kernel runs."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter
from numpy.typing import NDArray

from runner import Job
from runner.simulator import KernelResult
from runner.simulator.utilisation import UNITS
from runner.traces import KernelFile
from runner.workloads.simulation.details.launch_table import LaunchTable

_KERNELS_DRAWN = 4
_UNITS_DRAWN = 5
_MOST_STEPS = 40
_COLUMNS = {"start_cycle": pa.int64(), "end_cycle": pa.int64()}
_COLUMNS |= {f"{unit}_of_peak": pa.float64() for unit in UNITS}


class _Course(NamedTuple):
    launch_id: int
    edges: NDArray[np.int64]  # cycles, from 0
    shares: dict[str, NDArray[np.float64]]  # by unit, then between two edges


class OverTime:
    def __init__(self, job: Job, files: ExitStack) -> None:
        self._job = job
        self._table = files.enter_context(closing(LaunchTable(job.folder / "over_time.parquet", _COLUMNS)))
        self._longest: dict[str, _Course] = {}

    def add(self, launch_id: int, kernel: KernelFile, result: KernelResult) -> None:
        name, edges = kernel.header.name, np.array([0, *(end for end, _ in result.over_time)])
        shares = {unit: np.array([at.get(unit, 0) for _, at in result.over_time], float) for unit in UNITS}
        columns = {f"{unit}_of_peak": values for unit, values in shares.items()}
        self._table.add(launch_id, name, {"start_cycle": edges[:-1], "end_cycle": edges[1:], **columns})
        if edges[-1] > (self._longest[name].edges[-1] if name in self._longest else 0):
            self._longest[name] = _Course(launch_id, edges, shares)

    def report(self, labels: Mapping[str, str]) -> None:
        self._job.note("The job's folder has every launch's utilisation in over_time.parquet.")
        if names := [name for name in labels if name in self._longest][:_KERNELS_DRAWN]:
            courses = {labels[name]: self._longest[name] for name in names}
            self._job.draw("Utilisation over time", "over_time.svg", lambda: _figure(courses), for_paper=True)


def _figure(courses: Mapping[str, _Course]) -> Figure:
    figure = Figure(figsize=(8.6, 0.3 + 2 * len(courses)), layout="constrained")
    plots, colors = figure.subplots(len(courses), squeeze=False)[:, 0], dict[str, str]()
    for plot, (label, (launch_id, edges, shares)) in zip(plots, courses.items(), strict=True):
        busy = {unit: np.append(0, np.cumsum(values * np.diff(edges))) for unit, values in shares.items()}
        kept = np.unique(np.linspace(0, len(edges) - 1, _MOST_STEPS + 1).round().astype(int))
        used = sorted((unit for unit in busy if busy[unit][-1]), key=lambda unit: -busy[unit][-1])
        for unit in used[:_UNITS_DRAWN]:
            color = colors.setdefault(unit, f"C{len(colors)}")
            steps = np.diff(busy[unit][kept]) / np.diff(edges[kept])
            width = 1.8 if unit == used[0] else 1.1
            plot.stairs(steps, edges[kept], baseline=None, color=color, linewidth=width, label=UNITS[unit])
        plot.set_title(f"{label}, launch {launch_id}", loc="left", fontsize=9)
        plot.set(
            xlim=(0, edges[-1]), ylim=(0, 1.03 if plot.dataLim.y1 > 0.2 else None), ylabel="share of peak"
        )
        plot.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        plot.yaxis.set_major_formatter(PercentFormatter(1))
        plot.grid(axis="y")
        if used:
            plot.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    plots[-1].set_xlabel("cycles from the start of the first block")
    return figure

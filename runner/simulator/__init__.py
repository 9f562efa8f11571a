"""A cycle-level, trace-driven model of an NVIDIA GPU. See docs/simulator.md."""

from runner.simulator.arch import Arch
from runner.simulator.presets import PRESETS, choose_preset, load_arch
from runner.simulator.simulator import Simulator, check_fit
from runner.simulator.statistics import METRICS, KernelResult

__all__ = [
    "METRICS",
    "PRESETS",
    "Arch",
    "KernelResult",
    "Simulator",
    "check_fit",
    "choose_preset",
    "load_arch",
]

"""Allocation logs of real programs: PyTorch memory snapshots, RMM logs and the tracer's folders."""

from runner.memory.logs.model import AllocationLog, LogBuilder
from runner.memory.logs.opening import read_log

__all__ = ["AllocationLog", "LogBuilder", "read_log"]

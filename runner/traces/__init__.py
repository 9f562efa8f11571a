"""Instruction traces: our format (docs/trace-format.md), and readers for other simulators'."""

from runner.traces.blocks import WarpEncoder, encode_block
from runner.traces.builder import TraceBuilder, WarpBuilder
from runner.traces.index import Trace, write_index
from runner.traces.kernel_file import KernelFile, KernelWriter
from runner.traces.model import (
    ALL_LANES,
    Access,
    Allocate,
    AsyncCopy,
    Barrier,
    BarrierAction,
    Box,
    BulkAction,
    BulkCopy,
    Command,
    Control,
    Copy,
    Device,
    Free,
    Instruction,
    Kernel,
    Launch,
    MemoryBarrier,
    Memset,
    Record,
    Space,
    Totals,
)
from runner.traces.names import short_name
from runner.traces.opening import convert_trace, open_trace

__all__ = [
    "ALL_LANES",
    "Access",
    "Allocate",
    "AsyncCopy",
    "Barrier",
    "BarrierAction",
    "Box",
    "BulkAction",
    "BulkCopy",
    "Command",
    "Control",
    "Copy",
    "Device",
    "Free",
    "Instruction",
    "Kernel",
    "KernelFile",
    "KernelWriter",
    "Launch",
    "MemoryBarrier",
    "Memset",
    "Record",
    "Space",
    "Totals",
    "Trace",
    "TraceBuilder",
    "WarpBuilder",
    "WarpEncoder",
    "convert_trace",
    "encode_block",
    "open_trace",
    "short_name",
    "write_index",
]

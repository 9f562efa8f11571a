"""A known function to search, and a workload that reports its environment."""

import ctypes
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import runner


@dataclass
class Options:
    x: int = 0
    y: float = 0.0
    crash_at: int | None = None
    cases: int = 1
    unit: str = "count"

    def __post_init__(self):
        if self.x < 0:
            raise runner.InputError("x must not be negative.")


@runner.register("bowl", Options, uses=[])
def bowl(options, job):
    with Path("calls").open("a") as calls:
        calls.write(f"{options.x}\n")
    logging.getLogger("bowl").debug("a detail")
    if options.x == options.crash_at:
        ctypes.string_at(0)
    depth = 1 + (options.x - 5) ** 2 + options.y**2
    for case in range(options.cases):
        job.record("cost", depth, unit="us", part=case)
        job.record("rate", 100 / depth, unit="1/s", part=case)
        job.record("plain", depth, unit=options.unit, part=case)


@dataclass
class Probe:
    name: str = "FOO"
    load: bool = False
    words: list[str] | None = None


@runner.register("probe", Probe, uses=[])
def probe(options, job):
    at_start = dict(one.partition("=")[::2] for one in Path("/proc/self/environ").read_text().split("\0"))
    seen = {"at_start": at_start.get(options.name, "unset"), "now": os.environ.get(options.name, "unset")}
    if options.load:
        import built

        seen |= {"module": built.VERSION, "library": ctypes.CDLL("libbuilt.so").version()}
        seen["preloaded"] = ctypes.CDLL(None).version()
    job.record("ran", 1, unit="count", **seen)

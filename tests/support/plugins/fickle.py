"""A workload whose rows say which code and which input made them, and which fails on request."""

import time
from dataclasses import dataclass
from pathlib import Path

import runner

VERSION = 1


@dataclass
class Options:
    data: runner.InputPath
    index: int = 0


def orders(name):
    """From files in the working folder, which are no part of a job's identity."""
    return Path(name).read_text().split() if Path(name).exists() else []


@runner.register("fickle", Options, uses=[], api_metrics=["call"])
def fickle(options, job):
    file = options.data / "number" if options.data.is_dir() else options.data
    for content in orders("rewrite"):
        time.sleep(0.02)  # past the tick of the file system's clock
        file.write_text(content)
    if "all" in orders("broken"):
        raise RuntimeError("broken as a whole")
    for part in range(3):
        if str(part) in orders("broken"):
            job.fail(f"part {part} is broken")
            continue
        # One line of the CSV for each job and part.
        name = (int(file.read_text()) * 100 + options.index) * 100 + job.repeat * 10 + part
        job.record("call", name, unit="us", size_bytes=part + 1)
        job.record("content", int(file.read_text()), unit="count", exact=True, size_bytes=part + 1)
        job.record("version", VERSION, unit="us", size_bytes=part + 1)

"""Workloads that misbehave on request."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import runner

EARLIER_JOBS_IN_THIS_PROCESS = []


@dataclass
class Options:
    index: int = 0
    fate: str = "fine"
    sleep: float = 0.0
    # Once this file exists every fate is fine. It is no InputPath, so the job stays the same job.
    cure: str = "/nonexistent"


def leave_child(job):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    (Path.cwd() / f"child-{job.id}").write_text(str(child.pid))


FATES = {
    "fine": lambda job: None,
    "raises": lambda job: 1 / 0,
    "segfault": lambda job: ctypes.string_at(0),
    "exit": lambda job: sys.exit(0),
    "hard_exit": lambda job: os._exit(0),
    "oom": lambda job: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda job: (leave_child(job), time.sleep(600)),
    "daemon": leave_child,
    "partly": lambda job: job.fail("one part failed"),
    "big": lambda job: job.record("big", [hash(str(i)) for i in range(100_000)], unit="count"),
}


def hold(options, job):
    began = time.time()
    time.sleep(options.sleep)
    job.record("index", [options.index] * 3, unit="count", exact=True)
    job.record("pid", os.getpid(), unit="count")
    job.record("earlier_jobs", len(EARLIER_JOBS_IN_THIS_PROCESS), unit="count")
    job.record("interval", [began, time.time()], unit="count")
    EARLIER_JOBS_IN_THIS_PROCESS.append(job.id)
    if not Path(options.cure).exists():
        FATES[options.fate](job)


runner.register("fated", Options, uses=[])(hold)
runner.register("on_device", Options, uses=["device"])(hold)


@dataclass
class PoisonOptions:
    poison: bool = False


@runner.register("poison", PoisonOptions, uses=["device"], needs_gpu=True)
def poison(options, job):
    from runner.device import call, cu

    kernel = job.gpu.kernel(f'extern "C" __global__ void k() {{ if ({int(options.poison)}) __trap(); }}', "k")
    call(cu.cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
    job.record("launched", 1, unit="count")

"""Watches the SM clocks while a program runs. Under a long heavy load, the power limit lowers them."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import median
from threading import Event, Thread

from runner.device.environment import nvml_gpus

_INTERVAL_SECONDS = 0.01

Readings = dict[str, list[tuple[int, int]]]  # by the GPU's UUID: nanoseconds since the epoch, and MHz


@contextmanager
def watching_clocks() -> Iterator[Readings]:
    readings: Readings = defaultdict(list)
    stop = Event()
    watcher = Thread(target=_watch, args=(readings, stop))
    watcher.start()
    try:
        yield readings
    finally:
        stop.set()
        watcher.join()


def clock_under_load(readings: list[tuple[int, int]], is_busy: Callable[[int], bool]) -> int:
    """An idle GPU lowers its clock too. 0 if no reading met a kernel: the power limit is slower still."""
    return round(median([mhz for when, mhz in readings if is_busy(when)] or [0]))


def _watch(readings: Readings, stop: Event) -> None:
    import pynvml

    with nvml_gpus() as handles:
        while handles and not stop.wait(_INTERVAL_SECONDS):
            for handle in handles:
                with suppress(pynvml.NVMLError):  # Some containers and virtual GPUs hide their clocks.
                    reading = time.time_ns(), pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_SM)
                    uuid = pynvml.nvmlDeviceGetUUID(handle).removeprefix("GPU-").replace("-", "")
                    readings[uuid].append(reading)

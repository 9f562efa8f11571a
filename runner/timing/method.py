"""Finding out, by trying, how a function's work on the GPU can be timed."""

import math
from collections.abc import Callable
from statistics import median

from runner.timing.gate import Gate, Method

_TRIES, _LONG_MICROSECONDS = 7, 10_000  # longer work is tried once
_LEAST_PATIENCE = 0.05
# Long enough to hide the events' own few microseconds, and too short for kernels to fill the driver's queue.
_BATCH_MICROSECONDS, _MOST_CALLS = 800, 256
_LEAST_KERNEL_MICROSECONDS, _LEAST_OVERHANG_MICROSECONDS = 0.5, 1

WAITS = (
    "The work waits for the GPU (as .item(), .cpu() and synchronize() do), or queues more launches than the "
    "driver holds. So device_time includes the host's time between its launches."
)
OTHER_STREAM = (
    "The work runs on another stream, so device_time spans all streams. "
    "To time only one, state it as `stream`."
)
UNSEEN_STREAMS = "Before CUDA 12.5, work on another stream goes unnoticed. State any such stream as `stream`."
IDLE = "The work takes no time on this GPU. If it runs on the CPU, use device=host."


def choose(gate: Gate, work: Callable[[], object], cold: bool) -> tuple[Method, list[str]]:
    """With what makes its figures doubtful."""
    first = gate.sample(work, Method())
    host_seconds, tries = first.host / 1e6, _TRIES if first.device < _LONG_MICROSECONDS else 1

    def beyond_nothing(method: Method) -> float:
        taken = median(gate.sample(work, method).device for _ in range(tries))
        return taken - median(gate.sample(lambda: None, method).device for _ in range(_TRIES))

    def stalls(method: Method) -> bool:
        return all(gate.sample(work, method).stalled for _ in range(2))

    gated = Method(patience=_LEAST_PATIENCE + 2 * host_seconds)
    doubts = [WAITS] if stalls(gated) else []
    method = Method() if doubts else gated
    busy, wide = beyond_nothing(method), method._replace(all_streams=True)
    if not gate.sees_all_streams:
        doubts.append(UNSEEN_STREAMS)
    elif doubts:  # without the gate, the host's own delays would pass for another stream's work
        method, busy = wide, beyond_nothing(wide)
    elif beyond_nothing(wide._replace(overhang=True)) > _LEAST_OVERHANG_MICROSECONDS:
        method, busy = wide, beyond_nothing(wide)
        doubts.append(OTHER_STREAM)
    if busy < _LEAST_KERNEL_MICROSECONDS:
        return method._replace(flush=cold), [*doubts, IDLE]
    if cold or not method.patience:
        return method._replace(flush=cold), doubts
    calls = min(math.ceil(_BATCH_MICROSECONDS / busy), _MOST_CALLS)
    method = method._replace(calls=calls, patience=_LEAST_PATIENCE + 2 * host_seconds * calls)
    while method.calls > 1 and stalls(method):
        method = method._replace(calls=max(method.calls // 4, 1))
    return method, doubts

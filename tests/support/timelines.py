"""Made-up timelines, from a plain model of a host and its GPU, and recordings made of them."""

from collections import defaultdict

from runner.prediction.recording import SAMPLES, open_recording, write_recording
from runner.prediction.timeline import Call, Timeline, Work
from runner.traces import Device, Kernel, TraceBuilder

H100 = Device("NVIDIA H100 80GB HBM3", 90, 132, 1980, 50 << 20, 3352)
CALL, LATENCY, GAP, WAKE = 4000, 8000, 1000, 2000
PLAIN = Kernel("plain()", (1, 1, 1), (32, 1, 1), mangled_name="_Z5plainv")


def execute(steps, durations, kernels=(PLAIN,), **facts):
    """A step is its kind, stream, event or kernel, and the host's time before it."""
    calls, work, now, durations = [], [], 0, iter(durations)
    done, events = defaultdict(lambda: -(10**9)), defaultdict(lambda: -(10**9))
    for kind, stream, number, pause in steps:
        start = now = now + pause * bool(calls)
        now += CALL
        if kind in ("launch", "blocking_copy"):
            begins = max(start + LATENCY, done[stream] + GAP)
            done[stream] = begins + next(durations)
            if kind == "launch":
                work.append(Work("kernel", len(calls), stream, begins, done[stream], number % len(kernels)))
            else:
                work.append(
                    Work("download", len(calls), stream, begins, done[stream], bytes=4, pageable=True)
                )
                now = done[stream] + WAKE
        elif kind == "record":
            events[number] = done[stream]
        elif kind == "wait":
            done[stream] = max(done[stream], events[number])
        else:
            awaited = {"stream_sync": done[stream], "event_sync": events[number]}.get(
                kind, max(done.values())
            )
            now = max(start, awaited) + WAKE
        calls.append(Call(kind, start, now, 0, stream, number))
    return Timeline(H100, list(kernels), calls, work, **{"marked": True, "warmed": True} | facts)


def in_a_row(launches, pause=0, **facts):
    """Launches on one stream, each a kernel and its microseconds."""
    kernels = list(dict.fromkeys(kernel for kernel, _ in launches))
    steps = [("launch", 7, kernels.index(kernel), pause) for kernel, _ in launches]
    return execute(steps, [round(time * 1000) for _, time in launches], kernels, **facts)


def make_recording(folder, launches, traced=None, planned=None, **facts):
    """Each launch is a kernel, its microseconds and its warps' program. The first `traced` are traced."""
    builder = TraceBuilder(folder / SAMPLES)
    for kernel, _, program in launches[:traced]:
        resources = {"shared_bytes": kernel.shared_bytes, "cluster": kernel.cluster}
        builder.launch(program, kernel.grid, kernel.block, kernel.name, **resources)
    builder.finish()
    timeline = in_a_row([launch[:2] for launch in launches], **facts)
    write_recording(folder, ["./app"], [], planned or range(len(launches)), timeline)
    return open_recording(folder)

"""What a prediction costs, and what sampling does to it.

python tests/benchmarks/prediction.py cost FOLDER                 needs a GPU; keeps the recordings in FOLDER
python tests/benchmarks/prediction.py sampling RECORDING TRACE    TRACE is from `trace --region`
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tracer import resident_bytes

from runner.paths import EXPERIMENTS
from runner.prediction.predict import predict
from runner.prediction.recording import open_recording
from runner.prediction.samples import LAUNCH_MICROSECONDS
from runner.simulator import Simulator, load_arch
from runner.simulator.recorded import arch_of
from runner.traces import Launch, open_trace

CORES = len(os.sched_getaffinity(0))
PROGRAMS = {
    "llama_7b_prefill": ["llama_7b_prefill"],
    "3_layers": ["llama_prefill_3_layers"],
    "3_layers_10_steps": ["llama_prefill_3_layers", "10", "10"],
}


def disk_bytes(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).stat().st_size
    return total


def watch(command, scratch):
    """Seconds, and the peaks of memory and disk in GiB. The program's own memory is included."""
    variables = {"RUNNER_CACHE": scratch, "TMPDIR": scratch}
    started, memory, disk = time.perf_counter(), 0, 0
    process = subprocess.Popen(command, env=os.environ | variables)
    while process.poll() is None:
        memory, disk = max(memory, resident_bytes(process.pid)), max(disk, disk_bytes(scratch))
        time.sleep(0.25)
    assert process.returncode == 0
    seconds = time.perf_counter() - started
    return f"{seconds:.1f} s, {memory / 2**30:.2f} GiB of memory, {disk / 2**30:.2f} of disk"


def cost(folder):
    """The first program also pays for building the injected libraries."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments in PROGRAMS.items():
            program = [sys.executable, EXPERIMENTS / "prediction/models.py", *arguments]
            for arch in ("h200", "a100", "b200") if name == "llama_7b_prefill" else ("h200",):
                options = [f"--arch={arch}", f"--save={folder}/{name}", f"--output={scratch}/{name}-{arch}"]
                command = [sys.executable, "-m", "runner", "predict", *options, "--", *program]
                print(f"{name} on {arch}: {watch(command, scratch)}", flush=True)


def every_launch(trace, arch):
    simulator = Simulator(arch, CORES)
    for command in trace.commands:
        if isinstance(command, Launch):
            cycles = simulator.run(trace.kernel(command)).metrics["cycles"] - arch.launch.latency
            yield LAUNCH_MICROSECONDS + cycles / arch.clock_mhz
        else:
            simulator.apply(command)


def sampling(recorded, traced):
    recording, trace, target = open_recording(Path(recorded)), open_trace(Path(traced)), load_arch("h200")
    timeline = recording.timeline
    names = [timeline.kernel_of(launch).name for launch in timeline.launches]
    assert names == [launch.name for launch in trace.launches], "the two hold different launches"
    times = (every_launch(trace, arch) for arch in (arch_of(timeline.gpu), target))
    measured = (timeline.work[launch].duration / 1e3 for launch in timeline.launches)
    whole = sum(real * there / here for real, here, there in zip(measured, *times, strict=True))
    sampled = predict(recording, target, CORES, lambda *_: None).gpu_time
    print(f"every launch {whole:,.0f} us, sampled {sampled:,.0f} us: {sampled / whole - 1:+.1%}")


if __name__ == "__main__":
    {"cost": cost, "sampling": sampling}[sys.argv[1]](*sys.argv[2:])

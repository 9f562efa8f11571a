"""workload=callable beside NVBench and Triton's do_bench. Needs a GPU, PyTorch and `pip install cuda-bench`.

    python tests/benchmarks/timer_against_nvbench.py

The target: within 3% or 0.3 us of NVBench, cold (its median) and warm (its batch measurement).

NVBench's batch holds the GPU back for two launches only, so for a kernel shorter than a launch from Python it
times Python. There the yardstick is its blocked measurement of 200 launches in a row, over 200.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import runner
from support.spin import copy, spin


def matmul(n):
    import torch

    a, b, c = torch.randn(3, n, n, device="cuda", dtype=torch.float16)
    return lambda stream: torch.matmul(a, b, out=c)


KERNELS = {
    **{f"spin {length} us": partial(spin, length) for length in (1, 5, 50, 5000)},
    **{f"copy {size} MiB": partial(copy, size << 20) for size in (8, 64, 1024)},
    **{f"matmul {n}": partial(matmul, n) for n in (2048, 4096)},
}
COLD = "nv/cold/time/gpu/median"
SHORT, IN_A_ROW = ["spin 1 us", "spin 5 us", "copy 8 MiB", "matmul 2048"], 200


def every_kernel():
    return ({"run": make(), "case": {"kernel": name}} for name, make in KERNELS.items())


def others(output):
    import torch
    from cuda import bench
    from triton.testing import do_bench

    def measure(state):
        run, stream = KERNELS[state.get_string("kernel")](), state.get_stream().addressof()
        torch.cuda.synchronize()
        state.set_timeout(0.1)
        state.set_batch_target_time(0.05)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            turns = range(state.get_int64("launches"))
            state.exec(lambda launch: [run(stream) for _ in turns], batched=len(turns) == 1)

    times = {name: 1e3 * do_bench(partial(make(), 0), return_mode="median") for name, make in KERNELS.items()}
    Path(output, "triton.json").write_text(json.dumps(times))
    for names, launches in ((list(KERNELS), 1), (SHORT, IN_A_ROW)):
        bench.register(measure).add_string_axis("kernel", names).add_int64_axis("launches", [launches])
    bench.run_all_benchmarks(["nvbench", "--json", f"{output}/nvbench.json"])


def main():
    with tempfile.TemporaryDirectory() as scratch:
        keys = ["workload=callable", f"workload.target={__file__}:every_kernel", "workload.l2=cold,warm"]
        subprocess.run([sys.executable, "-m", "runner", *keys, "-m", f"output={scratch}/run"], check=True)
        rows = runner.load(f"{scratch}/run").query("metric == 'device_time'")
        subprocess.check_output([sys.executable, __file__, scratch])
        triton, nvbench = (
            json.loads(Path(scratch, f"{name}.json").read_text()) for name in ("triton", "nvbench")
        )
    ours = rows.set_index(["kernel", "l2"]).p50
    print(f"{rows.gpu_name.iloc[0]}, driver {rows.driver_version.iloc[0]}; in us")
    print("| kernel | cold | NVBench | ratio | `do_bench` | warm | NVBench | ratio | its batch |")
    print("|---" * 9 + "|")
    single, in_a_row = (
        dict(zip(names, benchmark["states"], strict=True))
        for names, benchmark in zip((KERNELS, SHORT), nvbench["benchmarks"], strict=True)
    )
    for name, state in single.items():
        cold, batch = figure(state, COLD), figure(state, "nv/batch/time/gpu/mean")
        warm = figure(in_a_row[name], COLD) / IN_A_ROW if name in SHORT else batch
        cells = beside(ours[name, "cold"], cold), f"{triton[name]:.2f}", beside(ours[name, "warm"], warm)
        print(f"| {name} | {' | '.join(cells)} | {batch:.2f} |")


def figure(state, tag):
    return next(float(one["data"][0]["value"]) * 1e6 for one in state["summaries"] if one["tag"] == tag)


def beside(ours, theirs):
    within = abs(ours - theirs) <= max(0.03 * theirs, 0.3)
    return f"{ours:.2f} | {theirs:.2f} | {ours / theirs:.3f}{'' if within else ' (outside the target)'}"


if __name__ == "__main__":
    others(sys.argv[1]) if len(sys.argv) > 1 else main()

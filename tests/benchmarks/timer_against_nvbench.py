"""workload=callable beside NVBench and Triton's do_bench. Needs a GPU, PyTorch and `pip install cuda-bench`.

    python tests/benchmarks/timer_against_nvbench.py

The target: within 3% or 0.3 us of NVBench, cold (its median) and warm (its batch measurement).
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


def every_kernel():
    return ({"run": make(), "case": {"kernel": name}} for name, make in KERNELS.items())


def others(output):
    import torch
    from cuda import bench
    from triton.testing import do_bench

    def measure(state):
        run, stream = KERNELS[state.get_string("kernel")](), state.get_stream().addressof()
        torch.cuda.synchronize()
        state.set_timeout(0.3)
        state.set_batch_target_time(0.1)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            state.exec(lambda launch: run(stream), batched=True)

    times = {name: 1e3 * do_bench(partial(make(), 0), return_mode="median") for name, make in KERNELS.items()}
    Path(output, "triton.json").write_text(json.dumps(times))
    bench.register(measure).add_string_axis("kernel", list(KERNELS))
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
    print("| kernel | cold | NVBench | ratio | `do_bench` | warm | NVBench | ratio |\n" + "|---" * 8 + "|")
    for name, state in zip(KERNELS, nvbench["benchmarks"][0]["states"], strict=True):
        found = {one["tag"]: one["data"][0]["value"] for one in state["summaries"] if one.get("data")}
        cold = beside(ours[name, "cold"], float(found["nv/cold/time/gpu/median"]) * 1e6)
        warm = beside(ours[name, "warm"], float(found["nv/batch/time/gpu/mean"]) * 1e6)
        print(f"| {name} | {cold} | {triton[name]:.2f} | {warm} |")


def beside(ours, theirs):
    within = abs(ours - theirs) <= max(0.03 * theirs, 0.3)
    return f"{ours:.2f} | {theirs:.2f} | {ours / theirs:.3f}{'' if within else ' (outside the target)'}"


if __name__ == "__main__":
    others(sys.argv[1]) if len(sys.argv) > 1 else main()

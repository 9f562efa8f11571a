"""Twelve matrix products: in a do_bench loop, in one job, and in a job each. Needs a GPU and PyTorch.

python tests/benchmarks/isolation_cost.py [JOBS]
"""

import subprocess
import sys
import tempfile
import time

SIZES = range(256, 256 * 13, 256)


def products(sizes=SIZES):
    import torch

    a, b = torch.randn(2, max(SIZES), max(SIZES), device="cuda", dtype=torch.float16)
    for n in sizes:
        yield {"run": lambda n=n: a[:n] @ b, "flops": 2 * n * b.numel(), "dtype": b.dtype, "case": {"n": n}}


def seconds(*arguments):
    began = time.monotonic()
    subprocess.run([sys.executable, *arguments], check=True)
    return time.monotonic() - began


def sweep(*keys):
    with tempfile.TemporaryDirectory() as run:
        target = f"workload.target={__file__}:products"
        return seconds("-m", "runner", "workload=callable", target, *keys, "-m", f"output={run}")


def main(jobs):
    loop, together = seconds(__file__, "do_bench"), sweep()
    print(f"a do_bench loop: {loop:.1f} s; one job: {together:.1f} s, or {together / loop:.2f} times that")
    if jobs:
        apart = sweep("workload.args.sizes=" + ",".join(f"[{n}]" for n in SIZES[:jobs]))
        print(f"{jobs} jobs of one product each: {apart:.1f} s")


if __name__ == "__main__" and sys.argv[1:] == ["do_bench"]:
    from triton.testing import do_bench

    print([round(do_bench(work["run"]) * 1e3, 1) for work in products()])
elif __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else len(SIZES))

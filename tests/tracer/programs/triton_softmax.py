"""A Triton kernel within an NVTX range."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(rows, results, columns: tl.constexpr):
    places = tl.program_id(0) * columns + tl.arange(0, columns)
    row = tl.load(rows + places)
    powers = tl.exp(row - tl.max(row))
    tl.store(results + places, powers / tl.sum(powers))


rows = torch.randn(8192, 2048, device="cuda")
results = torch.empty_like(rows)
for name in ("warm-up", "step"):
    with torch.cuda.nvtx.range(name):
        for _ in range(3):
            softmax[(len(rows),)](rows, results, 2048)
        torch.cuda.synchronize()

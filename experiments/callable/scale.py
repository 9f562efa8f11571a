"""A Triton kernel, with several block sizes timed over one set-up."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(source, result, count, block: tl.constexpr):
    places = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(result + places, 2 * tl.load(source + places, places < count), places < count)


def scale(n: int, blocks=(128, 1024)):
    x = torch.randn(n, device="cuda")
    y = torch.empty_like(x)
    for block in blocks:
        y.zero_()
        yield dict(
            run=lambda block=block: scale_kernel[(triton.cdiv(n, block),)](x, y, n, block),
            bytes=2 * x.nbytes,
            check=lambda: torch.equal(y, 2 * x),
            case=dict(block=block),
        )

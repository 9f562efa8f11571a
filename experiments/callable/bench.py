import torch


def matmul(n):
    a, b = torch.randn(2, n, n, device="cuda", dtype=torch.float16)
    return dict(run=lambda: a @ b, flops=2 * n**3, dtype=a.dtype)

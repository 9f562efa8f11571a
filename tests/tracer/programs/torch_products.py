"""cuBLAS products in FP32 and FP16, and a few of PyTorch's own kernels."""

import torch

torch.manual_seed(0)
a, b = torch.rand(512, 512), torch.rand(512, 512)
for dtype in (torch.float32, torch.float16):
    product = a.to(dtype).cuda() @ b.to(dtype).cuda()
    torch.testing.assert_close(product.cpu().float(), a @ b, rtol=1e-2, atol=0)
large = torch.ones(2048, 1024, dtype=torch.float16).cuda()
assert (large @ large.T).cpu().eq(1024).all()
torch.testing.assert_close(a.cuda().softmax(1).sum().cpu(), torch.tensor(512.0))
print("torch: right")

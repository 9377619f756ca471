import contextlib

import torch

x = torch.ones(1024, 1024, device="npu")
y = x @ x
with torch.npu.stream(torch.npu.Stream()):
    x.add_(1)
torch.npu.synchronize()
for _ in range(3):
    y[0, :2].double()
print(y[0, 0].item(), y[1, 1].item())
with contextlib.suppress(torch.OutOfMemoryError):
    torch.empty(1 << 30, dtype=torch.uint8, device="npu")

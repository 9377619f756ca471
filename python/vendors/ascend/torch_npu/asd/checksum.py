"""`torch_npu.matmul_checksum`."""

import math

import torch
from torch import Tensor

# The tolerance is bf16's rounding error, whatever the dtype.
_ROUNDING = 2**-8
_MARGIN = 5


def matmul_checksum(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Returns whether `c` differs from `a @ b`.

    It compares the sums of the rows, and if one is off it recomputes the result into `c`.
    """
    for name, x in {"a": a, "b": b, "c": c}.items():
        if not isinstance(x, Tensor) or x.device.type != "npu":
            raise TypeError(f"{name}: tensor should be torch.Tensor, and device type should be npu")
    if b.dim() < 2:
        raise ValueError(f"b has to be a matrix or a batch of them, not {list(b.shape)}")
    if c.numel() == 0:
        return c.new_zeros((), dtype=torch.bool)
    # Using `.data` hides a repair from autograd's version check.
    a, b, c = a.detach(), b.detach(), c.data
    with torch.autocast("npu", enabled=False):
        expected = (a.float() @ b.float().sum(-1, keepdim=True)).squeeze(-1)
        if expected.shape != c.shape[:-1] or c.size(-1) != b.size(-1):
            shapes = (list(x.shape) for x in (c, a, b))
            raise ValueError("c is {}, which is not the shape of {} @ {}".format(*shapes))
        values, length = c.float(), c.size(-1)
        largest, mean = values.abs().amax(-1), values.abs().mean(-1)
        # If a few values dominate each row, their rounding error dominates the sum's.
        is_peaked = (largest > _MARGIN * mean).all()
        rounding = _ROUNDING * torch.where(is_peaked, largest * math.sqrt(length), mean * length)
        is_off: Tensor = ((values.sum(-1) - expected).abs() > _MARGIN * rounding).any()
        if not is_off:
            return is_off
        again = a @ b
        is_off = (again != c).any()
        c.copy_(again)
        return is_off

import torch
from torch import Tensor


def npu_fast_condition_index_put(x: Tensor, condition: Tensor, value: float) -> Tensor:
    """Returns a copy of `x` after `x[condition] = value`."""
    if condition.dtype != torch.bool:
        raise TypeError(f"`condition` has the dtype {condition.dtype}, but needs torch.bool")
    return torch.where(condition, value, x)

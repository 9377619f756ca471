"""The deprecated predecessor of `LinearQuant`."""

import warnings
from typing import Any

import torch
from torch import Tensor

from torch_npu.contrib.module.linear_quant import LinearQuant

__all__ = ["LinearA8W8Quant"]

_FP16_AND_BF16 = [torch.float16, torch.bfloat16]
_DTYPES = {
    "scale": [torch.int64, torch.float32, torch.bfloat16],
    "offset": [torch.float32],
    "bias": [torch.int32, torch.float32, *_FP16_AND_BF16],
    "pertoken_scale": [torch.float32],
    "output_dtype": [torch.int8, *_FP16_AND_BF16],
}


class LinearA8W8Quant(LinearQuant):
    """Works as `LinearQuant`, but has no int32 result and raises ValueError for a wrong dtype."""

    def __init__(self, in_features: int, out_features: int, **options: Any) -> None:
        warnings.warn(
            "LinearA8W8Quant is deprecated: use LinearQuant.", FutureWarning, stacklevel=2
        )
        super().__init__(in_features, out_features, **options)

    def forward(self, linear_quant_input: Tensor) -> Tensor:
        for name, accepted in _DTYPES.items():
            value = getattr(self, name)
            dtype = value.dtype if isinstance(value, Tensor) else value
            if dtype is not None and dtype not in accepted:
                raise ValueError(f"`{name}` is {dtype}, but only {accepted} are accepted.")
        return super().forward(linear_quant_input)

"""A linear layer on fp16 or bf16, whose weight is int8 or packed int4."""

import torch
from torch import Tensor, nn

import torch_npu
from torch_npu.contrib.module._frozen import frozen

__all__ = ["LinearWeightQuant"]


def _transposed(tensor: Tensor | None) -> Tensor | None:
    return tensor.mT if tensor is not None and tensor.dim() >= 2 else tensor


class LinearWeightQuant(nn.Module):
    """Calls `npu_weight_quant_batchmatmul` with the weight and its scales transposed.

    As on the card, `dtype` is unused.
    """

    antiquant_offset: Tensor | None
    quant_scale: Tensor | None
    quant_offset: Tensor | None
    bias: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        antiquant_offset: bool = False,
        quant_scale: bool = False,
        quant_offset: bool = False,
        antiquant_group_size: int = 0,
        inner_precise: int = 0,
        weight_dtype: int | None = None,
    ) -> None:
        super().__init__()
        self.antiquant_group_size = antiquant_group_size
        self.inner_precise = inner_precise
        self.weight_dtype = weight_dtype
        self.weight = frozen(out_features, in_features, device=device)
        self.antiquant_scale = frozen(out_features, device=device)
        for name, wanted in [
            ("antiquant_offset", antiquant_offset),
            ("quant_scale", quant_scale),
            ("quant_offset", quant_offset),
            ("bias", bias),
        ]:
            self.register_parameter(name, frozen(out_features, device=device) if wanted else None)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = torch_npu.npu_weight_quant_batchmatmul(
            x,
            *map(_transposed, [self.weight, self.antiquant_scale, self.antiquant_offset]),
            self.quant_scale,
            self.quant_offset,
            self.bias,
            self.antiquant_group_size,
            self.inner_precise,
            self.weight_dtype,
        )
        return result

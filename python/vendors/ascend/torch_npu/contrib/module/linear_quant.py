"""A linear layer on int8 or packed int4."""

import torch
from torch import Tensor, nn

import torch_npu
from torch_npu.contrib.module._frozen import frozen

__all__ = ["LinearQuant"]


class LinearQuant(nn.Module):
    """Calls `npu_quant_matmul` with the weight transposed.

    As on the card, `device` and `dtype` are unused.
    """

    offset: Tensor | None
    pertoken_scale: Tensor | None
    bias: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        bias: bool = True,
        offset: bool = False,
        pertoken_scale: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        output_dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.output_dtype = output_dtype
        self.weight = frozen(out_features, in_features)
        self.scale = frozen(out_features)
        for name, wanted, kind in [
            ("offset", offset, torch.float32),
            ("pertoken_scale", pertoken_scale, torch.float32),
            ("bias", bias, torch.int32),
        ]:
            self.register_parameter(name, frozen(out_features, dtype=kind) if wanted else None)

    def forward(self, linear_quant_input: Tensor) -> Tensor:
        dtypes = (linear_quant_input.dtype, self.weight.dtype)
        if dtypes not in [(torch.int8, torch.int8), (torch.int32, torch.int32)]:
            raise ValueError(
                f"The input and the weight have to be both int8 or both int32, but are {dtypes}."
            )
        result: Tensor = torch_npu.npu_quant_matmul(
            linear_quant_input,
            self.weight.mT,
            self.scale,
            offset=self.offset,
            pertoken_scale=self.pertoken_scale,
            bias=self.bias,
            output_dtype=self.output_dtype,
        )
        return result

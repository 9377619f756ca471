"""A convolution on int8."""

import torch
from torch import Tensor, nn
from torch.nn.common_types import _size_2_t

import torch_npu
from cardless._torch.internals import pair
from torch_npu.contrib.module._frozen import frozen

__all__ = ["QuantConv2d"]


class QuantConv2d(nn.Module):
    """Calls `npu_quant_conv2d`. As on the card, `device` and `dtype` are unused."""

    bias: Tensor | None
    offset: None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _size_2_t,
        output_dtype: torch.dtype | int,
        stride: _size_2_t = 1,
        padding: _size_2_t = 0,
        dilation: _size_2_t = 1,
        groups: int = 1,
        bias: bool = True,
        offset: bool = False,
        offset_x: int = 0,
        round_mode: str = "rint",
        input_dtype: int | None = None,
        weight_dtype: int | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if offset:
            raise ValueError("`offset` is reserved, and has to be False.")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = pair(kernel_size)
        self.stride = pair(stride)
        self.padding = pair(padding)
        self.dilation = pair(dilation)
        self.groups = groups
        self.offset_x = offset_x
        self.round_mode = round_mode
        self.input_dtype = input_dtype
        self.weight_dtype = weight_dtype
        self.output_dtype = output_dtype
        self.weight = frozen(out_channels, in_channels // groups, *self.kernel_size)
        self.scale = frozen(out_channels, dtype=torch.int64)
        self.register_parameter("bias", frozen(out_channels) if bias else None)
        self.register_parameter("offset", None)

    def forward(self, quant_conv2d_input: Tensor) -> Tensor:
        is_packed = self.scale.dtype != torch.float32
        result: Tensor = torch_npu.npu_quant_conv2d(
            quant_conv2d_input,
            self.weight,
            self.scale if is_packed else torch_npu.npu_trans_quant_param(self.scale),
            self.stride,
            self.padding,
            self.dilation,
            self.groups,
            self.offset_x,
            self.round_mode,
            self.output_dtype,
            self.bias,
            self.offset,
            self.input_dtype,
            self.weight_dtype,
        )
        return result

from typing import Any

import torch
from torch import nn

import torch_npu
from cardless._torch import internals


class ModulatedDeformConv(nn.Module):
    """Deformable convolution v2, in float32.

    With `pack` it predicts its own offsets. Otherwise it takes (x, offset, mask), where the
    offsets' channels are pairs of y and x.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        deformable_groups: int = 1,
        bias: bool = True,
        pack: bool = True,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = height, width = internals.pair(kernel_size)
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.groups, self.deformable_groups = groups, deformable_groups
        self.pack = pack
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels // groups, height, width))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        if pack:
            predicted = 3 * deformable_groups * height * width
            self.conv_offset = nn.Conv2d(in_channels, predicted, kernel_size, stride, padding)
        self.init_param()

    def init_param(self) -> None:
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        bound = (self.in_channels * self.weight[0, 0].numel()) ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, x: Any) -> Any:
        if self.pack:
            offset, logits = self.conv_offset(x).split(self.conv_offset.out_channels // 3 * 2, 1)
            mask = logits.sigmoid()
        else:
            x, offset, mask = x
        return torch_npu.npu_deformable_conv2d(
            x.float(),
            self.weight,
            torch.cat([offset[:, 1::2], offset[:, ::2], mask], 1).float(),
            self.bias,
            self.kernel_size,
            stride=[1, 1, self.stride, self.stride],
            padding=[self.padding] * 4,
            dilation=[1, 1, self.dilation, self.dilation],
            groups=self.groups,
            deformable_groups=self.deformable_groups,
        )[0]


DCNv2 = ModulatedDeformConv

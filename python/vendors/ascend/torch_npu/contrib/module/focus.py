from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from cardless._torch import internals


class Focus(nn.Module):
    """YOLOv5's stem, which moves each 2 by 2 block of pixels into channels and then convolves."""

    def __init__(
        self, c1: int, c2: int, k: Any = 1, s: Any = 1, p: Any = None, g: int = 1, act: bool = True
    ) -> None:
        super().__init__()
        height, width = internals.pair(k)
        padding = (height // 2, width // 2) if p is None else p
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            conv=nn.Conv2d(4 * c1, c2, k, s, padding, groups=g, bias=False),
            bn=nn.BatchNorm2d(c2),
            act=nn.LeakyReLU(0.1) if act else nn.Identity(),
        )
        self.conv = nn.Sequential(layers)

    def forward(self, x: Tensor) -> Any:
        phases = [x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return self.conv(torch.cat(phases, 1))

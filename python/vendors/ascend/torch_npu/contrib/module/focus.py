from typing import Any

import torch
from torch import Tensor, nn


def autopad(k: Any, p: Any = None) -> Any:
    """Returns `p`, or else the padding with which the kernel size `k` keeps an image's size."""
    if p is not None:
        return p
    return k // 2 if isinstance(k, int) else [size // 2 for size in k]


def fast_slice(x: Tensor) -> list[Tensor]:
    """Returns the four images that have one pixel of each 2 by 2 block."""
    return [x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)]


class Conv(nn.Module):
    """YOLOv5's block of a convolution, a batch norm and an activation."""

    def __init__(
        self, c1: int, c2: int, k: Any = 1, s: Any = 1, p: Any = None, g: int = 1, act: bool = True
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(c1, c2, k, s, autopad(k, p), groups=g, bias=False)
        self.bn = nn.BatchNorm2d(c2)
        self.act = nn.LeakyReLU(0.1) if act else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        return self.act(self.bn(self.conv(x)))

    def fuseforward(self, x: Tensor) -> Any:
        """Leaves out the batch norm, for a caller that has folded it into the convolution."""
        return self.act(self.conv(x))


class Focus(nn.Module):
    """YOLOv5's stem, which moves each 2 by 2 block of pixels into channels and then convolves."""

    def __init__(
        self, c1: int, c2: int, k: Any = 1, s: Any = 1, p: Any = None, g: int = 1, act: bool = True
    ) -> None:
        super().__init__()
        self.conv = Conv(4 * c1, c2, k, s, p, g, act)

    def forward(self, x: Tensor) -> Any:
        return self.conv(torch.cat(fast_slice(x), 1))

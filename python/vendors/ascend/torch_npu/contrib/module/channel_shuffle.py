from typing import Any

import torch
from torch import Tensor, nn


def indexselect_full_implementation_forward(x1: Tensor, x2: Tensor, fp_index: Tensor) -> Tensor:
    """Returns the channels `fp_index` of the two inputs' concatenation."""
    return torch.cat([x1, x2], 1).index_select(1, fp_index)


def indexselect_half_implementation_forward(
    x1: Tensor, x2: Tensor, fp_index1: Tensor, fp_index2: Tensor
) -> tuple[Tensor, Tensor]:
    joined = torch.cat([x1, x2], 1)
    return joined.index_select(1, fp_index1), joined.index_select(1, fp_index2)


class IndexSelectFullImplementation(torch.autograd.Function):
    """A shuffle whose caller says which channels of the gradient belong to each input."""

    @staticmethod
    def forward(
        ctx: Any, x1: Tensor, x2: Tensor, fp_index: Tensor, bp_index1: Tensor, bp_index2: Tensor
    ) -> Tensor:
        ctx.sources = bp_index1, bp_index2
        return indexselect_full_implementation_forward(x1, x2, fp_index)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:
        return *(grad_output.index_select(1, index) for index in ctx.sources), None, None, None


class IndexSelectHalfImplementation(torch.autograd.Function):
    """The same shuffle, with its result in two parts."""

    @staticmethod
    def forward(
        ctx: Any,
        x1: Tensor,
        x2: Tensor,
        fp_index1: Tensor,
        fp_index2: Tensor,
        bp_index1: Tensor,
        bp_index2: Tensor,
    ) -> tuple[Tensor, Tensor]:
        ctx.sources = bp_index1, bp_index2
        return indexselect_half_implementation_forward(x1, x2, fp_index1, fp_index2)

    @staticmethod
    def backward(ctx: Any, grad_output1: Tensor, grad_output2: Tensor) -> Any:
        parts = indexselect_half_implementation_forward(grad_output1, grad_output2, *ctx.sources)
        return *parts, None, None, None, None


class ChannelShuffle(nn.Module):
    """ShuffleNet's channel shuffle, on the first `in_channels` of two concatenated inputs."""

    def __init__(self, in_channels: int, groups: int = 2, split_shuffle: bool = True) -> None:
        super().__init__()
        if in_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} channels")
        self.group_len = in_channels // groups
        self.split_shuffle = split_shuffle
        self.fp_index = torch.arange(in_channels, device="cpu").view(groups, -1).t().flatten()

    def check_self(self, x: Tensor) -> None:
        """Moves the order of the channels to the device of `x`."""
        self.fp_index = self.fp_index.to(x.device)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        self.check_self(x1)
        if not self.split_shuffle:
            return indexselect_full_implementation_forward(x1, x2, self.fp_index)
        halves = self.fp_index.tensor_split([self.group_len])
        return indexselect_half_implementation_forward(x1, x2, *halves)

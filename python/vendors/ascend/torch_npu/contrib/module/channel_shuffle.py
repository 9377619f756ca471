import torch
from torch import Tensor, nn


class ChannelShuffle(nn.Module):
    """ShuffleNet's channel shuffle, on the first `in_channels` of two concatenated inputs."""

    def __init__(self, in_channels: int, groups: int = 2, split_shuffle: bool = True) -> None:
        super().__init__()
        if in_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} channels")
        self.groups = groups
        self.group_len = in_channels // groups
        self.split_shuffle = split_shuffle

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        joined = torch.cat([x1, x2], 1)[:, : self.groups * self.group_len]
        grouped = joined.unflatten(1, (self.groups, self.group_len))
        shuffled: Tensor = grouped.transpose(1, 2).flatten(1, 2)
        if not self.split_shuffle:
            return shuffled
        return shuffled[:, : self.group_len].clone(), shuffled[:, self.group_len :].clone()

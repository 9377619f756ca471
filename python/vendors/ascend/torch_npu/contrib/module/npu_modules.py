from typing import Any

from torch import Tensor, nn

from torch_npu.contrib.function import dropout_with_byte_mask


class DropoutWithByteMask(nn.Dropout):
    """Dropout with a byte mask. As on the card, `max_seed` is unused."""

    def __init__(self, p: float = 0.5, inplace: bool = False, max_seed: int = 2**10 - 1) -> None:
        super().__init__(p, inplace)

    def forward(self, input1: Tensor) -> Any:
        return dropout_with_byte_mask(input1, self.p, self.training, self.inplace)

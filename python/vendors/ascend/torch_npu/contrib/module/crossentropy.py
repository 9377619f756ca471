from typing import Any

import torch
from torch import Tensor, nn

import torch_npu


class LabelSmoothingCrossEntropy(nn.Module):
    """Spreads `smooth_factor` over the wrong classes only. PyTorch spreads it over all."""

    def __init__(self, num_classes: int = 1000, smooth_factor: float = 0.0) -> None:
        super().__init__()
        self.on_value = 1.0 - smooth_factor
        self.off_value = smooth_factor / (num_classes - 1)

    def forward(self, pred: Tensor, target: Tensor) -> Any:
        labels = torch_npu.npu_one_hot(
            target, depth=pred.size(1), on_value=self.on_value, off_value=self.off_value
        )
        losses = torch_npu.npu_softmax_cross_entropy_with_logits(pred, labels)
        return losses.mean(dtype=torch.float32)

from collections.abc import Callable
from typing import Any

from torch import Tensor

import torch_npu


def fuse_add_softmax_dropout(
    training: bool,
    dropout: Callable[[Tensor], Tensor],
    attn_mask: Tensor,
    attn_scores: Tensor,
    attn_head_size: int,
    p: float = 0.5,
    dim: int = -1,
) -> Any:
    """Returns attention's probabilities, along the last dimension whatever `dim` is.

    For the shapes that the card fuses, `p` and `training` control the dropout. For other shapes the
    `dropout` argument does.
    """
    batch, heads, queries, _ = attn_scores.shape
    scale = attn_head_size**-0.5
    if batch * heads % 32 or queries not in (128, 256, 384, 512):
        return dropout(attn_mask.add(attn_scores, alpha=scale).softmax(-1))
    mask = attn_mask.expand_as(attn_scores)
    return torch_npu.npu_dropout_with_add_softmax(attn_scores, mask, scale, p * training, -1)[2]

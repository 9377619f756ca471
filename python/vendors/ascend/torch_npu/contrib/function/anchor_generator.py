from collections.abc import Sequence
from typing import Any

from torch import Tensor

import torch_npu


def box_dtype_check(box: Tensor) -> Tensor:
    """Returns the boxes in float32."""
    return box.float()


def npu_single_level_responsible_flags(
    featmap_size: Sequence[int], gt_bboxes: Tensor, stride: Sequence[int], num_base_anchors: int
) -> Any:
    """Returns a uint8 flag for each anchor, which is set if its cell holds the centre of a box."""
    return torch_npu.npu_anchor_response_flags(
        box_dtype_check(gt_bboxes), featmap_size, stride, num_base_anchors
    )

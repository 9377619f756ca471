from typing import Any

from torch import Tensor

import torch_npu
from torch_npu.contrib._deprecation import warn_deprecated


def npu_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    mode: str = "ptiou",
    is_normalized: bool = False,
    normalized_scale: float = 100.0,
) -> Any:
    """Returns the IoU of all pairs, with a row for each of `boxes1`. Both modes are the same."""
    warn_deprecated("npu_iou", "torch_npu.npu_iou")
    if mode not in ("iou", "ptiou"):
        raise ValueError(f"`mode` is {mode!r}, but only 'iou' and 'ptiou' are accepted")
    scale = normalized_scale if is_normalized else 1
    return torch_npu.npu_iou(boxes2.float() * scale, boxes1.float() * scale)


npu_ptiou = npu_iou


def npu_giou(boxes1: Tensor, boxes2: Tensor, is_permuted: bool = True) -> Any:
    """Returns the GIoU of boxes as centres and sizes: [n, 4] if `is_permuted`, or else [4, n]."""
    warn_deprecated("npu_giou", "torch_npu.npu_giou")
    if boxes1.shape != boxes2.shape:
        raise ValueError(f"expected equal shapes, but got {boxes1.shape} and {boxes2.shape}")
    if is_permuted:
        boxes1, boxes2 = boxes1.t(), boxes2.t()
    return torch_npu.npu_giou(boxes1.float(), boxes2.float(), trans=True)


def npu_diou(
    boxes1: Tensor, boxes2: Tensor, trans: bool = True, is_cross: bool = False, mode: int = 0
) -> Any:
    warn_deprecated("npu_diou", "torch_npu.npu_diou")
    return torch_npu.npu_diou(boxes1, boxes2, trans, is_cross, mode)


def npu_ciou(
    boxes1: Tensor, boxes2: Tensor, trans: bool = True, is_cross: bool = False, mode: int = 0
) -> Any:
    warn_deprecated("npu_ciou", "torch_npu.npu_ciou")
    return torch_npu.npu_ciou(boxes1, boxes2, trans, is_cross, mode, atan_sub_flag=True)

"""MMDetection's box coders. They take rows of x1, y1, x2, y2, and return float32."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

import torch_npu

_Four = Sequence[float] | None


def _paired(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    if len(boxes) != len(others) or not boxes.size(-1) == others.size(-1) == 4:
        raise ValueError(f"expected two shapes [n, 4], but got {boxes.shape} and {others.shape}")
    return boxes.float(), others.float()


def _moments(means: _Four, stds: _Four) -> list[float]:
    return [*([0] * 4 if means is None else means), *([1] * 4 if stds is None else stds)]


def npu_bbox_coder_encode_yolo(bboxes: Tensor, gt_bboxes: Tensor, stride: Tensor) -> Any:
    return torch_npu.npu_yolo_boxes_encode(*_paired(bboxes, gt_bboxes), stride.int())


def npu_bbox_coder_encode_xyxy2xywh(
    bboxes: Tensor,
    gt_bboxes: Tensor,
    means: _Four = None,
    stds: _Four = None,
    is_normalized: bool = False,
    normalized_scale: float = 10000.0,
) -> Any:
    scale = normalized_scale if is_normalized else 1
    in_pixels = (boxes * scale for boxes in _paired(bboxes, gt_bboxes))
    return torch_npu.npu_bounding_box_encode(*in_pixels, *_moments(means, stds))


def npu_bbox_coder_decode_xywh2xyxy(
    bboxes: Tensor,
    pred_bboxes: Tensor,
    means: _Four = None,
    stds: _Four = None,
    max_shape: Sequence[int] | None = None,
    wh_ratio_clip: float = 16 / 1000,
) -> Any:
    image = (9999, 9999) if max_shape is None else max_shape
    return torch_npu.npu_bounding_box_decode(
        *_paired(bboxes, pred_bboxes), *_moments(means, stds), image, wh_ratio_clip
    )

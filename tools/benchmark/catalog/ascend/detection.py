"""The operators on boxes and regions. torchvision gives most of their formulas."""

from typing import Any

import torch
from torch import Tensor
from torchvision import ops

from catalog.ascend.entry import differentiable, forward_only, npu
from catalog.entry import Draw
from catalog.images import boxes

SIDE = 200
BINS = 3


def flags(truths: Tensor, size: list[int], stride: list[int], anchors: int) -> Tensor:
    x, y = ((truths[:, :2] + truths[:, 2:]) / 2 / torch.tensor(stride)).long().T
    cells = torch.zeros(size, dtype=torch.uint8)
    cells[y, x] = 1
    return cells.flatten().repeat_interleave(anchors)


def pairs(d: Draw, large: int) -> list[Tensor]:
    """The card rounds boxes to fp16, in which these are exact. None is empty, even in bf16."""
    count = d.size(8, large)
    return [boxes(d, count, SIDE).round() + torch.tensor([0, 0, 2, 2]) for _ in range(2)]


def encode(anchors: Tensor, truths: Tensor, *_: float) -> Tensor:
    size, true_size = (x[:, 2:] - x[:, :2] + 1 for x in (anchors, truths))
    shift = (truths[:, :2] + truths[:, 2:] - anchors[:, :2] - anchors[:, 2:]) / 2
    return torch.cat([shift / size, (true_size / size).log()], 1)


def giou(*columns: Tensor) -> Tensor:
    a, b = (ops.box_convert(x.T, "cxcywh", "xyxy") for x in columns[:2])
    result: Tensor = 1 - ops.generalized_box_iou_loss(a, b)[:, None]
    return result


def centred_pairs(d: Draw) -> list[Any]:
    count = d.size(8, 30000)
    return [*(d.uniform(1, 5, 4, count) for _ in range(2)), True]


def ranked_boxes(d: Draw) -> list[Any]:
    count = d.size(20, 2000)
    scores = torch.linspace(1, 0.1, count)[:, None]
    return [torch.cat([boxes(d, count, SIDE).float(), scores], 1), 0.5]


def survivors(rows: Tensor, threshold: float) -> list[Tensor]:
    mask = torch.zeros(len(rows), dtype=torch.uint8)
    mask[ops.nms(rows[:, :4], rows[:, 4], threshold)] = 1
    return [rows, torch.arange(len(rows)), mask]


def regions(d: Draw) -> list[Tensor]:
    """One image, and regions whose corners are whole numbers."""
    side, count = d.size(12, 48), d.size(4, 200)
    corners = torch.cat([torch.zeros(count, 1), boxes(d, count, side - 2).floor()], 1)
    return [d.normal(1, d.size(9, 180, multiple=BINS**2), side, side), corners.to(d.dtype)]


def ps_roi_pooling(x: Tensor, rois: Tensor) -> Any:
    return npu.npu_ps_roi_pooling(x, rois.T[None], 1.0, BINS, x.shape[1] // BINS**2)


def ps_roi_pool(x: Tensor, rois: Tensor) -> Any:
    """The vendor's regions include their last row and column."""
    return ops.ps_roi_pool(x, rois + torch.tensor([0, 0, 0, 1, 1]), BINS)


def deformable(d: Draw) -> list[Tensor]:
    channels, side = d.size(4, 32), d.size(8, 28)
    offsets = d.normal(2, 27, side - 2, side - 2)
    return [d.normal(2, channels, side, side), d.normal(channels, channels, 3, 3), offsets]


def deform_conv2d(x: Tensor, weight: Tensor, offsets: Tensor) -> Any:
    across, down, mask = offsets.chunk(3, 1)
    return ops.deform_conv2d(x, torch.stack([down, across], 2).flatten(1, 2), weight, mask=mask)


OPERATORS = [
    forward_only(
        "npu_anchor_response_flags",
        lambda d: [boxes(d, d.size(4, 2000), SIDE).float(), [SIDE // 4] * 2, [4, 4], 3],
        flags,
    ),
    forward_only(
        "npu_bounding_box_encode", lambda d: [*pairs(d, 30000), *[0.0] * 4, *[1.0] * 4], encode
    ),
    forward_only("npu_iou", lambda d: pairs(d, 500), lambda a, truths: ops.box_iou(truths, a)),
    differentiable("npu_giou", centred_pairs, giou),
    forward_only("npu_nms_with_mask", ranked_boxes, survivors),
    forward_only(
        "npu_roi_align",
        lambda d: [*regions(d), 1.0, BINS, BINS, 2, 0],
        lambda x, rois, *_: ops.roi_align(x, rois, BINS, sampling_ratio=2),
    ),
    differentiable("npu_ps_roi_pooling", regions, ps_roi_pool, ps_roi_pooling),
    differentiable(
        "npu_deformable_conv2d",
        deformable,
        deform_conv2d,
        lambda *given: npu.npu_deformable_conv2d(*given, None, [3, 3], [1] * 4, [0] * 4),
    ),
]

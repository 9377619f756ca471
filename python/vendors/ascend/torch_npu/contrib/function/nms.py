"""MMDetection's multi-class NMS, in float16. The last class is the background."""

import torch
from torch import Tensor

import torch_npu


def npu_batched_multiclass_nms(
    multi_bboxes: Tensor,
    multi_scores: Tensor,
    score_thr: float = 0.05,
    nms_thr: float = 0.45,
    max_num: int = 50,
    score_factors: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns, for each image, `max_num` rows of a box and its score, and their classes."""
    scores = multi_scores[..., :-1]
    if score_factors is not None:
        scores = scores * score_factors.unsqueeze(-1)
    boxes = multi_bboxes.reshape(*scores.shape[:2], -1, 4)
    boxes, scores, classes, _ = torch_npu.npu_batch_nms(
        boxes.half(), scores.half(), score_thr, nms_thr, max_num, max_num
    )
    return torch.cat([boxes, scores.unsqueeze(-1)], -1), classes


def npu_multiclass_nms(
    multi_bboxes: Tensor,
    multi_scores: Tensor,
    score_thr: float = 0.05,
    nms_thr: float = 0.45,
    max_num: int = 50,
    score_factors: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Works as `npu_batched_multiclass_nms`, for one image."""
    detections, classes = npu_batched_multiclass_nms(
        multi_bboxes, multi_scores[None], score_thr, nms_thr, max_num, score_factors
    )
    return detections[0], classes[0]

from typing import Any

import torch
from torch import Tensor, nn

import torch_npu
from cardless._torch import internals


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        rois: Tensor,
        size: tuple[int, int],
        scale: float,
        samples: int,
        aligned: bool,
    ) -> Any:
        (height, width), end_mode = internals.pair(size), 3 if aligned else 0
        ctx.save_for_backward(rois)
        ctx.settings = images.shape, width, height, scale, samples, end_mode
        return torch_npu.npu_roi_align(images, rois, scale, height, width, samples, end_mode)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return torch_npu.npu_roi_alignbk(grad, *ctx.saved_tensors, *ctx.settings), *[None] * 5


roi_align: Any = _Pooling.apply


class ROIAlign(nn.Module):
    """Detectron2's ROIAlign, in float32. A row of `rois` is an image's index, x1, y1, x2, y2."""

    def __init__(
        self,
        output_size: tuple[int, int],
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = True,
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input_tensor: Tensor, rois: Tensor) -> Any:
        if rois.shape[1:] != (5,):
            raise ValueError(f"`rois` has the shape {list(rois.shape)}, but needs [n, 5]")
        settings = self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        return roi_align(input_tensor.float(), rois, *settings)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

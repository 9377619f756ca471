from typing import Any

from torch import Tensor, nn

import torch_npu


class PSROIPool(nn.Module):
    """R-FCN's position-sensitive pooling. `rois` is [images, 5, regions per image]."""

    def __init__(
        self,
        pooled_height: int = 7,
        pooled_width: int = 7,
        spatial_scale: float = 1 / 16,
        group_size: int = 7,
        output_dim: int = 22,
    ) -> None:
        super().__init__()
        if {pooled_height, pooled_width} != {group_size}:
            raise ValueError("`pooled_height` and `pooled_width` have to be `group_size`")
        self.spatial_scale, self.group_size, self.output_dim = spatial_scale, group_size, output_dim

    def forward(self, features: Tensor, rois: Tensor) -> Any:
        return torch_npu.npu_ps_roi_pooling(
            features, rois, self.spatial_scale, self.group_size, self.output_dim
        )

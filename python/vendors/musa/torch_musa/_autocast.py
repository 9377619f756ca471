"""The autocast behaviour that is particular to MUSA."""

from typing import Any

import torch

from cardless._C import AutocastPolicy
from cardless._torch import patches

OVERLOADS = {
    AutocastPolicy.LOWER: "linalg_vecdot",
    AutocastPolicy.FLOAT32: """
        _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_bicubic2d upsample_bilinear2d
        upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
        upsample_trilinear3d
    """,
    AutocastPolicy.WIDEST: "vdot",
}


def mean_musa_by_default() -> None:
    is_enabled: Any = torch.is_autocast_enabled
    set_enabled: Any = torch.set_autocast_enabled

    def is_autocast_enabled(device_type: str = "musa") -> Any:
        return is_enabled(device_type)

    def set_autocast_enabled(*arguments: Any, **options: Any) -> None:
        device = ["musa"] if len(arguments) + len(options) == 1 else []
        set_enabled(*device, *arguments, **options)

    why = "Given no device, the vendor's autocast functions mean MUSA, and PyTorch's mean CUDA."
    patches.patch(torch, "is_autocast_enabled", is_autocast_enabled, why)
    patches.patch(torch, "set_autocast_enabled", set_autocast_enabled, why)

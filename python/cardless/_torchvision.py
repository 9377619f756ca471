"""Autocast for torchvision's operators, which it registers only for the devices that it knows."""

from cardless import _C

_OPS = ("nms", "roi_align", "ps_roi_align", "roi_pool", "ps_roi_pool", "deform_conv2d")


def register_autocast() -> None:
    """Needs no torchvision, and holds whenever that is imported."""
    _C.register_autocast(_C.AutocastPolicy.FLOAT32_INSIDE, [f"torchvision::{op}" for op in _OPS])

import math
import random
from typing import Any

import numpy as np
from torch import nn

from torch_npu.contrib._deprecation import warn_deprecated

# These act on rows of RGB. The first projects on grey, and the second turns the hue by 90 degrees
# in YIQ space.
_GREY = np.outer([0.299, 0.587, 0.114], [1, 1, 1])
_TURN = np.array([[0.168, -0.328, 1.25], [0.33, 0.035, -1.05], [-0.497, 0.292, -0.203]])


def _interval(name: str, spread: float, centre: float) -> list[float] | None:
    """Returns the range of a factor, as torchvision's ColorJitter stores it."""
    if not isinstance(spread, int | float):
        raise TypeError(f"`{name}` is {spread!r}, but has to be one number")
    if spread < 0:
        raise ValueError(f"`{name}` is {spread}, but must not be negative")
    low = max(centre - spread, 0.0) if centre else -float(spread)
    return [low, centre + spread] if spread else None


class FusedColorJitter(nn.Module):
    """Jitters a PIL image or an [H, W, C] array of 0 to 255 with one affine map, on the host.

    As with the vendor's, the four amounts act in reverse order: `brightness` turns the hue.
    """

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        warn_deprecated("FusedColorJitter", "torchvision.transforms.ColorJitter")
        self.brightness = _interval("brightness", brightness, 1.0)
        self.contrast = _interval("contrast", contrast, 1.0)
        self.saturation = _interval("saturation", saturation, 1.0)
        self.hue = _interval("hue", hue, 0.0)
        self._amounts = brightness, contrast, saturation, hue

    def forward(self, img: Any) -> Any:
        pixels = np.asarray(img)
        if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
            raise ValueError(f"the image has the shape {pixels.shape}, but needs [H, W, 1, 3 or 4]")
        turn, *spreads = self._amounts
        angle = math.radians(255 * random.uniform(-turn, turn))
        saturation, contrast, gain = (random.uniform(max(0, 1 - s), 1 + s) for s in spreads)
        chroma = math.cos(angle) * (np.eye(3) - _GREY) + math.sin(angle) * _TURN
        rgb = np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3))
        mixed = gain * (contrast * (rgb @ (_GREY + saturation * chroma) - 127.5) + 127.5)
        result = mixed.clip(0, 255).astype(pixels.dtype)
        if isinstance(img, np.ndarray):
            return result
        from PIL import Image  # Pillow is optional, but a caller with such an image has it.

        return Image.fromarray(result)

    def extra_repr(self) -> str:
        names = "brightness", "contrast", "saturation", "hue"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

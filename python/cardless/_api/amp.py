"""The device's autocast state."""

import torch

from cardless import _C
from cardless._api.devices import device_type


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The dtypes that autocast takes on the simulated chip."""
    has_bfloat16 = _C.settings().chip.family.has_bfloat16
    return [torch.float16, *([torch.bfloat16] if has_bfloat16 else []), torch.float32]


def is_autocast_enabled() -> bool:
    """Whether this thread autocasts."""
    return torch.is_autocast_enabled(device_type())


def set_autocast_enabled(enable: bool) -> None:
    """Turns autocast on or off for this thread."""
    torch.set_autocast_enabled(device_type(), enable)


def get_autocast_dtype() -> torch.dtype:
    """The dtype that this thread autocasts to."""
    return torch.get_autocast_dtype(device_type())


def set_autocast_dtype(dtype: torch.dtype) -> None:
    """Chooses the dtype that this thread autocasts to."""
    torch.set_autocast_dtype(device_type(), dtype)

"""The device's autocast state."""

from typing import Any

import torch

from cardless import _C
from cardless._api.devices import device_type, is_available


class autocast(torch.amp.autocast_mode.autocast):  # noqa: N801  The vendors' spelling.
    """`torch.autocast` for the device."""

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__(device_type(), dtype, enabled, cache_enabled)


def custom_fwd(fwd: Any = None, *, cast_inputs: torch.dtype | None = None) -> Any:
    """`torch.amp.custom_fwd` for the device."""
    modes = torch.amp.autocast_mode
    return modes.custom_fwd(fwd, device_type=device_type(), cast_inputs=cast_inputs)


def custom_bwd(bwd: Any) -> Any:
    """`torch.amp.custom_bwd` for the device."""
    return torch.amp.autocast_mode.custom_bwd(bwd, device_type=device_type())


def amp_definitely_not_available() -> bool:
    """Returns whether there is no device."""
    return not is_available()


def get_amp_supported_dtype() -> list[torch.dtype]:
    """Returns the dtypes that autocast takes on the simulated chip."""
    has_bfloat16 = _C.settings().chip.family.has_bfloat16
    return [torch.float16, *([torch.bfloat16] if has_bfloat16 else []), torch.float32]


def is_autocast_enabled() -> bool:
    """Returns whether this thread autocasts."""
    return torch.is_autocast_enabled(device_type())


def set_autocast_enabled(enable: bool) -> None:
    """Turns autocast on or off for this thread."""
    torch.set_autocast_enabled(device_type(), enable)


def get_autocast_dtype() -> torch.dtype:
    """Returns the dtype that this thread autocasts to."""
    return torch.get_autocast_dtype(device_type())


def set_autocast_dtype(dtype: torch.dtype) -> None:
    """Chooses the dtype that this thread autocasts to."""
    torch.set_autocast_dtype(device_type(), dtype)

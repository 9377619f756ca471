import functools

import torch


class autocast(torch.amp.autocast_mode.autocast):  # noqa: N801  The vendor's spelling.
    """`torch.autocast("npu")`."""

    def __init__(
        self, enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


custom_fwd = functools.partial(torch.amp.autocast_mode.custom_fwd, device_type="npu")
custom_bwd = functools.partial(torch.amp.autocast_mode.custom_bwd, device_type="npu")

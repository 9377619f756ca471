"""`torch.musa.amp`."""

from torch_musa.core.amp.autocast_mode import autocast, custom_bwd, custom_fwd
from torch_musa.core.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]

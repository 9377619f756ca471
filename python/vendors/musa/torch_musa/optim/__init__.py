"""The vendor's fused optimizers."""

from torch_musa.optim.fused_adam import FusedAdam
from torch_musa.optim.fused_adamw import FusedAdamW
from torch_musa.optim.fused_lamb import FusedLAMB

__all__ = ["FusedAdam", "FusedAdamW", "FusedLAMB"]

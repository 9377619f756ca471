"""The hooks of the vendor's first detector, which the simulated release of CANN has dropped."""

import torch


def set_asd_loss_scale(loss_scale: float = 1.0) -> None:
    """Does nothing, as with the vendor."""


def register_asd_hook(x: torch.Tensor | None, weight: torch.Tensor) -> None:
    """Does nothing, as with the vendor."""

"""The hooks of the first detector, which the simulated release of CANN no longer has."""

import torch


def set_asd_loss_scale(loss_scale: float = 1.0) -> None:
    """Only accepted, as with the vendor."""


def register_asd_hook(x: torch.Tensor | None, weight: torch.Tensor) -> None:
    """Only accepted, as with the vendor."""

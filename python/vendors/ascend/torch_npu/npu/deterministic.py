"""Deterministic algorithms for a part of a model, forward and backward."""

from typing import Any

import torch

__all__ = ["disable_deterministic_with_backward", "enable_deterministic_with_backward"]


class _Boundary(torch.autograd.Function):
    """Switches deterministic mode one way in the forward pass, and back in the backward pass."""

    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, enters: bool) -> torch.Tensor:
        context.enters = enters
        torch.use_deterministic_algorithms(enters)
        return tensor

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        torch.use_deterministic_algorithms(not context.enters)
        return gradient, None


_cross: Any = _Boundary.apply


def enable_deterministic_with_backward(tensor: torch.Tensor) -> Any:
    """Returns `tensor`, and marks it as the start of the deterministic part."""
    return _cross(tensor, True)


def disable_deterministic_with_backward(tensor: torch.Tensor) -> Any:
    """Returns `tensor`, and marks it as the end of the deterministic part."""
    return _cross(tensor, False)

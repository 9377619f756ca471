"""The checks and update steps that several optimizers share."""

import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.optimizer import required

Options = dict[str, Any]  # These are the options of a parameter group.
State = dict[str, Any]  # This is the state of one parameter.

# PyTorch marks an option that each group has to give with this object.
REQUIRED: Any = required


def check_not_negative(**options: float) -> None:
    for name, value in options.items():
        if value is not REQUIRED and value < 0:
            raise ValueError(f"Invalid {name}: {value}. It cannot be negative.")


def check_fractions(**options: float) -> None:
    for name, value in options.items():
        if not 0 <= value < 1:
            raise ValueError(f"Invalid {name}: {value}. It has to be in [0, 1).")


def warn_that_the_card(behaviour: str) -> None:
    """Warns of a bug in the vendor's optimizer. cardless computes what was intended."""
    warnings.warn(f"cardless goes on, but the vendor's optimizer {behaviour}", stacklevel=2)


def count_step(state: State) -> list[torch.Tensor]:
    """Counts a step, and returns the earlier count as PyTorch's functional optimizers take it."""
    before = state.get("step", 0)
    state["step"] = before + 1
    return [torch.tensor(float(before), device="cpu")]


def buffer(state: State, name: str, param: torch.Tensor, initial: float = 0) -> torch.Tensor:
    if name not in state:
        state[name] = torch.full_like(param, initial)
    tensor: torch.Tensor = state[name]
    return tensor


def update_moments(
    state: State, grad: torch.Tensor, beta1: float, beta2: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Takes a step of Adam's moments. Returns the biased mean and root mean square."""
    count_step(state)
    mean = buffer(state, "exp_avg", grad).lerp_(grad, 1 - beta1)
    square = buffer(state, "exp_avg_sq", grad).mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    return mean, square.sqrt()


def total_norm(tensors: Iterable[torch.Tensor | None], order: float = 2) -> torch.Tensor:
    """Returns the norm of all the tensors together, computed in float32."""
    return torch.nn.utils.get_total_norm([t.float() for t in tensors if t is not None], order)


def clip_norm(grads: list[torch.Tensor], max_norm: float, order: float = 2) -> torch.Tensor:
    """Clips gradients in place, and returns their earlier norm. A NaN norm changes nothing."""
    norm = total_norm(grads, order)
    factor = max_norm / (norm + 1e-6)
    factor = torch.where(factor < 1, factor, 1)
    for grad in grads:
        grad.mul_(factor)
    return norm

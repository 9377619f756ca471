import math
from collections.abc import Callable

import torch
from torch.optim.optimizer import ParamsT

from torch_npu.optim._rules import (
    REQUIRED,
    Options,
    State,
    check_fractions,
    check_not_negative,
    clip_norm,
    update_moments,
    warn_that_the_card,
)
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


def _cosine(progress: float, warmup: float) -> float:
    warn_that_the_card('raises a TypeError once "warmup_cosine" has warmed up.')
    return (1 + math.cos(math.pi * progress)) / 2


# Each schedule gives the fraction of the learning rate that applies after the warm-up.
_DECAYS: dict[str, Callable[[float, float], float]] = {
    "warmup_constant": lambda progress, warmup: 1,
    "warmup_cosine": _cosine,
    "warmup_linear": lambda progress, warmup: max((1 - progress) / (1 - warmup), 0),
    "warmup_poly": lambda progress, warmup: math.sqrt(1 - progress),
}


def _share_of_rate(steps: int, group: Options) -> float:
    if group["t_total"] == -1:
        return 1
    progress: float = steps / group["t_total"]
    warmup: float = group["warmup"]
    return progress / warmup if progress < warmup else _DECAYS[group["schedule"]](progress, warmup)


class NpuFusedBertAdam(NpuFusedOptimizerBase):
    """Adam without bias correction, and with its own schedule and gradient clipping."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = REQUIRED,
        warmup: float = -1,
        t_total: int = -1,
        schedule: str = "warmup_linear",
        b1: float = 0.9,
        b2: float = 0.999,
        e: float = 1e-6,
        weight_decay: float = 0.01,
        max_grad_norm: float = 1.0,
    ) -> None:
        check_not_negative(lr=lr, e=e)
        check_fractions(b1=b1, b2=b2, warmup=0 if warmup == -1 else warmup)
        if schedule not in _DECAYS:
            raise ValueError(f"Invalid schedule: {schedule!r}. It has to be in {list(_DECAYS)}.")
        options = {"lr": lr, "schedule": schedule, "warmup": warmup, "t_total": t_total}
        options |= {"b1": b1, "b2": b2, "e": e, "weight_decay": weight_decay}
        super().__init__(params, options | {"max_grad_norm": max_grad_norm})
        self.max_grad_norm = max_grad_norm

    def _prepare_step(self) -> None:
        """Clips each dtype of each group separately, ignoring the group's own limit."""
        if self.max_grad_norm <= 0:
            return
        for group in self.param_groups:
            grads = [param.grad for param in group["params"] if param.grad is not None]
            for dtype in {grad.dtype for grad in grads}:
                clip_norm([grad for grad in grads if grad.dtype == dtype], self.max_grad_norm)

    def _update(
        self, param: torch.Tensor, grad: torch.Tensor, state: State, group: Options
    ) -> None:
        lr = group["lr"] * _share_of_rate(state.get("step", 0), group)
        mean, root = update_moments(state, grad, group["b1"], group["b2"])
        direction = (mean / (root + group["e"])).add_(param, alpha=max(group["weight_decay"], 0))
        param.sub_(direction, alpha=lr)

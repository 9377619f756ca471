import math

import torch
from torch.optim.optimizer import ParamsT

from torch_npu.optim._rules import Options, State, update_moments
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


def _project(
    direction: torch.Tensor, param: torch.Tensor, grad: torch.Tensor, group: Options
) -> bool:
    """Removes the radial component of `direction` if the parameter seems to be scale-invariant.

    It tests each channel, and then the whole tensor. Returns whether either test passed.
    """
    for count in (len(param), 1):
        weights, grads, rows = (t.view(count, -1) for t in (param, grad, direction))
        units, grad_units = (
            t / (t.norm(dim=1, keepdim=True) + group["eps"]) for t in (weights, grads)
        )
        if (units * grad_units).sum(1).abs().max() < group["delta"] / math.sqrt(units.size(1)):
            rows.sub_(units * (units * rows).sum(1, keepdim=True))
            return True
    return False


class NpuFusedAdamP(NpuFusedOptimizerBase):
    _CLOSURE_HAS_GRAD = True

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, options | {"delta": delta, "wd_ratio": wd_ratio, "nesterov": nesterov}
        )

    def _update(
        self, param: torch.Tensor, grad: torch.Tensor, state: State, group: Options
    ) -> None:
        beta1, beta2 = group["betas"]
        mean, root = update_moments(state, grad, beta1, beta2)
        if group["nesterov"]:
            mean = mean.lerp(grad, 1 - beta1)
        direction = mean / (root / math.sqrt(1 - beta2 ** state["step"]) + group["eps"])
        decay = max(group["weight_decay"], 0)
        if param.dim() > 1 and param.numel() and _project(direction, param, grad, group):
            decay *= group["wd_ratio"]
        param.mul_(1 - group["lr"] * decay)
        param.sub_(direction, alpha=group["lr"] / (1 - beta1 ** state["step"]))

import torch
from torch.optim.optimizer import ParamsT

from torch_npu.optim._rules import Options, State, buffer, check_not_negative, count_step
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class NpuFusedRMSpropTF(NpuFusedOptimizerBase):
    """TensorFlow's RMSprop: the mean square starts at 1, and `eps` is under the root."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.9,
        eps: float = 1e-10,
        weight_decay: float = 0,
        momentum: float = 0.0,
        centered: bool = False,
        decoupled_decay: bool = False,
        lr_in_momentum: bool = True,
    ) -> None:
        options = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        check_not_negative(**options, momentum=momentum)
        options |= {"momentum": momentum, "centered": centered}
        options |= {"decoupled_decay": decoupled_decay, "lr_in_momentum": lr_in_momentum}
        super().__init__(params, options)

    def _update(
        self, param: torch.Tensor, grad: torch.Tensor, state: State, group: Options
    ) -> None:
        count_step(state)
        lr, gain = group["lr"], 1 - group["alpha"]
        if group["decoupled_decay"]:
            param.mul_(1 - group["weight_decay"])  # The learning rate does not scale this decay.
        else:
            grad = grad.add(param, alpha=group["weight_decay"])
        spread = buffer(state, "square_avg", param, initial=1).lerp_(grad.square(), gain)
        if group["centered"]:
            spread = spread - buffer(state, "grad_avg", param).lerp_(grad, gain).square()
        direction = grad / (spread + group["eps"]).sqrt()
        if group["momentum"] > 0:
            inner, lr = (lr, 1) if group["lr_in_momentum"] else (1, lr)
            velocity = buffer(state, "momentum_buffer", param)
            direction = velocity.mul_(group["momentum"]).add_(direction, alpha=inner)
        param.sub_(direction, alpha=lr)

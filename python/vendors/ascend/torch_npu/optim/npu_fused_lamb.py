import torch
from torch.optim.optimizer import ParamsT

from torch_npu.optim._rules import (
    Options,
    State,
    check_fractions,
    check_not_negative,
    total_norm,
    update_moments,
    warn_that_the_card,
)
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase

_GREATEST_WEIGHT_NORM = 10


class NpuFusedLamb(NpuFusedOptimizerBase):
    """LAMB without bias correction. With `adam` the trust ratio is 1."""

    _CLOSURE_HAS_GRAD = True

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0,
        adam: bool = False,
        use_global_grad_norm: bool = False,
    ) -> None:
        check_not_negative(lr=lr, eps=eps)
        check_fractions(beta1=betas[0], beta2=betas[1])
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )
        self.adam = adam
        self.use_global_grad_norm = use_global_grad_norm

    def _prepare_step(self) -> None:
        if self.use_global_grad_norm:
            warn_that_the_card("raises an AttributeError with `use_global_grad_norm`.")
            self.global_grad_norm = total_norm(self.get_combined_grads())

    def _update(
        self, param: torch.Tensor, grad: torch.Tensor, state: State, group: Options
    ) -> None:
        if self.use_global_grad_norm:
            grad = grad / self.global_grad_norm.clamp(min=1)
        mean, root = update_moments(state, grad, *group["betas"])
        direction = (mean / (root + group["eps"])).add_(param, alpha=group["weight_decay"])
        if not self.adam:
            weight, length = param.norm().clamp(max=_GREATEST_WEIGHT_NORM), direction.norm()
            direction *= torch.where((weight == 0) | (length == 0), 1, weight / length)
        param.sub_(direction, alpha=group["lr"])

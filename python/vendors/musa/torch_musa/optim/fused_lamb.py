from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import Optimizer, ParamsT

from torch_musa import _ext
from torch_musa.multi_tensor_apply import multi_tensor_applier


class FusedLAMB(Optimizer):
    """Apex's LAMB. It clips by the norm of all gradients, and overwrites them.

    The trust ratio applies only where there is weight decay, unless `use_nvlamb`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        adam_w_mode: bool = True,
        grad_averaging: bool = True,
        set_grad_none: bool = True,
        max_grad_norm: float = 1.0,
        use_nvlamb: bool = False,
    ) -> None:
        if amsgrad:
            raise RuntimeError("FusedLAMB does not support the AMSGrad variant.")
        rates = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        switches = {"bias_correction": bias_correction, "grad_averaging": grad_averaging}
        super().__init__(params, {**rates, **switches, "max_grad_norm": max_grad_norm})
        self.adam_w_mode = int(adam_w_mode)
        self.set_grad_none = set_grad_none
        self.use_nvlamb = use_nvlamb

    def __getstate__(self) -> dict[str, Any]:
        options = "adam_w_mode", "set_grad_none", "use_nvlamb"
        return super().__getstate__() | {name: getattr(self, name) for name in options}

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none or self.set_grad_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        stepped = [[p for p in g["params"] if p.grad is not None] for g in self.param_groups]
        grads = [param.grad for params in stepped for param in params]
        if any(grad.is_sparse for grad in grads):
            raise RuntimeError("FusedLAMB does not support sparse gradients.")
        if any(grad.dtype not in (torch.float32, torch.float16) for grad in grads):
            raise RuntimeError("FusedLAMB only support fp16 and fp32.")
        if grads:
            overflow = grads[0].new_zeros(1, dtype=torch.int32)
            norm, _ = multi_tensor_applier(_ext.multi_tensor_l2norm, overflow, [grads], False)
        for group, params in zip(self.param_groups, stepped, strict=True):
            group["step"] = group.get("step", 0) + 1
            if params:
                multi_tensor_applier(
                    _ext.multi_tensor_lamb,
                    overflow,
                    [[param.grad for param in params], params, *self._moments(params)],
                    group["lr"],
                    *group["betas"],
                    *(group[name] for name in ("eps", "step", "bias_correction", "weight_decay")),
                    group["grad_averaging"],
                    self.adam_w_mode,
                    norm,
                    self.defaults["max_grad_norm"],
                    self.use_nvlamb,
                )
        return loss

    def _moments(self, params: list[torch.Tensor]) -> list[list[torch.Tensor]]:
        names = "exp_avg", "exp_avg_sq"
        for param in params:
            if not self.state[param]:
                self.state[param] = {name: torch.zeros_like(param) for name in names}
        return [[self.state[param][name] for param in params] for name in names]

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.optimizer import ParamsT

from cardless._checks import rules

_OPTIONS = "lr", "eps", "weight_decay", "amsgrad", "maximize", "fused", "decoupled_weight_decay"


class FusedAdam(torch.optim.Adam):
    """Works as `Adam(fused=True)`, but keeps the step counts on the host unless `capturable`."""

    _DECOUPLES: ClassVar[bool] = False

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        if differentiable:
            raise RuntimeError(f"{type(self).__name__} does not support differentiable=True")
        options = {"maximize": maximize, "capturable": capturable, "fused": True}
        options["decoupled_weight_decay"] = self._DECOUPLES
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, **options)
        if not all(p.is_floating_point() for group in self.param_groups for p in group["params"]):
            raise RuntimeError(f"{type(self).__name__} requires floating point parameters.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A checkpoint from the card does not say whether it is of FusedAdam or FusedAdamW.
        for group in state["param_groups"]:
            group.update(decoupled_weight_decay=self._DECOUPLES, fused=True, foreach=None)
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        for group in self.param_groups:
            for param in group["params"]:
                if (of_param := self.state.get(param)) and not group["capturable"]:
                    of_param["step"] = of_param["step"].cpu()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        if any(p.device.type != "musa" for group in self.param_groups for p in group["params"]):
            raise RuntimeError(f"{type(self).__name__} needs all its parameters on a MUSA device.")
        for group in self.param_groups:
            self._step_group(group)
        return loss

    @torch.no_grad()
    def _step_group(self, group: dict[str, Any]) -> None:
        # The six lists receive the parameters, their gradients, and the four kinds of state.
        tensors: tuple[Any, ...] = tuple([] for _ in range(6))
        self._init_group(group | {"fused": False}, *tensors)  # type: ignore[no-untyped-call]
        found_inf = getattr(self, "found_inf", None)
        if found_inf is not None and not group["capturable"]:
            # The step counts are on the host, so the host has to know whether this step is skipped.
            if found_inf.item():
                return
            found_inf = None
        options = {name: group[name] for name in _OPTIONS}
        options["beta1"], options["beta2"] = group["betas"]
        options["grad_scale"], options["found_inf"] = getattr(self, "grad_scale", None), found_inf
        params, *_, counts = tensors
        uploaded = [n.to(p.device, non_blocking=True) for p, n in zip(params, counts, strict=True)]
        with rules.lifted():  # The card has a kernel of its own for this step.
            adam(*(*tensors[:-1], uploaded), **options)
        if on_host := [count for count in counts if count.is_cpu]:
            torch._foreach_add_(on_host, 1)

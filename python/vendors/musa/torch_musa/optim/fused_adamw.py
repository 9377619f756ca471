from torch import Tensor
from torch.optim.optimizer import ParamsT

from torch_musa.optim.fused_adam import FusedAdam


class FusedAdamW(FusedAdam):
    """`FusedAdam` with decoupled weight decay."""

    _DECOUPLES = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        switches = {
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, **switches)

import torch
from torch.optim.adam import adam
from torch.optim.optimizer import ParamsT

from torch_npu.optim._rules import (
    Options,
    State,
    buffer,
    check_fractions,
    check_not_negative,
    count_step,
)
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase


class _Adam(NpuFusedOptimizerBase):
    """The base of Adam and AdamW, since the vendor's AdamW is not a subclass of its Adam."""

    _DECOUPLES_DECAY = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        options = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        check_not_negative(**options)
        check_fractions(beta1=betas[0], beta2=betas[1])
        super().__init__(params, {**options, "betas": betas, "amsgrad": amsgrad})

    def _update(
        self, param: torch.Tensor, grad: torch.Tensor, state: State, group: Options
    ) -> None:
        adam(
            [param],
            [grad],
            [buffer(state, "exp_avg", param)],
            [buffer(state, "exp_avg_sq", param)],
            [buffer(state, "max_exp_avg_sq", param)] if group["amsgrad"] else [],
            count_step(state),
            decoupled_weight_decay=self._DECOUPLES_DECAY,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            maximize=False,
            **{name: group[name] for name in ("lr", "eps", "weight_decay", "amsgrad")},
        )


class NpuFusedAdam(_Adam):
    pass

from typing import Any

import torch

from cardless._checks import rules
from torch_npu.npu import utils


class GradScaler(torch.amp.grad_scaler.GradScaler):
    """`torch.amp.GradScaler("npu")`. Unless `dynamic`, it keeps its scale and skips no step."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        super().__init__("npu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._dynamic = dynamic

    get_npu_overflow_flag = staticmethod(utils.get_npu_overflow_flag)
    clear_npu_overflow_flag = staticmethod(utils.clear_npu_overflow_flag)

    @rules.lifted()  # PyTorch's method casts the scale to float64, and the vendor's does not.
    def unscale_(self, optimizer: torch.optim.Optimizer) -> None:
        super().unscale_(optimizer)

    def _unscale_grads_(self, *arguments: Any, **options: Any) -> dict[torch.device, torch.Tensor]:
        found = super()._unscale_grads_(*arguments, **options)
        return found if self._dynamic else {device: flag.zero_() for device, flag in found.items()}

    def update(self, new_scale: float | torch.Tensor | None = None) -> None:
        super().update(self._scale if new_scale is None and not self._dynamic else new_scale)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"dynamic": self._dynamic} if self._enabled else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._dynamic = state_dict.get("dynamic", self._dynamic)

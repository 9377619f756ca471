from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import Optimizer, ParamsT

from torch_npu.optim._rules import Options, State, clip_norm, warn_that_the_card
from torch_npu.utils import is_combined_tensor_valid, npu_combine_tensors

_DTYPES = (torch.float32, torch.float16)


def _lie_in(combined: torch.Tensor | None, tensors: list[torch.Tensor]) -> bool:
    return is_combined_tensor_valid(combined, [t for t in tensors if t.numel()])


class NpuFusedOptimizerBase(Optimizer):
    """Keeps the parameters in one flat buffer for each dtype, and likewise their gradients.

    A subclass defines `_update`, the step for one parameter.
    """

    is_fused_optimizer = True
    _CLOSURE_HAS_GRAD = False

    def __init__(self, params: ParamsT, default: Options) -> None:
        super().__init__(params, default)
        self._forget_buffers()

    def __getstate__(self) -> dict[str, Any]:
        """Also saves the options that are attributes, which PyTorch's method would drop."""
        options = {name: v for name, v in vars(self).items() if isinstance(v, int | float)}
        return options | super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "params_all_group_combined" not in vars(self):
            self._forget_buffers()

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.set_grad_enabled(self._CLOSURE_HAS_GRAD):
            loss = closure() if closure else None
        self._combine()
        self._prepare_step()
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    self._update(param, param.grad, self.state[param], group)
        return loss

    def zero_grad(self, set_to_none: bool = False) -> None:
        if set_to_none:
            raise ValueError("set_to_none is not supported: a fused optimizer keeps its gradients.")
        for grads in self._combine():
            grads.zero_()

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> torch.Tensor:
        """Clips the gradients, and returns their total norm from before."""
        grads = self._combine()
        if not grads:
            raise ValueError("No parameter has a gradient to clip.")
        return clip_norm(grads, float(max_norm), float(norm_type))

    def get_combined_params(self) -> list[torch.Tensor | None]:
        """Returns the fp32 and fp16 buffers. They exist once a call has found gradients."""
        return self.params_all_group_combined

    def get_combined_grads(self) -> list[torch.Tensor | None]:
        return self.grads_all_group_combined

    def _prepare_step(self) -> None:
        """Lets a subclass do the work that needs the gradients of several parameters."""

    def _update(
        self, param: torch.Tensor, grad: torch.Tensor, state: State, group: Options
    ) -> None:
        raise NotImplementedError

    def _forget_buffers(self) -> None:
        self.params_all_group_combined: list[torch.Tensor | None] = [None, None]
        self.grads_all_group_combined: list[torch.Tensor | None] = [None, None]
        self.is_params_grads_combined = False

    def _combine(self) -> list[torch.Tensor]:
        """Brings the flat buffers up to date, and returns those of the gradients."""
        live = [p for group in self.param_groups for p in group["params"] if p.grad is not None]
        for param in live:
            if param.dtype not in _DTYPES:
                raise TypeError(
                    "A fused optimizer's parameters must be either float32 or float16, "
                    f"but one is {param.dtype}."
                )
        for place, dtype in enumerate(_DTYPES):
            params = [param for param in live if param.dtype == dtype]
            self._combine_dtype(place, params)
        buffers = [grads for grads in self.grads_all_group_combined if grads is not None]
        self.is_params_grads_combined |= bool(buffers)
        return buffers

    def _combine_dtype(self, place: int, params: list[torch.Tensor]) -> None:
        grads = [param.grad for param in params if param.grad is not None]
        combined = self.grads_all_group_combined[place]
        if not _lie_in(combined, grads):
            if self.is_params_grads_combined:
                warn_that_the_card(
                    "sees only the gradient tensors that it found first, and these are new ones. "
                    "`model.zero_grad()` has that effect: use `optimizer.zero_grad()`."
                )
        elif combined is None or combined.numel() == sum(grad.numel() for grad in grads):
            return
        self.params_all_group_combined[place] = npu_combine_tensors(params)
        self.grads_all_group_combined[place] = npu_combine_tensors(grads)

"""Dropouts whose masks the card generates in advance.

As on the card, they drop in eval mode too.
"""

from collections.abc import Hashable
from typing import Any, ClassVar

from torch import Tensor, nn

import torch_npu
from torch_npu.contrib.module._prepared_masks import PreparedMasks

_masks = PreparedMasks()


def _refill(*_: object) -> None:
    _masks.refill()


class _EnsembleDropout(nn.Dropout):
    def __init__(self, p: float, module_name: str | None = None) -> None:
        super().__init__(p)
        self.module_name = module_name

    def _has_mask(self, kind: Hashable) -> bool:
        raise NotImplementedError

    def forward(self, x: Tensor | list[Any]) -> Any:
        """Applies dropout.

        Given a list of a shape, a dtype and a device, it returns only the mask.
        """
        if not isinstance(x, Tensor | list):
            raise RuntimeError(f"expected a tensor or a list, but got {type(x).__name__}")
        shape, dtype, device = x if isinstance(x, list) else (x.shape, x.dtype, x.device)
        if self.p == 0 or not self._has_mask((tuple(shape), dtype, device, self.p)):
            return None if isinstance(x, list) else x
        mask = torch_npu.npu_dropout_gen_mask(shape, self.p, device=device)
        return mask if isinstance(x, list) else torch_npu.npu_dropout_do_mask(x, mask, self.p)[0]


class NpuCachedDropout(_EnsembleDropout):
    """Drops nothing before the second step after `enable_dropout_ensemble`."""

    def _has_mask(self, kind: Hashable) -> bool:
        return _masks.take(kind)

    @classmethod
    def enable_dropout_ensemble(cls, model: nn.Module) -> None:
        model.register_forward_hook(_refill)


class NpuPreGenDropout(_EnsembleDropout):
    """Raises unless `enable_dropout_ensemble` was called after a module with this `p` was made."""

    prob: ClassVar[set[float]] = set()
    _enabled: ClassVar[set[float]] = set()

    def __init__(self, p: float, module_name: str | None = None) -> None:
        super().__init__(p, module_name)
        self.prob.add(p)

    def _has_mask(self, kind: Hashable) -> bool:
        if self.p not in self._enabled:
            raise RuntimeError(f"p={self.p} has no masks: call enable_dropout_ensemble(model)")
        return True

    @classmethod
    def enable_dropout_ensemble(cls, model: nn.Module) -> None:
        cls._enabled.update(cls.prob)


NpuFairseqDropout = NpuCachedDropout

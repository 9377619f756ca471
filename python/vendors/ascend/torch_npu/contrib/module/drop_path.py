from torch import Tensor, nn

from torch_npu.contrib.module._prepared_masks import PreparedMasks

_masks = PreparedMasks()


def _refill(*_: object) -> None:
    _masks.refill()


class NpuDropPath(nn.Module):
    """Drops whole samples, but only from the second step after `enable_droppath_ensemble`."""

    def __init__(self, drop_prob: float | None = None) -> None:
        super().__init__()
        self.drop_prob = drop_prob or 0
        self.keep_prob = 1 - self.drop_prob

    def forward(self, x: Tensor) -> Tensor:
        if self.drop_prob == 0 or not self.training:
            return x
        if not isinstance(x, Tensor):
            raise RuntimeError(f"expected a tensor, but got {type(x).__name__}")
        if not _masks.take((x.shape, x.dtype, x.device)):
            return x
        kept = x.new_empty(len(x), *[1] * (x.dim() - 1)).bernoulli_(self.keep_prob)
        return x / self.keep_prob * kept

    @classmethod
    def enable_droppath_ensemble(cls, model: nn.Module) -> None:
        model.register_forward_pre_hook(_refill)

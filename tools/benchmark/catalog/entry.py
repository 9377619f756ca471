"""An entry of the catalog, and the source of its random arguments."""

import functools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# A prime, so that no two rows of a matrix repeat each other.
POOL_VALUES = 4_194_319


@functools.cache
def _pool(sample: Callable[..., Tensor]) -> Tensor:
    """Drawing each large tensor afresh would take longer than timing its operator."""
    return sample(POOL_VALUES, generator=torch.Generator().manual_seed(0))


class Draw:
    """Makes the arguments of one call, on the CPU.

    A tensor of floats requires a gradient, so `detach()` one that the operator cannot
    differentiate, or overwrites. A shape that is left out is (rows, columns).
    """

    def __init__(self, seed: str, dtype: torch.dtype, is_large: bool) -> None:
        self._random = random.Random(seed)
        self.dtype = dtype
        self.is_large = is_large
        self.rows = self.size(4, 1200)
        self.columns = self.size(16, 1000)

    def size(self, small: int, large: int, multiple: int = 1) -> int:
        """A size within a quarter of `small` or of `large`."""
        mean = large if self.is_large else small
        return max(round(mean * self._random.uniform(0.75, 1.25) / multiple), 1) * multiple

    def image_shape(self, dimensions: int = 2) -> list[int]:
        """The sizes of a batch, its channels, and its spatial dimensions."""
        small, large = {1: (16, 2000), 2: (8, 48), 3: (6, 14)}[dimensions]
        spatial = (self.size(small, large) for _ in range(dimensions))
        return [self.size(2, 8), self.size(4, 48, multiple=4), *spatial]

    def _take(self, sample: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        size = torch.Size(shape or (self.rows, self.columns))
        count, pool = size.numel(), _pool(sample)
        if count > POOL_VALUES:
            pool = pool.repeat(count // POOL_VALUES + 1)
        return pool.narrow(0, self._random.randint(0, len(pool) - count), count).view(size)

    def normal(self, *shape: int, scale: float = 1.0) -> Tensor:
        return (self._take(torch.randn, shape) * scale).to(self.dtype).requires_grad_()

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return (self._take(torch.rand, shape) * (high - low) + low).to(self.dtype).requires_grad_()

    def image(self, dimensions: int = 2) -> Tensor:
        return self.normal(*self.image_shape(dimensions))

    def integers(self, end: int, *shape: int) -> Tensor:
        """Values of int64 from 0 up to `end`, which is left out."""
        return (self._take(torch.rand, shape) * end).long().clamp_(max=end - 1)

    def permutation(self, count: int) -> Tensor:
        return self.integers(1 << 20, count).argsort()

    def mask(self, *shape: int) -> Tensor:
        return self._take(torch.rand, shape) < 0.5


@dataclass(frozen=True)
class OnHost:
    """An argument that stays on the CPU, whichever device runs the operator."""

    tensor: Tensor


Arguments = Callable[[Draw], Sequence[Any]]


@dataclass(frozen=True)
class Operator:
    name: str
    function: Callable[..., Any]
    arguments: Arguments
    # The same results in eager PyTorch, for an operator that the CPU lacks. It may leave out the
    # last ones, such as statistics that only the backward pass reads.
    formula: Callable[..., Any] | None = None
    # False where the two devices rightly differ, as in what they draw at random.
    is_comparable: bool = True
    # True where a tie may be broken either way, so that the indices are not compared.
    has_ties: bool = False
    # True for common work that is timed even if no plugin serves it.
    may_fall_back: bool = False
    # False for an operator that takes only fp16 and bf16.
    takes_fp32: bool = True
    # The name of an ATen operator that older releases of PyTorch lack. They skip this entry.
    needs: str | None = None


def each(namespace: object, names: str, arguments: Arguments, **traits: Any) -> list[Operator]:
    """An entry for each of these functions of `namespace`, with like arguments."""
    return [Operator(name, getattr(namespace, name), arguments, **traits) for name in names.split()]


def like(tensor: Tensor) -> dict[str, Any]:
    """The options that make a new tensor beside this one."""
    return {"dtype": tensor.dtype, "device": tensor.device}

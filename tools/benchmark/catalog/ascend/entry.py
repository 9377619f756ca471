"""Makes the entries of the vendor's operators."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from catalog.entry import Arguments, Draw, Operator

npu, atb = torch.ops.npu, torch.ops.atb
Function = Callable[..., Any]


def differentiable(
    name: str,
    arguments: Arguments,
    formula: Function,
    function: Function | None = None,
    **traits: Any,
) -> Operator:
    """`name` is the operator's, and may go on after a comma. `function` replaces a plain call."""
    function = function or getattr(npu, name.partition(",")[0])
    return Operator(name, function, arguments, formula, **traits)


def forward_only(
    name: str,
    arguments: Arguments,
    formula: Function,
    function: Function | None = None,
    **traits: Any,
) -> Operator:
    """Like `differentiable`, for an operator that has no gradient."""

    def constants(d: Draw) -> Any:
        return tree_map_only(Tensor, Tensor.detach, arguments(d))

    return differentiable(name, constants, formula, function, **traits)


def with_options(name: str, **options: Any) -> Function:
    return functools.partial(getattr(npu, name), **options)


def returning(function: Function, *places: int) -> Function:
    """For an operator that overwrites these arguments, which are then taken for its results."""

    def call(*arguments: Any) -> list[Any]:
        function(*arguments)
        return [arguments[place] for place in places]

    return call


def one(d: Draw) -> list[Tensor]:
    return [d.normal()]


def even(d: Draw) -> list[Tensor]:
    """A matrix whose rows have two halves."""
    return [d.normal(d.rows, 2 * d.columns)]


def floats(d: Draw, low: float, high: float, *shape: int) -> Tensor:
    """Values that are float32 whatever the dtype of the other arguments, as scales are."""
    return d.uniform(low, high, *shape).detach().float()


def swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * value


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt() * gamma


def levels(x: Tensor) -> Tensor:
    return x.round().clamp(-128, 127).char()


def dynamic_levels(x: Tensor) -> tuple[Tensor, Tensor]:
    """Quantizes each row to int8, and gives the rows' scales too."""
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    return (x / scale).round().char(), scale.squeeze(-1)

"""Evaluates a plugin's `kSizes`, the rule for the sizes of its results.

A plan takes only numbers, so it cannot say how a result's size depends on a symbolic one. The rule
is Python, which computes with symbolic sizes as with numbers. docs/plugins.md has its syntax.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

import torch

from cardless._torch.internals import FakeTensorMode, tree_leaves


class Fixed:
    """Stands for a size, a shape or a number whose value is taken from the plan.

    That value holds only while the sizes in `causes` stay the same, so those are specialised.
    """

    def __init__(self, causes: tuple[Any, ...]) -> None:
        self.causes = causes

    def specialise(self) -> None:
        for size in _sizes_in(self.causes):
            int(size)


class Drawn:
    """Stands for a number that is known only when the operator runs, such as a seed."""


def _sizes_in(tree: Any) -> Iterator[int | torch.SymInt]:
    for leaf in tree_leaves(tree):
        if isinstance(leaf, torch.Tensor | torch.Size):
            yield from _shape(leaf)
        elif isinstance(leaf, torch.SymInt):
            yield leaf


def _shape(like: Any) -> list[Any]:
    return list(like.shape if isinstance(like, torch.Tensor) else like)


def _broadcast(*things: Any) -> list[Any]:
    shapes = (_shape(x) for x in things if isinstance(x, torch.Tensor | torch.Size | list))
    return list(torch.broadcast_shapes(*shapes))


def _resized(like: Any, dim: int, size: Any) -> list[Any]:
    shape = _shape(like)
    shape[dim] = size
    return shape


def _reduced(like: Any, dims: Iterable[int] | None, keepdim: bool) -> list[Any]:
    shape = _shape(like)
    gone = {dim % max(len(shape), 1) for dim in dims or range(len(shape))}
    return [1 if i in gone else size for i, size in enumerate(shape) if keepdim or i not in gone]


_NAMES = {
    "broadcast": _broadcast,
    "drawn": Drawn,
    "fixed": lambda *causes: Fixed(causes),
    "max": torch.sym_max,  # Python's `max` would specialise on which argument is greater.
    "min": torch.sym_min,
    "prod": math.prod,
    "reduced": _reduced,
    "resized": _resized,
    "torch": torch,
}


@functools.cache
def _compiled(rule: str) -> CodeType:
    """Compiles a rule into code that assigns the value of its last line to `_results`."""
    *setup, last = rule.strip().splitlines()
    return compile("\n".join([*setup, f"_results = {last}"]), "kSizes", "exec")


def evaluate(mode: FakeTensorMode, rule: str, arguments: dict[str, Any], count: int) -> list[Any]:
    """Evaluates a rule, and returns an item for each of the operator's `count` results."""
    names = _NAMES | {"arguments": list(arguments.values())} | arguments
    with mode:
        exec(_compiled(rule), names)
    items = names["_results"]
    # A torch.Size is a tuple too, but it stands for a single shape.
    if type(items) is not tuple:
        return [items] * count
    if len(items) != count:
        raise ValueError(f"it has {len(items)} items, and the operator has {count} results")
    return list(items)

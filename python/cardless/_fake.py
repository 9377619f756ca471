"""Fake tensors for the operators that plugins define, also with symbolic sizes.

A plan is its operator's shape function, but takes only numbers. So it runs again with each symbol
changed. A size that scales with the symbols stays symbolic; a symbol that the plan does not let
change, or that acts in any other way, is fixed at its value.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import torch
from torch._subclasses import fake_impls
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from cardless import _C

Size = int | torch.SymInt


def _sizes_in(tree: Any) -> Iterator[Size]:
    for leaf in tree_leaves(tree):
        if isinstance(leaf, torch.Tensor):
            yield from leaf.shape
        elif isinstance(leaf, torch.SymInt):
            yield leaf


class _Call:
    def __init__(self, mode: FakeTensorMode, op: Any, arguments: Any) -> None:
        self.op, self.arguments = op, arguments
        strides = (x.stride() for x in tree_leaves(arguments) if isinstance(x, torch.Tensor))
        numbers = (*_sizes_in(arguments), *tree_leaves(list(strides)))
        found = {
            s for n in numbers if isinstance(n, torch.SymInt) for s in n.node.expr.free_symbols
        }
        environment: Any = mode.shape_env
        self.symbols = {
            s: environment.create_symintnode(s, hint=None) for s in sorted(found, key=str)
        }
        # A size that depends on data has no value. Asking for it raises PyTorch's explanation.
        self.hints = {s: n.node.hint or int(n) for s, n in self.symbols.items()}

    def run(self, changed: dict[Any, int]) -> tuple[Any, Any]:
        """The arguments and the results, on the meta device."""
        values = self.hints | changed

        def concrete(x: Any) -> Any:
            if isinstance(x, torch.Tensor):
                layout = tree_map(concrete, (list(x.shape), x.stride()))
                return torch.empty_strided(*layout, dtype=x.dtype, device="meta")
            return int(x.node.expr.xreplace(values)) if isinstance(x, torch.SymInt) else x

        arguments = tree_map(concrete, self.arguments)
        return arguments, self.op(*arguments[0], **arguments[1])

    def sizes(self, symbols: list[Any], value: int) -> list[Size] | None:
        """Of the results, or None if the plan refuses that value."""
        try:
            return list(_sizes_in(self.run(dict.fromkeys(symbols, value))[1]))
        except (RuntimeError, IndexError, ValueError):
            return None

    def powers(self, symbols: list[Any], usual: list[Size]) -> list[int] | None:
        """How each size of the results grows with symbols that change together."""
        hint = self.hints[symbols[0]]
        doubled = self.sizes(symbols, 2 * hint)
        if doubled is None or len(doubled) != len(usual):
            return None
        powers = [
            round(math.log2(b / a)) if a and b else 0 for a, b in zip(usual, doubled, strict=True)
        ]
        for value in (2 * hint, 3 * hint, hint + 1, hint + 2, hint - 1):
            expected = [
                int(n) * Fraction(value, hint) ** p for n, p in zip(usual, powers, strict=True)
            ]
            if value > 1 and self.sizes(symbols, value) not in (None, expected):
                return None
        return powers

    def symbolic_sizes(self, usual: list[Size]) -> list[Size]:
        factors: list[tuple[Any, list[int]]] = []
        left = list(self.symbols)
        while left:
            symbol = left[0]
            # Sizes that have to be equal may have symbols of their own.
            alike = [s for s in left if self.hints[s] == self.hints[symbol]]
            for group in ([symbol], alike):
                if (powers := self.powers(group, usual)) is not None:
                    factors.append((symbol, powers))
                    break
            else:
                group = [symbol]
                int(self.symbols[symbol])
            for other in group:
                torch._check(self.symbols[other] == self.symbols[symbol])
                left.remove(other)

        sizes = []
        for i, size in enumerate(usual):
            rest = int(size) / math.prod(
                (Fraction(self.hints[s]) ** p[i] for s, p in factors), start=Fraction(1)
            )
            above = math.prod(self.symbols[s] for s, p in factors for _ in range(p[i]))
            below = math.prod(self.symbols[s] for s, p in factors for _ in range(-p[i]))
            sizes.append(rest.numerator * above // (rest.denominator * below))
        return sizes


def _fake(mode: FakeTensorMode, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = tree_leaves((args, kwargs))
    # Lengths may be on the host.
    devices = {x.fake_device for x in given if isinstance(x, FakeTensor) and x.device.type != "cpu"}
    if len(devices) != 1:
        return NotImplemented
    (device,) = devices
    call = _Call(mode, op, (args, kwargs))
    with _disable_current_modes():
        arguments, results = call.run({})
        sizes = iter(call.symbolic_sizes(list(_sizes_in(results))))
    written = {id(a): b for a, b in zip(tree_leaves(arguments), given, strict=True)}

    def fake(result: Any) -> Any:
        if not isinstance(result, torch.Tensor):
            return result
        shape = [next(sizes) for _ in result.shape]
        if id(result) in written:
            return written[id(result)]
        order = range(result.dim()) if result.is_contiguous() else result.dim_order()
        with mode:
            return torch.empty_permuted(shape, list(order), dtype=result.dtype, device=device)

    return tree_map(fake, results)


def _is_plugin(op: Any) -> bool:
    # A library that defines an operator also gives its shapes.
    if op.namespace in ("aten", "prims", "prim") or _C.is_external(op.name()):
        return False
    return op.name() in _C.served_forms()


def register() -> None:
    fake_impls.register_op_impl(_is_plugin)(_fake)

"""Answers questions about an operator from its schema, and from lists where that is silent."""

import re
from collections.abc import Callable
from typing import Any

import torch

from cardless._torch.internals import OpOverload

Function = Callable[..., Any]
# Positional arguments are keyed by their index, and come before the keyword arguments.
Arguments = dict[int | str, Any]

# These operators compute no value to check. Collectives are among them, since they finish after
# their call returns, and repeating one would hang.
_BOOKKEEPING = re.compile(
    r"(_?c10d\w*|_dtensor|fsdp|symm_mem|prim|profiler)::.*"
    r"|aten::((new_)?empty\w*|_unsafe_view|unsafe_split\w*|_efficientzerotensor|record_stream"
    r"|is_pinned|is_set_to|sym_\w+)"
)
_IGNORES_FIRST = re.compile(r"aten::((_foreach_)?(copy|fill|zero)_|\w+_like|new_\w+)")


def name_of(function: Function) -> str:
    """Returns a name such as `torch.ops.aten.add.Tensor`."""
    name = f"{function.__module__}.{getattr(function, '__name__', type(function).__name__)}"
    return name.replace("torch._ops", "torch.ops").removesuffix(".default")


def computes(function: Function) -> bool:
    """Returns whether a function computes values, unlike a view, an allocation or a collective."""
    return not isinstance(function, OpOverload) or not (
        function.is_view
        or torch.Tag.inplace_view in function.tags
        or _BOOKKEEPING.fullmatch(function._schema.name)
    )


def is_repeatable(op: OpOverload, arguments: Arguments) -> bool:
    """Returns whether a call would give the same result on copies of its arguments."""
    if op._schema.name.startswith("aten::as_strided"):  # It reads the storage around the tensor.
        return False
    # Attention's backward pass draws its dropout again, though it is not tagged as random.
    dropout = argument(op, arguments, "dropout_p")
    return not _is_random(op) if dropout is None else bool(dropout == 0)


def argument(function: Function, arguments: Arguments, name: str) -> Any:
    """Returns the value of the parameter `name`, or None if there is no such parameter."""
    parameters = function._schema.arguments if isinstance(function, OpOverload) else []
    for index, parameter in enumerate(parameters):
        if parameter.name == name:
            return arguments.get(index, arguments.get(name, parameter.default_value))
    return None


def reads(function: Function, key: int | str) -> bool:
    """Returns whether a call depends on the values that an argument has before it."""
    if not isinstance(function, OpOverload):
        return key != "out"
    name = function._schema.name
    draws = _is_random(function) and name.endswith("_") and not re.search("dropout|rrelu", name)
    is_ignored = key == 0 and (draws or _IGNORES_FIRST.fullmatch(name))
    return computes(function) and not is_ignored and not _parameter(function, key).is_out


def writes(function: Function, key: int | str) -> bool:
    """Returns whether a call may write an argument. Without a schema, it may write any."""
    if not isinstance(function, OpOverload):
        return True
    return computes(function) and bool(_parameter(function, key).is_write)


def _is_random(op: OpOverload) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


def _parameter(op: OpOverload, key: int | str) -> Any:
    parameters = op._schema.arguments
    return parameters[key] if isinstance(key, int) else next(p for p in parameters if p.name == key)

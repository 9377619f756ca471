"""Copies an operator's keyword arguments, and checks that tensors keep their addresses."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor

Arguments = dict[Any, Any]


def converted(arguments: Arguments, convert: Callable[[Tensor], Tensor]) -> Arguments:
    """Returns a deep copy, in which `convert` has replaced the tensors at the top level."""
    return {
        name: convert(value) if isinstance(value, Tensor) else value
        for name, value in copy.deepcopy(arguments).items()
    }


def call_unmoved(call: Callable[[], Any], watched: Iterable[Any]) -> Any:
    """Calls `call`, and fails if that changes the address of a watched tensor."""
    addresses = [(value, value.data_ptr()) for value in watched if isinstance(value, Tensor)]
    result = call()
    for tensor, address in addresses:
        assert tensor.data_ptr() == address, "The position of tensor should not be changed"
    return result

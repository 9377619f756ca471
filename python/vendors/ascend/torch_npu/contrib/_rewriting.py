"""Rewrites the arguments of a function from CUDA's names to the NPU's."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from cardless._torch import patches

REASON = "transfer_to_npu sends a program that was written for CUDA to the NPU."
_DEVICE_KEYWORDS = ("device", "device_type", "map_location", "device_id")


def renamed(value: Any, int_is_device: bool = False) -> Any:
    """Replaces "cuda" with "npu" in a string, a device or a dictionary of those."""
    if isinstance(value, str):
        return value.replace("cuda", "npu")
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device(renamed(str(value)))
    if int_is_device and type(value) is int:
        return f"npu:{value}"
    if type(value) is dict:
        return {renamed(key): renamed(item) for key, item in value.items()}
    return value


def rewriting(
    function: Callable[..., Any], backends: bool = False, kept: int = 0
) -> Callable[..., Any]:
    """Wraps `function` to accept CUDA's names in all but its first `kept` arguments.

    With `backends`, "nccl" becomes "hccl" too.
    """
    moves = function.__name__ in ("to", "to_empty")

    def rename(value: Any, int_is_device: bool) -> Any:
        if backends and isinstance(value, str):
            value = value.replace("nccl", "hccl")
        return renamed(value, int_is_device)

    @functools.wraps(function)
    def rewritten(*arguments: Any, **options: Any) -> Any:
        for key, value in options.items():
            if key in _DEVICE_KEYWORDS or (backends and key == "backend"):
                options[key] = rename(value, True)
            elif key == "device_ids" and isinstance(value, list | tuple):
                options[key] = type(value)(map(renamed, value))
        rest = (rename(argument, moves) for argument in arguments[kept:])
        return function(*arguments[:kept], *rest, **options)

    return rewritten


def rewrite(owner: object, names: str, backends: bool = False) -> None:
    """Patches each of the `names` with `rewriting`, skipping those that this PyTorch lacks."""
    for name in names.split():
        if hasattr(owner, name):
            patches.wrap(owner, name, lambda function: rewriting(function, backends), REASON)


def rewriting_subclass(base: type) -> type:
    """Returns a subclass that accepts CUDA's names, for a class that cannot be patched.

    Instances of `base` count as instances of the subclass.
    """

    construct, allocate = rewriting(base), rewriting(base.__new__)

    def instancecheck(cls: type, value: object) -> bool:
        return isinstance(value, base) if cls is subclass else type.__instancecheck__(cls, value)

    def new(cls: type, *arguments: Any, **options: Any) -> Any:
        # Parts of PyTorch reject subclasses, so this constructs the base class.
        if cls is subclass:
            return construct(*arguments, **options)
        return allocate(cls, *arguments, **options)

    metaclass = type("_Proxy", (type(base),), {"__instancecheck__": instancecheck})
    subclass: type = metaclass(base.__name__, (base,), {"__new__": new, "__module__": "torch"})
    return subclass

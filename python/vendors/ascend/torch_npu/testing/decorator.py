"""Expands one test method into one for each dtype and format."""

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import torch

from cardless._api.missing import missing
from torch_npu.testing.common_utils import _Test


def _tagging(kind: str, values: tuple[Any, ...]) -> Callable[[_Test], _Test]:
    if not values:
        raise RuntimeError(f"No {kind}s given")

    def tag(test: _Test) -> _Test:
        setattr(test, f"{kind}s", values)
        return test

    return tag


def Dtypes(*args: torch.dtype) -> Callable[[_Test], _Test]:
    if not all(isinstance(dtype, torch.dtype) for dtype in args):
        raise RuntimeError(f"Unknown dtype in {args}")
    return _tagging("dtype", args)


def Formats(*args: int) -> Callable[[_Test], _Test]:
    return _tagging("format", args)


def feed_data(func: _Test, new_name: str, *args: Any, **kwargs: Any) -> _Test:
    """Binds the arguments of `func`, and returns a method that takes none."""

    @functools.wraps(func)
    def method(self: object) -> Any:
        return func(self, *args, **kwargs)

    method.__name__ = new_name
    return method


def instantiate_tests(arg: type) -> type:
    """Replaces each tagged method by `name_<dtype>_<format>` for every combination."""
    for name, test in list(vars(arg).items()):
        kinds = [kind for kind in ("dtype", "format") if hasattr(test, f"{kind}s")]
        if not kinds:
            continue
        parameters = inspect.signature(test).parameters
        # A parameter is found by what its name contains, such as `npu_format`.
        keys = [key for kind in kinds for key in parameters if kind in key]
        if len(keys) != len(kinds):
            raise RuntimeError(f"{name} needs one parameter for each of {kinds}")
        device = {"device": "npu"} if "device" in parameters else {}
        for values in itertools.product(*(getattr(test, f"{kind}s") for kind in kinds)):
            full_name = "_".join([name, *(str(value).removeprefix("torch.") for value in values)])
            setattr(
                arg,
                full_name,
                feed_data(test, full_name, **device, **dict(zip(keys, values, strict=True))),
            )
        delattr(arg, name)
    return arg


instantiate_ops_tests = missing(f"{__name__}.instantiate_ops_tests", "it has no operator database")

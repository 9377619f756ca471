"""Expands one test method into one for each dtype and format."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch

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


def _named(name: str, values: Iterable[object]) -> str:
    return "_".join([name, *(str(value).removeprefix("torch.") for value in values)])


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
            full_name = _named(name, values)
            setattr(
                arg,
                full_name,
                feed_data(test, full_name, **device, **dict(zip(keys, values, strict=True))),
            )
        delattr(arg, name)
    return arg


def gen_op_input(testcase: str, func: _Test, op_info: Any) -> dict[str, Any]:
    """Returns the dtypes and formats of a test: its own tags, or else those of the operator."""
    dtypes = getattr(func, "dtypes", None) or op_info.dtypesIfNPU
    if "test_variant_consistency_eager" in testcase:  # That test is too slow for every dtype.
        known = list(op_info.dtypesIfNPU)
        dtypes = [torch.float32 if torch.float32 in known else known[-1]]
    return {"dtype": dtypes, "npu_format": getattr(func, "formats", None) or op_info.formats}


def gen_ops_testcase(
    cls: type, func: _Test, name: str, keys: Iterable[str], value: tuple[Any, ...], op_info: Any
) -> None:
    """Adds the test of one operator, with `value` for the parameters `keys`."""
    full_name = _named(f"{func.__name__}_{name}", value)
    test = feed_data(func, full_name, op=op_info, **dict(zip(keys, value, strict=True)))
    for decorate in op_info.get_decorators(cls.__name__, func.__name__, "cpu", value[0], {}):
        test = decorate(test)
    setattr(cls, full_name, test)


def instantiate_ops_tests(op_db: Iterable[Any]) -> Callable[[type], type]:
    """Replaces each test of a class by one for every operator, dtype and format."""

    def expand(cls: type) -> type:
        tests = {name: test for name, test in vars(cls).items() if name.startswith("test_")}
        for op_info, (name, test) in itertools.product(op_db, tests.items()):
            choices = gen_op_input(name, test, op_info)
            for values in itertools.product(*choices.values()):
                gen_ops_testcase(cls, test, op_info.name, choices, values, op_info)
        for name in tests:
            delattr(cls, name)
        return cls

    return expand

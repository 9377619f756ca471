"""Describes public functions and classes as lines of text."""

import inspect
import re


def parameters(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return re.sub(r"=<[^<>]*>", "=...", str(inspect.Signature(bare)))


def is_ours(value):
    return value.__module__.startswith(("cardless", "_cardless", "torch_npu", "torch_musa"))


def members(cls):
    """Its own, and those of its bases in the project."""
    ours = filter(is_ours, cls.__mro__)
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    return sorted(name for name in names if not name.startswith("_") or name == "__init__")


def describe(name, value):
    function = getattr(value, "__func__", value)
    is_described = inspect.isfunction(function) and is_ours(function)
    yield name + (parameters(value) if is_described else "")
    if inspect.isclass(value):
        for member in members(value):
            yield from describe(f"{name}.{member}", getattr(value, member, None))

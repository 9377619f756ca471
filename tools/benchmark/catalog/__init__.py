"""A call of every plugin, at sizes that a seed chooses. Each module has a list OPERATORS."""

import importlib
import pkgutil

import torch

from catalog.entry import Operator


def operators() -> list[Operator]:
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    lists = (getattr(importlib.import_module(module), "OPERATORS", []) for module in modules)
    entries = (operator for listed in lists for operator in listed)
    return [op for op in entries if op.needs is None or hasattr(torch.ops.aten, op.needs)]

"""A call of every plugin, at sizes that a seed chooses.

Each module has a list OPERATORS. A vendor's modules are in a package with that vendor's name.
"""

import importlib
import pkgutil
from collections.abc import Iterator

import torch

from catalog.entry import Operator

# The vendors that have operators of their own, by the name of their device.
VENDORS = {"npu": "ascend"}


def _entries(package: str) -> Iterator[Operator]:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        name = f"{package}.{module.name}"
        if not module.ispkg:
            yield from getattr(importlib.import_module(name), "OPERATORS", [])
        elif module.name == VENDORS.get(torch._C._get_privateuse1_backend_name()):
            yield from _entries(name)


def operators() -> list[Operator]:
    """The entries that this vendor and this release of PyTorch can run."""
    return [op for op in _entries(__name__) if not op.needs or hasattr(torch.ops.aten, op.needs)]

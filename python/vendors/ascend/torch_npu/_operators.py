"""The vendor's operators by name. Each exists, because libraries import them, served or not."""

import functools
from pathlib import Path
from typing import Any

import torch

from cardless._api.missing import missing
from cardless._torch import internals, patches

_REASON = "no plugin implements this operator. `cardless new-op` starts one"


@functools.cache
def _names() -> frozenset[str]:
    """Such as "npu::npu_swiglu"."""
    lines = Path(__file__).with_name("operator_names.txt").read_text().split()
    return frozenset(name if "::" in name else f"npu::{name}" for name in lines)


def find(module: str, name: str, *namespaces: str) -> Any:
    """What `module`.`name` is, for a module's `__getattr__`."""
    for namespace in namespaces:
        if internals.schemas_of(f"{namespace}::{name}"):
            return getattr(getattr(torch.ops, namespace), name)
    if not any(f"{namespace}::{name}" in _names() for namespace in namespaces):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return missing(f"{module}.{name}", _REASON)


class _Namespace(internals.OpNamespace):
    """PyTorch's own would not say why an operator is absent."""

    __module__ = "torch._ops"  # Its operators inherit this, and graphs name them by it.

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if f"{self.name}::{name}" not in _names():
                raise
        raise AttributeError(
            f"torch.ops.{self.name}.{name} is not available in cardless: {_REASON}."
        )


def explain_absences() -> None:
    why = "The error for a vendor operator that cardless lacks must say so."
    patches.patch(torch.ops.npu, "__class__", _Namespace, why)
    patches.patch(torch.ops.atb, "__class__", _Namespace, why)
